"""Reading each open execution now and then: often while it changes, seldom while it waits."""

import logging
from collections.abc import Callable
from datetime import datetime, timedelta

from django.db.models import Exists, OuterRef, Q
from django.utils import timezone

from foundation.core import jsontext
from foundation.core.background import CLOCK_SKEW
from foundation.core.errors import Refusal
from foundation.core.transactions import write
from foundation.deliveries.errors import SendError
from foundation.deliveries.models import Runtime
from foundation.deliveries.services.sending import release_connection
from integrations.engines import engines, executions
from integrations.engines.conductor import discovery
from integrations.engines.models import Execution, Watch

logger = logging.getLogger(__name__)

_LEASE = timedelta(minutes=1)
# Due at the next sweep, which comes every second. With no pause at all, its courier would read without end.
_URGENT_PAUSE = timedelta(seconds=0.3)
_SHORTEST_PAUSE = timedelta(seconds=2)
_LONGEST_PAUSE = timedelta(minutes=2)
_SEARCH_EVERY = timedelta(seconds=3)
_SEARCH_AFTER_FAILURE = timedelta(seconds=15)


def runtimes_to_read() -> list[str]:
    due = Execution.objects.filter(_due(timezone.now()), runtime=OuterRef("pk"))
    followed = Runtime.objects.filter(kind__in=(Runtime.Kind.TEMPORAL, Runtime.Kind.CONDUCTOR))
    return list(followed.filter(Exists(due)).values_list("pk", flat=True))


def runtimes_to_search() -> list[str]:
    resting = Watch.objects.filter(~_due(timezone.now()), runtime=OuterRef("pk"))
    return list(Runtime.objects.filter(~Exists(resting), kind=Runtime.Kind.CONDUCTOR).values_list("pk", flat=True))


def read_next(runtime_id: str) -> bool:
    """Read the execution that has been due longest, and say whether there was one."""
    now = timezone.now()
    due = Execution.objects.filter(_due(now), runtime_id=runtime_id)
    execution = due.select_related("runtime", "run__agent__workspace").order_by("due_at").first()
    if execution is None:
        return False
    with write():
        taken = due.filter(pk=execution.pk).update(due_at=now + _LEASE)
    if taken:
        release_connection()
        execution.due_at = _next_reading(execution)
        execution.problem, final = _try(lambda: _read(execution))
        with write():
            row = Execution.objects.filter(pk=execution.pk)
            row.update(cursor=execution.cursor, changed_at=execution.changed_at, problem=execution.problem)
            # Unless someone has asked for another reading meanwhile.
            row.filter(due_at=now + _LEASE).update(due_at=None if final else execution.due_at)
    return True


def search(runtime_id: str) -> None:
    now = timezone.now()
    with write():
        Watch.objects.get_or_create(runtime_id=runtime_id, defaults={"due_at": now})
        row = Watch.objects.filter(pk=runtime_id)
        if not row.filter(_due(now)).update(due_at=now + _LEASE):
            return
        watch = row.select_related("runtime").get()
    release_connection()
    problem, _ = _try(lambda: discovery.search(watch))
    due_at = timezone.now() + (_SEARCH_AFTER_FAILURE if problem else _SEARCH_EVERY)
    with write():
        row.update(seen=watch.seen, walked_at=watch.walked_at, problem=problem, due_at=due_at)


def _due(now: datetime) -> Q:
    """A time beyond the longest pause was set by a clock that was ahead, and is not waited for."""
    return Q(due_at__lte=now) | Q(due_at__gt=now + _LONGEST_PAUSE + CLOCK_SKEW)


def _read(execution: Execution) -> None:
    reading = engines.engine(execution.runtime).read(execution)
    executions.store(execution, reading)
    if reading.cursor != execution.cursor:
        execution.cursor, execution.changed_at = reading.cursor, timezone.now()
    if reading.finished:
        execution.due_at = None
    else:
        execution.due_at = timezone.now() + _URGENT_PAUSE if reading.is_urgent else _next_reading(execution)


def _next_reading(execution: Execution) -> datetime:
    now = timezone.now()
    return now + min(max((now - execution.changed_at) / 4, _SHORTEST_PAUSE), _LONGEST_PAUSE)


def _try(work: Callable[[], None]) -> tuple[str, bool]:
    """What went wrong, if anything, and whether that is final."""
    try:
        work()
    except (SendError, Refusal) as error:
        return jsontext.make_storable(error.detail[:600]), isinstance(error, SendError) and error.permanent
    except Exception as error:
        logger.exception("Reading from a runtime met a fault.")
        return f"Secondkey met a fault ({type(error).__name__}); its log has more.", False
    return "", False
