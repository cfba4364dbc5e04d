"""What the process asks of the operating system."""

import ctypes
import platform
import sys
from contextlib import suppress

_OPEN_FILES = 65_536
_M_ARENA_MAX = -8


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
