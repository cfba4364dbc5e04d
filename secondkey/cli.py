"""The `secondkey` command."""

import gc
import logging
import os
import sys
from importlib.metadata import version

import django
from django.conf import settings
from django.core.exceptions import ImproperlyConfigured
from django.core.management import execute_from_command_line, get_commands, load_command_class

from secondkey import datadir
from secondkey.variables import warnings_about

# These leave the data folder alone: they run on an auditor's laptop or in CI, or bring keys of their own.
_WITHOUT_DATA_DIR = (["audit", "verify"], ["policy", "check"], ["restore"], ["crashtest"])
_HELP = {"-h", "--help", "help"}


def main() -> None:
    arguments = sys.argv[1:]
    os.environ.setdefault("DJANGO_SETTINGS_MODULE", "secondkey.settings")
    if arguments == ["--version"]:
        sys.stdout.write(version("secondkey") + "\n")
        return
    try:
        _prepare(arguments)
        _load_django()
    except (ImproperlyConfigured, OSError) as error:
        sys.exit(f"secondkey: {error}")
    _warn_of_unknown_variables()
    if not arguments or (len(arguments) == 1 and arguments[0] in _HELP):
        sys.stdout.write(_usage())
        return
    execute_from_command_line(["secondkey", *arguments])


def _prepare(arguments: list[str]) -> None:
    if arguments[:1] == ["serve"] and "--demo" in arguments:
        _keep_the_demo_apart()
    offline = any(arguments[: len(words)] == words for words in _WITHOUT_DATA_DIR)
    if arguments and not offline and not _HELP.intersection(arguments):
        datadir.prepare_data_dir()


def _load_django() -> None:
    """Loaded code never becomes garbage. Searching it would slow the start, and later stop all threads for 150 ms."""
    gc.disable()
    django.setup()
    gc.freeze()
    gc.enable()


def _warn_of_unknown_variables() -> None:
    for warning in warnings_about(os.environ):
        logging.getLogger("secondkey").warning(warning)


def _keep_the_demo_apart() -> None:
    os.environ["SECONDKEY_DATA_DIR"] = str(datadir.data_dir() / "demo")
    for name in ("DATABASE_URL", "REDIS_URL", "EMAIL_URL", "SECONDKEY_SECRET_KEY"):
        os.environ.pop(name, None)


def _usage() -> str:
    own = sorted((name, app) for name, app in get_commands().items() if app in settings.OWN_APPS)
    lines = [f"  {name:<12}{load_command_class(app, name).help.strip().partition(chr(10))[0]}" for name, app in own]
    return "\n".join(["usage: secondkey COMMAND [--help]", "", *lines, ""])
