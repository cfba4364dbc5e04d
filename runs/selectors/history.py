"""Reading what the verdict needs."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping

from foundation.accounts.models import Agent
from runs.models import Event, Run
from runs.rules.assessing import RunFacts, Undone
from runs.rules.receipts import CHECK_PREFIX, SECONDKEY, Contract, History, Receipt, Role


def receipts_of(runs: Collection[Run], *, whole: bool = True) -> dict[str, list[Receipt]]:
    """Unless `whole`, without those that are set aside."""
    by_id = {run.id: run for run in runs}
    events = Event.objects.filter(run_id__in=by_id, is_receipt=True)
    events = events if whole else events.filter(set_aside_at=None)
    rows = list(events.values_list("run_id", "source", "id", "type", "at", "key", "epoch", "data"))
    names = source_names({row[1] for row in rows})
    found = defaultdict(list)
    for run_id, source, sequence, kind, at, key, epoch, data in rows:
        role = _role(by_id[run_id], source, names)
        found[run_id].append(Receipt(kind, at, names[source], role, key, epoch, data, sequence * (role == SECONDKEY)))
    return found


def present_effect(run: Run, operation_id: str) -> Receipt | None:
    effects = History(receipts_of([run])[run.id]).effects()
    return next((one for one in effects if one.data.get("operation_id") == operation_id), None)


def operations_in_doubt(runs: Collection[Run]) -> dict[str, set[str]]:
    """By run id, the writes that may or may not have happened."""
    found = defaultdict(set)
    for run_id, receipts in receipts_of(runs).items():
        for effect in History(receipts).writes():
            if effect.data["state"] in ("attempted", "unknown"):
                found[run_id].add(effect.data["operation_id"])
    return dict(found)


def progress_of(run: Run) -> list[Receipt]:
    rows = list(run.events.filter(type="progress").values_list("source", "at", "key", "epoch", "data"))
    names = source_names({source for source, *_ in rows})
    return [Receipt("progress", at, names[source], "worker", key, epoch, data) for source, at, key, epoch, data in rows]


def source_names(sources: Iterable[str]) -> dict[str, str]:
    names = {source: source.removeprefix(CHECK_PREFIX) for source in sources}
    agents = [source for source in names if source != SECONDKEY and not source.startswith(CHECK_PREFIX)]
    return names | dict(Agent.objects.filter(pk__in=agents).values_list("id", "name"))


def facts_of(run: Run, undone: Iterable[Undone]) -> RunFacts:
    contract = Contract.from_json(run.contract)
    owner = contract.owner or (run.agent.owner.email if run.agent.owner else "")
    cut_off_at = run.ended_at if run.ended_with_parent else None
    return RunFacts(
        contract, run.created_at, owner, run.epoch, run.assigned_at, run.started_at, cut_off_at, tuple(undone)
    )


def _role(run: Run, source: str, names: Mapping[str, str]) -> Role:
    if source == SECONDKEY:
        return "secondkey"
    listed = not source.startswith(CHECK_PREFIX) and names[source] in (run.agents or ())
    return "worker" if listed or source == run.agent_id else "verifier"


def speech_type(run_id: str) -> str:
    """A run that is only traced has no messages. What was said in it is on its model calls."""
    return "message" if Event.objects.filter(run_id=run_id, type="message").exists() else "model_call"
