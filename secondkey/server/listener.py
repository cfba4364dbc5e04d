"""Tells this process's waiters of what other processes commit."""

import logging
import time

from django.db import Error, close_old_connections, connection

from core import wakeups
from core.background import stopping
from secondkey.server.waiting import Waiters

logger = logging.getLogger(__name__)

_RECHECK_SECONDS = 3
_KEYS_PER_QUERY = 500


def listen(waiters: Waiters) -> None:
    """Runs until shutdown. SQLite has no notifications, so there only the re-check sees another process's work."""
    while not stopping.is_set():
        try:
            if connection.vendor == "postgresql":
                _follow_notifications(waiters)
            elif not stopping.wait(_RECHECK_SECONDS):
                _recheck(waiters)
        except (connection.Database.Error, Error) as error:  # type: ignore[attr-defined]
            logger.warning("Long polls cannot follow the database (%s); trying again.", type(error).__name__)
            stopping.wait(1)


def _follow_notifications(waiters: Waiters) -> None:
    import psycopg  # noqa: PLC0415 - 9 MB that an embedded server never needs

    with psycopg.connect(**connection.get_connection_params(), autocommit=True) as direct:
        # After a restart of PostgreSQL the pool's connections are dead, and it would pause over each one that it finds.
        connection.pool.drain()  # type: ignore[attr-defined]
        while not stopping.is_set():
            # Repeating it is harmless, and finds a connection that has died without a word.
            direct.execute(f"LISTEN {wakeups.CHANNEL}")
            _recheck(waiters)
            next_recheck = time.monotonic() + _RECHECK_SECONDS
            while time.monotonic() < next_recheck and not stopping.is_set():
                for notification in direct.notifies(timeout=0.5):
                    waiters.announce([notification.payload])


def _recheck(waiters: Waiters) -> None:
    keys = waiters.keys()
    try:
        for start in range(0, len(keys), _KEYS_PER_QUERY):
            for finished in wakeups.rechecks(keys[start : start + _KEYS_PER_QUERY]):
                waiters.announce(list(finished))
    finally:
        close_old_connections()
