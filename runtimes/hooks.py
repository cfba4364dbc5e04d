from audit.signals import erasing
from deliveries.transports.events import TRANSPORTS, Transport
from runs.signals import run_ended
from runtimes import cancelling, engines
from runtimes.models import Execution

TRANSPORTS.update(dict.fromkeys(engines.KINDS, Transport(engines.send, engines.check)))
run_ended.register(cancelling.tell_runtimes)


@erasing.register
def stop_following(workspace_id: str, ids: list[str]) -> None:
    """Reading on would bring the erased history back."""
    Execution.objects.filter(run_id__in=ids).delete()
