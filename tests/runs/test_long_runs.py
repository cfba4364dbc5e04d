"""A long run is judged from a few of its receipts, and just as it would be from all of them."""

import random

import pytest
from django.utils import timezone

from approvals import services
from approvals.schemas import EffectReport, Proposal
from foundation.accounts.models import Workspace
from foundation.core.schemas import parse
from runs.models import Event, Run
from runs.rules.assessing import assess
from runs.rules.figures import add_days, outcome_figures
from runs.rules.receipts import History, Receipt
from runs.selectors.history import facts_of, receipts_of
from runs.services import current
from runs.services.receipts import mark_due
from tests.runs.helpers import send, start, tool_call


@pytest.fixture(autouse=True)
def soon_long(monkeypatch):
    monkeypatch.setattr("runs.services.setting_aside._FEWEST", 1)


def call(world, run, state="verified"):
    actor, action = world.actor("support"), {"tool": "get_order", "arguments": {"order": "W1"}}
    epoch = Run.objects.get(pk=run["id"]).epoch
    body = {"run": run["key"], "call_id": f"read-{Event.objects.count()}", "action": action, "epoch": epoch}
    body["claim"] = {"claim_id": "c", "epoch": epoch}
    approval = services.propose(actor, parse(Proposal, body)).approval
    if state:
        services.report(actor, approval.id, parse(EffectReport, {"claim_id": "c", "state": state}))
    return approval


def judged_as_from_all_receipts(run_id):
    mark_due([run_id])
    run = current(Run.objects.get(pk=run_id))
    summary = run.summary
    history = History([*receipts_of([run])[run.id], *map(Receipt.from_json, summary.signs_of_life)])
    whole = assess(facts_of(run, ()), history, timezone.now())
    figures = outcome_figures(history, whole, run.reassigned_at, summary.calls_by_tool, {}, summary.zone)
    add_days(figures, summary.usage)
    assert (run.verdict, run.finding, run.due_at) == (whole.verdict, whole.finding, whole.changes_at)
    assert [(one["detail"], one["subject"]) for one in summary.evidence] == [
        (one.detail, one.subject) for one in whole.evidence
    ]
    assert summary.counted == figures
    return run


def test_the_receipts_that_a_verdict_reads_do_not_grow_with_the_run(midday, world):
    run = start(world)
    for _ in range(6):
        call(world, run)
        stored = judged_as_from_all_receipts(run["id"])
    assert len(receipts_of([stored], whole=False)[stored.id]) == 4
    assert stored.summary.counted[timezone.now().date().isoformat()]["gated_calls"] == 6


@pytest.mark.parametrize(("seed", "contract"), [(1, {}), (2, {"progress_every": "2h"})])
def test_setting_receipts_aside_changes_no_verdict_and_no_figure(world, clock, seed, contract):
    chance, run, aside = random.Random(seed), start(world, contract=contract), []
    calls = [call(world, run) for _ in range(3)]

    def write():
        epoch, arguments = Run.objects.get(pk=run["id"]).epoch, {"order": f"W{len(aside)}", "amount": 80}
        world.claim(request := world.approved(run=run["key"], arguments=arguments, epoch=epoch), epoch=epoch)
        world.report(request)

    changes = [
        *[lambda: calls.append(call(world, run))] * 4,
        write,
        write,
        lambda: call(world, run, chance.choice([None, "failed"])),
        lambda: send(world, run, tool_call(result=len(aside))),
        lambda: clock(hours=chance.choice([2, 20])),
        lambda: clock(hours=13),
        lambda: Workspace.objects.update(time_zone="Pacific/Auckland"),
        lambda: world.post(f"/runs/{run['id']}/assign", {"worker": f"w{len(aside)}"}),
    ]
    changes += [lambda: calls.append(call(world, run))] * 3
    chance.shuffle(changes)
    late = {"type": "effect", "operation_id": calls[1].operation_id, "state": "unknown"}
    endings = [lambda: send(world, run, late), lambda: world.post(f"/runs/{run['id']}/cancel")]
    for change in (*changes, changes[0], lambda: call(world, run), endings[seed - 1]):
        change()
        aside.append(bool(judged_as_from_all_receipts(run["id"]).summary.claims_aside))
        assert aside[-1] == Event.objects.filter(set_aside_at__isnull=False).exists()
    assert aside[-2:] == [True, False]
