"""A long poll that is renewed at once goes on with the reply that its last wait ended with.

Five thousand waiting agents renew ninety times a second, which would take most of a core if each ran the view. Such
a renewal learns only that nothing has changed. Any news comes from the view, which checks the token first.
"""

import random
import re
import time
from collections import OrderedDict
from typing import NamedTuple

from foundation.core.wakeups import LONGEST_WAIT
from secondkey.server.exchange import Exchange, Reply

# Well within the time for which `Waiters` remembers an announcement that comes between two waits.
_LONGEST_GAP_SECONDS = 5
_OLDEST_REPLY_SECONDS = 600
# A change that no announcement reached is found only for a poll that is parked when the listener looks.
_SHORTEST_WAIT_SECONDS = 10
_WAIT = re.compile(r"(?:^|&)wait=(\d+(?:\.\d+)?)(?=&|$)", re.ASCII)


class Read(NamedTuple):
    at: float
    """When the view began, by the monotonic clock."""
    reply: Reply


class Renewals:
    """For the event loop's thread only."""

    def __init__(self) -> None:
        self._kept: OrderedDict[tuple[str, ...], tuple[float, Read]] = OrderedDict()

    def keep(self, exchange: Exchange, read: Read) -> None:
        self._forget_unrenewed()
        self._kept[key := _key(exchange)] = time.monotonic(), read
        self._kept.move_to_end(key)

    def take(self, exchange: Exchange, *, read_after: float) -> Read | None:
        """The earlier read, parked for this wait too, if it stays true to the end of that."""
        self._forget_unrenewed()
        _, read = self._kept.pop(_key(exchange), (0, None))
        waits = _WAIT.findall(exchange.query)
        wait = min(float(waits[0]), LONGEST_WAIT) if len(waits) == 1 else 0
        if not (read and read.reply.parking) or read.at <= read_after or wait < _SHORTEST_WAIT_SECONDS:
            return None
        parking = read.reply.parking._replace(seconds=time.monotonic() - read.at + wait)
        # The limit varies, so that agents that began together do not all come back to the view together.
        if not parking.stays_true or parking.seconds > random.uniform(LONGEST_WAIT, _OLDEST_REPLY_SECONDS):  # noqa: S311
            return None
        return Read(read.at, read.reply._replace(parking=parking))

    def _forget_unrenewed(self) -> None:
        while self._kept and next(iter(self._kept.values()))[0] < time.monotonic() - _LONGEST_GAP_SECONDS:
            self._kept.popitem(last=False)


def _key(exchange: Exchange) -> tuple[str, ...]:
    return exchange.header(b"authorization"), exchange.method, exchange.path, _WAIT.sub("", exchange.query)
