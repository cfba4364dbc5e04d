"""How the present session was signed in, from the records that allauth keeps in it."""

from datetime import UTC, datetime, timedelta

from allauth.account.authentication import get_authentication_records
from django.http import HttpRequest
from django.utils import timezone

FACTOR_STAYS_FRESH = timedelta(minutes=5)
WORKSPACE_KEY = "workspace"


def came_by_sso(request: HttpRequest) -> bool:
    return _last(request, "socialaccount") is not None


def has_second_factor(request: HttpRequest) -> bool:
    return _last(request, "mfa") is not None


def fresh_factor_at(request: HttpRequest) -> datetime | None:
    at = _last(request, "mfa")
    return at if at and abs(timezone.now() - at) <= FACTOR_STAYS_FRESH else None


def _last(request: HttpRequest, method: str) -> datetime | None:
    times = [record["at"] for record in get_authentication_records(request) if record["method"] == method]
    return datetime.fromtimestamp(max(times), UTC) if times else None
