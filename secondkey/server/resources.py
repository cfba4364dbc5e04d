"""What the process asks of the operating system and of the interpreter."""

import ctypes
import gc
import platform
import sys
from contextlib import suppress

_OPEN_FILES = 65_536
_M_ARENA_MAX = -8
_SWITCH_SECONDS = 0.001
_COLLECTIONS_BETWEEN_FULL_ONES = 200


def allow_many_connections() -> None:
    """Each waiting agent is an open file, and the usual limit is 1,024."""
    if sys.platform == "win32":
        return
    import resource  # noqa: PLC0415 - not on Windows

    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = _OPEN_FILES if hard == resource.RLIM_INFINITY else min(hard, _OPEN_FILES)
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))


def share_one_heap() -> None:
    """glibc gives each thread a heap that keeps its own free memory. Under the GIL that buys no speed."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)


def keep_pauses_short() -> None:
    """Call once everything is loaded."""
    # What is loaded by now lives for ever. Frozen, it is not walked by each full collection.
    gc.collect()
    gc.freeze()
    # A full collection walks every parked poll and stops all threads, and renewals would set one off every few seconds.
    gc.set_threshold(*gc.get_threshold()[:2], _COLLECTIONS_BETWEEN_FULL_ONES)
    # After each SQL statement a thread waits this long for a busy one to yield. Python's own choice is 5 ms.
    sys.setswitchinterval(_SWITCH_SECONDS)
