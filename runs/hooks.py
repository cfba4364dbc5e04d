from collections.abc import Collection, Sequence
from typing import Any

from django.db.models import Q, QuerySet

from foundation.accounts.actors import Actor
from foundation.accounts.models import Workspace
from foundation.core.hook import Hook
from runs.models import Run
from runs.rules.assessing import Undone
from runs.schemas import ReadReport

run_ended: Hook[[Actor, list[Run], str, str], None] = Hook()
"""`(actor, runs, status, reason)`, with the root locked. `runs` is the run that ended, then all its descendants."""

visible_runs: Hook[[Actor], Q] = Hook()
"""A condition on `Run` for those that a person may see without being an operator or auditor."""

visible_requests: Hook[[Actor], QuerySet[Any]] = Hook()
"""The requests that an actor may see, and so may find a run by."""

indexing: Hook[[str | None], bool] = Hook()
"""`(workspace_id)`, or None for all. A listener adds some of its words to the search index, and says if it has more."""

reads_reported: Hook[[Actor, Run, Sequence[ReadReport]], dict[str, Any]] = Hook()
"""With the root locked. A listener settles these reads, and returns each request's result as people may see it."""

recorded_results: Hook[[Collection[str]], dict[str, Any]] = Hook()
"""The results of these requests as people may see them, leaving out those that have none."""

has_requests: Hook[[Run], bool] = Hook()
"""Whether anything was proposed in a run, which ties it to its place in a tree."""

undone_in: Hook[[list[Run]], list[tuple[str, Undone]]] = Hook()
"""The approved writes not carried out in each of these runs or below it, with that run's id."""

operation_checked: Hook[[Actor, Run, str, bool, str], bool] = Hook()
"""`(actor, run, operation_id, happened, evidence)`. A listener that keeps this operation settles it and says True."""

reading: Hook[[Workspace], None] = Hook()
"""Before verdicts are read. A listener writes any receipts that time alone has made due."""
