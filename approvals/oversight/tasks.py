from approvals.oversight.services import alerts
from core.background import periodic


@periodic(15)
def watch_alerts() -> None:
    alerts.watch_alerts()
