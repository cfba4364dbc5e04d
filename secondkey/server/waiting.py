"""Parked long polls. Each is one sleeping coroutine, with no thread and no database connection."""

import asyncio
import math
import time
from collections import OrderedDict
from collections.abc import Awaitable, Callable, Collection
from contextlib import suppress
from enum import Enum, auto

from foundation.core.wakeups import TOKEN_REVOKED

# A change may be announced after a view has read its row but before it has parked, so announcements are kept this long.
_REMEMBER_SECONDS = 30


class Outcome(Enum):
    ANNOUNCED = auto()
    TIMED_OUT = auto()
    CLOSING = auto()


class Waiters:
    """`keys`, `announce` and `close` may be called from any thread."""

    def __init__(self) -> None:
        self.count = 0
        self.token_revoked_at = -math.inf
        self._closing = False
        self._loop: asyncio.AbstractEventLoop | None = None
        self._parked: dict[str, set[asyncio.Timeout]] = {}
        self._announced_at: OrderedDict[str, float] = OrderedDict()

    def attach(self) -> None:
        self._loop = asyncio.get_running_loop()

    def keys(self) -> list[str]:
        return list(self._parked)

    def announce(self, keys: Collection[str]) -> None:
        if self._loop is not None and keys:
            with suppress(RuntimeError):  # the loop has closed, and with it every waiter
                self._loop.call_soon_threadsafe(self._wake, keys)

    def close(self) -> None:
        self._closing = True
        self.announce(self.keys())

    async def wait(self, key: str, *, read_at: float, until: float, gone: Callable[[], Awaitable[object]]) -> Outcome:
        """Wait for an announcement later than `read_at`, when the view began to read. Times are monotonic.

        Raises ConnectionError if `gone` returns first, which means that the caller has hung up.
        """
        if not self._closing and self._announced_at.get(key, 0) < read_at:
            with suppress(TimeoutError):
                await self._sleep(key, until - time.monotonic(), gone)
                raise ConnectionError
        if self._closing:
            return Outcome.CLOSING
        return Outcome.ANNOUNCED if self._announced_at.get(key, 0) >= read_at else Outcome.TIMED_OUT

    async def _sleep(self, key: str, seconds: float, gone: Callable[[], Awaitable[object]]) -> None:
        async with asyncio.timeout(seconds) as timeout:
            sleepers = self._parked.setdefault(key, set())
            sleepers.add(timeout)
            self.count += 1
            try:
                await gone()
            finally:
                self.count -= 1
                sleepers.remove(timeout)
                if not sleepers:
                    del self._parked[key]

    def _wake(self, keys: Collection[str]) -> None:
        now = time.monotonic()
        if TOKEN_REVOKED in keys:
            self.token_revoked_at = now
        for key in keys:
            self._announced_at[key] = now
            self._announced_at.move_to_end(key)
            for timeout in self._parked.get(key, ()):
                if not timeout.expired():
                    timeout.reschedule(0)
        while next(iter(self._announced_at.values())) < now - _REMEMBER_SECONDS:
            self._announced_at.popitem(last=False)
