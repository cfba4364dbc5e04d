"""Durations as the API writes them, and a time limit that may be absent."""

import math
import re
import time
from datetime import timedelta

Duration = float | timedelta | str

_UNITS = {"d": 86400, "h": 3600, "m": 60, "s": 1}
_PART = re.compile(r"(\d+(?:\.\d+)?)\s*(?:(d)(?:ays?)?|(h)(?:ours?)?|(m)(?:in(?:ute)?s?)?|(s)(?:ec(?:ond)?s?)?|$)\s*")


def seconds(value: Duration) -> float:
    """Read seconds, a timedelta, or text such as `90s`, `1h30m` and `4 hours`."""
    if isinstance(value, timedelta):
        value = value.total_seconds()
    if isinstance(value, str):
        return _parse(value.strip().lower())
    if not value >= 0:
        raise ValueError(f"A duration cannot be {value}.")
    return float(value)


def _parse(text: str) -> float:
    if not text or _PART.sub("", text):
        raise ValueError(f"{text!r} is not a duration. Write it like 90s, 15m, 1h30m or 2d.")
    return sum(float(number) * _UNITS["".join(unit) or "s"] for number, *unit in _PART.findall(text))


class Countdown:
    """Time left of a limit; None is no limit."""

    def __init__(self, limit: Duration | None) -> None:
        self._end = math.inf if limit is None else time.monotonic() + seconds(limit)

    @property
    def left(self) -> float:
        return max(0.0, self._end - time.monotonic())
