"""Who sees which runs, and as what an agent takes part in one."""

from functools import reduce
from operator import or_

from django.db.models import Q, QuerySet

from foundation.accounts.actors import Actor
from foundation.core.errors import NotFound
from runs import hooks
from runs.models import Run
from runs.rules.receipts import Role


def visible_runs(actor: Actor) -> QuerySet[Run]:
    if actor.agent:
        return Run.objects.filter(agent=actor.agent)
    runs = Run.objects.filter(workspace_id=actor.workspace_id)
    if actor.has("operator", "auditor"):
        return runs
    return runs.filter(reduce(or_, hooks.visible_runs(actor), Q(agent__owner_id=actor.id)))


def visible_run(actor: Actor, run_id: str) -> Run:
    runs = Run.objects.filter(workspace_id=actor.workspace_id) if actor.agent else visible_runs(actor)
    found = list(runs.filter(pk=run_id).select_related("agent__owner", "summary"))
    if not found or (actor.agent and not role_in(found[0], actor)):
        raise NotFound
    return found[0]


def run_worked_in(actor: Actor, reference: str) -> Run | None:
    """By its key or id, as a proposal names it."""
    named = Run.objects.filter(Q(key=reference, agent_id=actor.id) | Q(pk=reference))
    worked_in = [run for run in named if role_in(run, actor) == "worker"]
    own_root = [run for run in worked_in if (run.root_id, run.agent_id) == (reference, actor.id) and not run.parent_id]
    return next(iter(own_root or sorted(worked_in, key=lambda run: run.key != reference)), None)


def role_in(run: Run, actor: Actor) -> Role | None:
    if not actor.agent or run.workspace_id != actor.workspace_id:
        return None
    if run.agent_id == actor.id or actor.agent.name in (run.agents or ()):
        return "worker"
    return "verifier" if actor.agent.name in (run.contract or {}).get("verifiers", ()) else None
