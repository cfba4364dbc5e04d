"""A verdict, its advice and the figures beside it say only what the evidence shows."""

import pytest

from oversight.compliance.erasure import erase_run
from runs.services.configuration import set_store_content
from tests.oversight.compliance.test_exports import unpacked
from tests.oversight.monitoring.test_pages import text_of
from tests.runs.helpers import COMPLETED, checked, model_call, read, runs_of, send, start, tool_call, verdict
from tests.runs.test_import_shapes import asked
from tests.runs.test_traces import post

MAIL = {"deliverables": ["mail"]}


def killed_inside_a_refund(world, clock, **body):
    run = start(world, **body)
    world.claim(request := world.approved(run=run["key"]))
    clock(minutes=6)
    return run, request


def reconcile(world, request, happened):
    path = f"/runs/{request['run_id']}/reconcile?operation={request['id']}"
    answer = {"happened": "yes" if happened else "no", "evidence": "Looked in the shop."}
    return text_of(world.browser("omar").post(path, answer, follow=True))


@pytest.mark.parametrize(("happened", "owed"), [(True, "Already happened: refund"), (False, "Still owed: refund")])
def test_a_killed_worker_stays_gone_after_its_effect_is_reconciled(world, clock, happened, owed):
    run, request = killed_inside_a_refund(world, clock, contract=MAIL)
    page = reconcile(world, request, happened)
    assert "The worker is gone" in page and owed in page and "a passed check of “mail”" in page
    assert verdict(world, run) == "unreachable" and run["key"] in text_of(world.browser("omar").get("/attention"))
    clock(seconds=1)
    send(world, run, {"type": "heartbeat"})
    assert verdict(world, run) == "working"


def test_a_refund_that_happened_does_not_hide_another_that_did_not(world, clock):
    requests = [world.approved(arguments={"order": order, "amount": 5}) for order in ("W1", "W2")]
    for request in requests:
        world.claim(request)
    clock(minutes=6)
    reconcile(world, requests[0], False)
    page = reconcile(world, requests[1], True)
    assert "Did not happen: one call of refund" in page and "Already happened: refund" in page


def test_a_worker_that_reported_the_doubt_itself_has_some_minutes_to_go_on(world, clock):
    world.claim(request := world.approved())
    world.report(request, "unknown")
    reconcile(world, request, True)
    assert verdict(world, request) == "working"
    clock(minutes=6)
    assert verdict(world, request) == "unreachable"


def test_a_run_that_has_long_been_silent_is_not_working(world, clock):
    send(world, run := start(world), tool_call())
    assert verdict(world, run) == "working"
    clock(minutes=61)
    assert verdict(world, run) == "silent"


def test_an_action_that_still_holds_its_lease_is_not_silence(world, clock):
    world.claim(request := world.approved(), lease="1h")
    clock(minutes=50)
    world.report(request, "attempted")
    clock(minutes=50)
    assert verdict(world, request) == "working"


def test_a_refund_that_happened_is_not_to_be_done_again(world, clock):
    run, request = killed_inside_a_refund(world, clock, contract={"deliverables": ["refund"]})
    send(world, run, COMPLETED)
    page = reconcile(world, request, True)
    assert "Already happened: refund" in page and "done again" not in read(world, run)["advice"]


def test_a_refund_that_did_not_happen_keeps_its_run_from_green_until_it_does(world, clock):
    run, request = killed_inside_a_refund(world, clock, contract=MAIL)
    send(world, run, checked("mail"), COMPLETED)
    assert "Still owed: refund" in reconcile(world, request, False)
    assert verdict(world, run) == "false_success"
    world.claim(request, "second")
    world.report(request, claim_id="second")
    assert verdict(world, run) == "verified_complete"


@pytest.mark.parametrize("outcome", [None, "rejected"])
def test_a_run_is_not_green_while_what_people_approved_was_not_done(world, outcome):
    run = start(world, contract=MAIL)
    request = world.approved(run=run["key"])
    if outcome:
        world.claim(request)
        world.report(request, outcome)
    send(world, run, checked("mail"), COMPLETED)
    found = read(world, run)
    assert (found["verdict"], found["evidence"][0]["subject"]) == ("unverified_complete", request["id"])


def test_no_retry_is_promised_in_a_cancelled_run(world, clock):
    run, request = killed_inside_a_refund(world, clock)
    world.post(f"/runs/{run['id']}/cancel")
    page = reconcile(world, request, False)
    assert "will not be tried again" in page and "may try" not in page
    world.claim(request, "second", expect="not_approved")


def test_a_reported_effect_that_is_retried_after_reconciling_has_happened(world, clock):
    run, effect = start(world, contract=MAIL), {"type": "effect", "operation_id": "op", "tool": "refund"}
    send(world, run, {**effect, "state": "unknown"})
    reconcile(world, {"run_id": run["id"], "id": "op"}, False)
    send(world, run, {**effect, "state": "verified"}, {"type": "finished", "status": "failed"})
    assert "Already happened: refund." in [item["detail"] for item in read(world, run)["evidence"]]


def test_the_audit_story_and_the_pack_do_not_take_old_evidence_for_that_of_a_retry(world, clock, tmp_path):
    _, request = killed_inside_a_refund(world, clock)
    reconcile(world, request, False)
    world.claim(request, "second")
    world.report(request, claim_id="second")
    story = text_of(world.browser("ida").get(f"/audit/requests/{request['id']}/", follow=True))
    assert "reported done" in story and "Evidence: Looked" not in story
    report = (unpacked(world, tmp_path) / "report.html").read_text(encoding="utf-8")
    assert "reported done" in report and "An earlier attempt was reconciled" in report


def compared(world, one, other):
    return text_of(world.browser("omar").get(f"/runs/{one['id']}/compare", {"with": other["id"]}))


def two_runs(world, *events):
    runs = start(world), start(world)
    for run, event in zip(runs, events, strict=True):
        send(world, run, event)
    return runs


def test_compare_reads_long_results_gated_results_and_messages(world):
    long = two_runs(world, *(tool_call(result="x" * 7000 + end) for end in "ab"))
    assert "Other result" in compared(world, *long)
    gated = start(world), start(world)
    for run, result in zip(gated, "ab", strict=True):
        world.claim(request := world.approved(run=run["key"]))
        world.report(request, result=result)
    assert "Other result" in compared(world, *gated)
    talks = two_runs(world, *({"type": "message", "role": "user", "content": text} for text in "ab"))
    assert "Their messages differ, first at message 1" in compared(world, *talks)


def test_compare_reads_the_messages_of_traces_and_does_not_call_hidden_ones_the_same(world):
    for number, words in enumerate(("Refund W1", "Refund W2"), 1):
        post(world, asked(number, words, trace=number))
    assert "Their messages differ, first at message 1" in compared(world, *runs_of(world))
    cards = ("4242 4242 4242 4242", "5555 5555 5555 4444")
    talks = two_runs(world, *({"type": "message", "role": "user", "content": card} for card in cards))
    assert "not compared" in compared(world, *talks)


@pytest.mark.parametrize("hidden_by", ["erasure", "the setting", "redaction"])
def test_compare_says_what_it_could_not_compare(world, hidden_by):
    set_store_content(world.actor("omar"), hidden_by != "the setting")
    name = "password" if hidden_by == "redaction" else "status"
    runs = two_runs(world, *(tool_call(arguments={}, result={name: value}) for value in "ab"))
    for run in runs if hidden_by == "erasure" else ():
        erase_run(world.system, run["id"])
    page = compared(world, *runs)
    assert "not compared" in page and "same results" not in page


def test_gated_calls_count_as_tool_calls_and_only_once(world):
    run = start(world)
    for order in ("W1", "W2"):
        world.claim(request := world.approved(run=run["key"], arguments={"order": order, "amount": 80}))
        world.report(request)
    assert read(world, run)["totals"]["tool_calls"] == 2
    send(world, run, tool_call("refund"), tool_call("get_order"), model_call())
    assert read(world, run)["totals"]["tool_calls"] == 3


def parent_of_a_refund(world):
    parent = start(world, contract=MAIL)
    grandchild = start(world, parent=start(world, parent=parent["key"])["key"])
    return parent, world.approved(run=grandchild["key"])


def test_a_run_is_not_green_while_an_approved_action_of_a_child_is_undone(world):
    parent, _ = parent_of_a_refund(world)
    send(world, parent, checked("mail"), COMPLETED)
    judged = read(world, parent)
    assert judged["verdict"] == "unverified_complete"
    assert judged["evidence"][0]["detail"] == "Approved in a child run, and not carried out: refund."


def test_a_completed_run_follows_the_action_that_its_child_was_still_attempting(world):
    parent, request = parent_of_a_refund(world)
    world.claim(request)
    send(world, parent, checked("mail"), COMPLETED)
    page = text_of(world.browser("omar").get(f"/runs/{parent['id']}"))
    assert "Do not retry it" in page and "its outcome is not known: refund" in page and "not carried out" not in page
    world.report(request)
    assert verdict(world, parent) == "verified_complete"


def test_a_completed_child_stops_owing_an_action_once_its_parent_has_done_it(world):
    parent = start(world)
    child = start(world, parent=parent["key"], contract=MAIL)
    world.approved(run=child["key"])
    send(world, child, checked("mail"), COMPLETED)
    assert verdict(world, child) == "unverified_complete"
    world.claim(again := world.approved(run=parent["key"]))
    world.report(again)
    assert verdict(world, child) == "verified_complete"
