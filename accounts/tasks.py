from celery import shared_task
from django.contrib.sessions.backends.db import SessionStore
from django.utils import timezone

from accounts import services
from accounts.models import Invitation, User
from core.background import periodic
from core.transactions import write


@shared_task(name="accounts.tasks.send_reset_link")
def send_reset_link(user_id: int) -> None:
    """In the background, so that the page's speed does not tell who has an account."""
    services.send_reset_link(User.objects.get(pk=user_id).email)


@periodic(3600)
def forget_expired() -> None:
    with write():
        SessionStore.clear_expired()
        Invitation.objects.filter(expires_at__lte=timezone.now()).delete()
