from celery import shared_task

from accounts.models import Workspace
from approvals.services import staffing, timers
from core.background import periodic


@periodic(1)
def sweep_timers() -> None:
    timers.sweep()


@periodic(20)
def shorten_overlong_leases() -> None:
    timers.shorten_overlong_leases()


@periodic(300)
def flag_short_handed() -> None:
    for workspace_id in Workspace.objects.values_list("pk", flat=True):
        staffing.flag_short_handed(workspace_id)


@shared_task
def flag_short_handed_in(workspace_id: str) -> None:
    staffing.flag_short_handed(workspace_id)
