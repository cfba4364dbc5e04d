from celery import shared_task

from approvals.services import staffing, timers
from core.background import periodic


@periodic(1)
def sweep_timers() -> None:
    timers.sweep()


@periodic(300)
def flag_short_handed() -> None:
    staffing.flag_short_handed()


@shared_task
def flag_short_handed_in(workspace_id: str) -> None:
    staffing.flag_short_handed(workspace_id)
