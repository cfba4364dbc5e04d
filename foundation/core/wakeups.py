"""Long polls that hold no thread: a view parks its reply on a key, and a transaction announces that key.

The server's router does the waiting. Anywhere else, Django's test client included, a parked reply is sent at once.
"""

from collections.abc import Collection, Iterable
from typing import NamedTuple, TypeVar

from django.db import connections, transaction
from django.http.response import HttpResponseBase

from foundation.core.hook import Hook
from foundation.core.transactions import defer

R = TypeVar("R", bound=HttpResponseBase)

CHANNEL = "secondkey_wakeups"
LONGEST_WAIT = 60
TOKEN_REVOKED = "token_revoked"  # noqa: S105 - not a secret
"""The key that is announced when any token is."""

announced: Hook[[Collection[str]], None] = Hook()
"""Keys that this process has just committed."""

rechecks: Hook[[Collection[str]], Iterable[str]] = Hook()
"""Given keys with waiters, return those that no longer wait. It catches what no announcement reached."""


def announce(key: str) -> None:
    """Wake whoever is parked on `key`, in any web process, once the open `write()` commits."""
    defer(_publish, key)


def park(response: R, key: str, seconds: float, *, true_for: float = 0) -> R:
    """Hold this reply to a GET until `key` is announced or `seconds` pass, then run the GET again.

    The view may park again. The wait never outlasts the `seconds` of the first time. For `true_for` seconds, only an
    announcement can outdate the reply, so a wait that ends within them gets it as it is, and so may its renewals.
    """
    if seconds > 0:
        response.parking = Parking(key, min(seconds, LONGEST_WAIT), true_for)  # type: ignore[attr-defined]
    return response


class Parking(NamedTuple):
    key: str
    seconds: float
    true_for: float

    @property
    def stays_true(self) -> bool:
        return self.seconds <= self.true_for


def _publish(keys: list[str]) -> None:
    connection = connections["default"]
    if connection.vendor == "postgresql":
        with connection.cursor() as cursor:
            cursor.execute("SELECT pg_notify(%s, key) FROM unnest(%s::text[]) AS key", [CHANNEL, keys])
    transaction.on_commit(lambda: announced(keys))
