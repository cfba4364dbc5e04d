"""Finding a run and taking the lock on its tree."""

import re
import secrets
from datetime import datetime
from typing import Any

from django.utils import timezone

from foundation.accounts.actors import Actor
from foundation.core import correlation
from foundation.core.errors import Forbidden, NotFound
from foundation.core.transactions import defer
from runs.models import Run
from runs.selectors.access import role_in, visible_run

_ID = re.compile(r"run_[0-9a-f]{32}")


def lock_run(actor: Actor, reference: str) -> Run:
    """The run that an agent is acting in, by its key or id, with the root locked. An unknown key makes a run."""
    now = timezone.now()
    run = find_locked(actor, reference) or insert_run(actor, reference, started_at=now)[0]
    if run.started_at is None:
        run.started_at = run.due_at = now
        run.save(update_fields=["started_at", "due_at"])
    _note_lock(run)
    correlation.bind(run_id=run.id, correlation_id=run.correlation_id)
    return run


def lock_visible(actor: Actor, run_id: str) -> Run:
    """By its id, for an agent that works in it or verifies it."""
    run = _lock_own_root(actor, run_id) or lock_tree_and_row(visible_run(actor, run_id))
    _note_lock(run)
    return run


def _lock_own_root(actor: Actor, run_id: str) -> Run | None:
    try:
        return Run.objects.select_for_update(no_key=True).get(pk=run_id, root_id=run_id, agent_id=actor.id)
    except Run.DoesNotExist:
        return None


def _note_lock(run: Run) -> None:
    run.is_locked = True
    defer(_release, run, last=True)


def _release(runs: list[Run]) -> None:
    for run in runs:
        run.is_locked = False


def lock_root(root_id: str) -> Run:
    if root := Run.objects.select_for_update(no_key=True).filter(pk=root_id).first():
        return root
    raise NotFound


def lock_tree_and_row(run: Run) -> Run:
    """The run as it is now, with its root locked and then its own row."""
    root = lock_root(run.root_id)
    fresh = root if root.id == run.id else lock_root(run.id)
    return fresh if fresh.root_id == root.id else lock_tree_and_row(fresh)


def find_locked(actor: Actor, reference: str) -> Run | None:
    """By key or id. The id of the agent's own root run comes first, since that is how the clients name it."""
    if not _ID.fullmatch(reference):
        return find_locked_by_key(actor, reference)
    if run := _lock_own_root(actor, reference) or find_locked_by_key(actor, reference):
        return run
    named = Run.objects.filter(pk=reference).first()
    if named is None:
        return None
    require_worker(actor, named)
    return lock_tree_and_row(named)


def find_locked_by_key(actor: Actor, key: str) -> Run | None:
    # Most runs are roots, which one statement can find and lock. A child's root must be locked before the child.
    try:
        return Run.objects.select_for_update(no_key=True).get(key=key, agent_id=actor.id, parent=None)
    except Run.DoesNotExist:
        keyed = Run.objects.filter(key=key, agent_id=actor.id)
        return lock_tree_and_row(keyed.get()) if keyed.exists() else None


def insert_run(actor: Actor, key: str, *, created_at: datetime | None = None, **fields: Any) -> tuple[Run, bool]:
    """A new run, or the one that another transaction has just made under this key."""
    if not actor.agent:
        raise Forbidden("agent_required", "Only an agent's token can start a run.")
    created_at = created_at or timezone.now()
    run_id = Run.first_id_at(created_at) + secrets.token_hex(10)
    fields.setdefault("root_id", run_id)
    run = Run(id=run_id, workspace_id=actor.workspace_id, agent=actor.agent, key=key, created_at=created_at, **fields)
    Run.objects.bulk_create([run], ignore_conflicts=True)
    stored = find_locked_by_key(actor, key)
    if stored is None:
        raise NotFound
    return stored, stored.id == run_id


def require_worker(actor: Actor, run: Run) -> None:
    role = role_in(run, actor)
    if role is None:
        raise NotFound
    if role != "worker":
        raise Forbidden("verifier_only", "This agent verifies the run. It may report checks, but not act in the run.")
