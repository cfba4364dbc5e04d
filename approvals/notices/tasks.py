from approvals.notices import services
from core.background import periodic


@periodic(2)
def tell_people() -> None:
    services.plan_notices()
    services.send_notices()


@periodic(60)
def send_digests() -> None:
    services.send_digests()
