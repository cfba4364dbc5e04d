"""What the benchmarks time inside a deployment's console."""

import json
import os
import re
import time
from collections.abc import Callable
from contextlib import redirect_stdout
from datetime import timedelta
from functools import cache
from pathlib import Path

import time_machine
from django.conf import settings
from django.core.management import call_command
from django.db import connection, reset_queries
from django.test import Client
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from approvals import services
from approvals.models import Approval
from approvals.schemas import Proposal
from approvals.services import timers
from benchmarks.bench import WORKSPACE, fresh_key, proposal
from benchmarks.site.actors import agent, system
from foundation.accounts.selectors import person_with, workspace_named
from foundation.core.schemas import parse
from oversight.compliance.retention import apply_retention, set_retention
from runs.models import Run


@cache
def _browser(email: str) -> Client:
    client = Client()
    client.force_login(person_with(workspace_named(WORKSPACE), email).user)
    return client


def page(email: str, path: str) -> tuple[float, int]:
    """Seconds and queries."""
    browser = _browser(email)
    reset_queries()  # the log keeps only so many, and a full one would count none
    with CaptureQueriesContext(connection) as queries:
        started = time.perf_counter()
        status = browser.get(path).status_code
        seconds = time.perf_counter() - started
    _expect(status, 200, path)
    return seconds, len(queries)


def prepare_jobs(size: int) -> None:
    """That many pending requests, ten to a run, and a file of half as many transcripts of ten messages."""
    for _ in range(size // 10):
        run = fresh_key()
        services.propose_many(agent(), [parse(Proposal, proposal(run)) for _ in range(10)])
    set_retention(system(), requests=30, runs=30, messages=30)
    messages = [{"role": ("user", "assistant")[n % 2], "content": "Where is my order? " * 20} for n in range(10)]
    with _transcripts().open("w") as file:
        file.writelines(json.dumps({"id": f"chat-{n}", "messages": messages}) + "\n" for n in range(size // 2))


def job(name: str, size: int) -> tuple[float, float]:
    """Seconds, and this process's peak memory in bytes."""
    jobs: dict[str, Callable[[int], None]] = {
        "sweep": _sweep,
        "export": _export,
        "retention": _retention,
        "import": _import,
    }
    with Path(os.devnull).open("w") as nowhere, redirect_stdout(nowhere):
        started = time.perf_counter()
        jobs[name](size)
        seconds = time.perf_counter() - started
    return seconds, int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) * 1024


def _sweep(size: int) -> None:
    with time_machine.travel(timezone.now() + timedelta(days=2)):
        timers.sweep()
    _expect(Approval.objects.filter(status="expired").count(), size, "expired requests")


def _export(size: int) -> None:
    call_command("audit", "export", "--workspace", WORKSPACE)


def _retention(size: int) -> None:
    with time_machine.travel(timezone.now() + timedelta(days=40)):
        _expect(apply_retention(system())["requests"], size, "erased requests")


def _import(size: int) -> None:
    call_command("import", "--workspace", WORKSPACE, "--agent", "flood", _transcripts())
    _expect(Run.objects.filter(agent__name="flood").count(), size // 2, "imported runs")


def _transcripts() -> Path:
    return Path(settings.DATA_DIR) / "transcripts.jsonl"


def _expect(found: int, wanted: int, what: str) -> None:
    if found != wanted:
        raise RuntimeError(f"{what}: {found}, not {wanted}")
