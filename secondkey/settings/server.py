"""How much one process takes on."""

import sys

from django.core.exceptions import ImproperlyConfigured

from secondkey.settings.environment import setting


def _count(name: str, default: int, least: int = 1) -> int:
    value = setting(name, str(default))
    if not (value.isascii() and value.isdecimal() and least <= int(value) <= 1_000_000):
        raise ImproperlyConfigured(f"{name} must be a whole number from {least} to 1000000, not {value!r}.")
    return int(value)


WEB_THREADS = _count("SECONDKEY_WEB_THREADS", 8, least=2)
WORKER_THREADS = _count("SECONDKEY_WORKER_THREADS", 16, least=2)
MAX_QUEUED = _count("SECONDKEY_MAX_QUEUED", 2000, least=4)
MAX_WAITING = _count("SECONDKEY_MAX_WAITING", 20_000)

# REST framework and httpx import these if they can. Nothing uses them, and with what they pull in they weigh 14 MB.
for _unused in ("django.contrib.postgres", "httpx._main"):
    sys.modules.setdefault(_unused, None)  # type: ignore[arg-type]
