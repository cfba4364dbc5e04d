"""`secondkey`, with a wall clock that is off by the seconds in the file `clock-PID` of its data folder."""

import os
import threading
import time
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from django.utils import timezone

from secondkey import cli, datadir


def clock_file(data_dir: Path, pid: int) -> Path:
    return data_dir / f"clock-{pid}"


class _Clock:
    def __init__(self) -> None:
        self._offset = 0
        self._true_ns = time.time_ns

    def time_ns(self) -> int:
        return self._true_ns() + self._offset * 10**9

    def time(self) -> float:
        return self.time_ns() / 10**9

    def follow(self, file: Path) -> None:
        while True:
            with suppress(OSError, ValueError):
                self._offset = int(file.read_text())
            time.sleep(0.1)


def main() -> None:
    clock = _Clock()

    def now() -> datetime:
        return datetime.fromtimestamp(clock.time(), UTC)

    # Models name this function as a default, and migrations compare it by its path.
    now.__module__, now.__qualname__ = timezone.__name__, "now"
    time.time, time.time_ns, timezone.now = clock.time, clock.time_ns, now
    threading.Thread(target=clock.follow, args=(clock_file(datadir.data_dir(), os.getpid()),), daemon=True).start()
    cli.main()


if __name__ == "__main__":
    main()
