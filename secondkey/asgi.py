"""The ASGI application. `secondkey serve` runs it, together with the listener that wakes its long polls."""

import os

import django

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "secondkey.settings")
django.setup(set_prefix=False)

from secondkey.server.router import Router  # noqa: E402 - needs the settings

application = Router()
