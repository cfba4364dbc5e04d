import asyncio
import contextlib
import threading

import pytest

from secondkey.crashtest.rig.processes import eventually
from secondkey_client import (
    AlreadyDone,
    Cancelled,
    Denied,
    EffectUnknown,
    Expired,
    Fenced,
    Rejected,
    SecondkeyError,
    StillPending,
    Superseded,
)
from tests.client.desk import soon

pytestmark = pytest.mark.once


@pytest.fixture
def ran():
    return []


@pytest.fixture(params=["def", "async def"])
def gated(request, keys, ran):
    """Makes a refund tool of either kind, which the test calls like a plain function."""

    def make(body=lambda: None, name="refund", **options):
        def refund(order: str, amount: float = 20):
            ran.append((order, amount))
            body()
            return {"refunded": amount, "operation": keys.current().operation_id}

        async def refund_async(order: str, amount: float = 20):
            return refund(order, amount)

        if request.param == "def":
            return keys.gate(name=name, **options)(refund)
        tool = keys.gate(name=name, **options)(refund_async)
        return lambda *args, **kwargs: asyncio.run(tool(*args, **kwargs))

    return make


def ask(desk, tool, *args):
    with pytest.raises(StillPending) as pause, desk.run():
        tool(*args)
    return pause.value.approval


def test_a_call_logs_its_link_waits_for_approval_and_runs_once(desk, gated, ran, caplog):
    refund = gated(destination="payments")
    desk.meanwhile(desk.approve)
    with desk.run(timeout=60, requested_by="dana@example.com"):
        result = refund("W1", 620)

    (request,) = desk.requests()
    assert ran == [("W1", 620)]
    assert result == request.effect.result == {"refunded": 620, "operation": request.effect.operation_id}
    assert request.action.to_json() == {
        "tool": "refund",
        "arguments": {"order": "W1", "amount": 620},
        "destination": "payments",
    }
    assert (request.requested_by, request.effect.state) == ("dana@example.com", "verified")
    assert request.url in caplog.text


def test_a_program_run_again_finds_its_requests_in_any_order_and_repeats_nothing(desk, gated, ran):
    note = gated(name="note")
    with desk.run():
        first = [note("W1"), note("W2"), note("W1")]
    with desk.run():
        second = [note(amount=20.0, order="W2"), note("W1"), note("W1")]

    assert second == [first[1], first[0], first[2]]
    assert len(ran) == len(desk.requests()) == 3


def test_one_approval_does_not_pass_the_next_identical_call(desk, gated, ran):
    refund = gated()
    first = ask(desk, refund, "W1")
    desk.approve()
    with desk.run():
        refund("W1")
        with pytest.raises(StillPending) as second:
            refund("W1")

    assert second.value.approval.id != first.id
    assert ran == [("W1", 20)]


def test_a_retry_after_a_timeout_finds_the_same_request(desk, gated, ran):
    refund = gated(timeout=0.2)
    with desk.run(timeout=None):
        with pytest.raises(StillPending):
            refund("W1")
        desk.approve()
        refund("W1")
    assert len(ran) == len(desk.requests()) == 1


@pytest.mark.parametrize(("ending", "raised"), [("deny", Denied), ("expire", Expired), ("cancel", Cancelled)])
def test_the_tool_does_not_run_after_a_no(desk, keys, gated, ran, ending, raised):
    refund = gated(deadline=soon if ending == "expire" else None, timeout=60)
    if ending == "deny":
        desk.meanwhile(desk.deny, "Wrong order.")
    if ending == "cancel":
        desk.meanwhile(lambda: keys.api.cancel(desk.waiting().id, "Wrong order."))
    for _ in ("first", "run again"):
        with pytest.raises(raised) as refusal, desk.run():
            refund("W1")
    assert ran == []
    assert ending == "expire" or refusal.value.reason == "Wrong order."


def test_a_rule_denies_at_once(desk, gated, ran):
    with pytest.raises(Denied) as denial, desk.run():
        gated(name="wire_money")("W1")
    assert (denial.value.reason_code, ran) == ("rule", [])


def test_another_action_under_the_same_call_id_supersedes_a_waiting_call(desk, keys, ran):
    with desk.run() as run:
        waiter = desk.meanwhile(
            run.bind(lambda: keys.call("refund", {"amount": 1}, ran.append, call_id="c", timeout=60))
        )
        desk.waiting()
        with pytest.raises(StillPending):
            keys.call("refund", {"amount": 2}, ran.append, call_id="c")
        assert isinstance(waiter.exception(60), Superseded)
    assert ran == []


def test_a_newer_block_fences_the_older(desk, gated, ran):
    refund = gated(timeout=60)

    def take_over_and_approve():
        desk.waiting()
        with desk.run():
            desk.approve()

    desk.meanwhile(take_over_and_approve)
    with desk.run():
        with pytest.raises(Fenced):
            refund("W1")
        with pytest.raises(Fenced):
            refund("W2")
    assert ran == []


def test_an_edit_is_what_runs_and_what_a_replay_returns(desk, gated, ran):
    refund = gated()
    ask(desk, refund, "W1", 620)
    desk.edit({"amount": 400})
    for _ in range(2):
        with desk.run():
            assert refund("W1", 620)["refunded"] == 400
    assert ran == [("W1", 400)]


def test_a_stale_approval_is_reopened_with_the_new_state(desk, gated, ran):
    orders = {"W1": {"status": "delivered"}}
    refund = gated(before=lambda order: orders[order], after=lambda order: orders[order] | {"refunded": True})
    first = ask(desk, refund, "W1")
    desk.approve()
    orders["W1"] = {"status": "disputed"}

    again = ask(desk, refund, "W1")
    assert (again.id, again.revision, ran) == (first.id, 2, [])
    assert (again.raw["before"], again.raw["after"]) == (orders["W1"], {"status": "disputed", "refunded": True})

    desk.approve()
    with desk.run():
        refund("W1")
    assert len(ran) == 1


def test_a_state_that_never_holds_still_is_given_up_on(desk, gated, ran):
    ticks = iter(range(100))
    with pytest.raises(SecondkeyError, match="before="), desk.run():
        gated(name="note", before=lambda: next(ticks))("W1")
    assert ran == []


def test_a_replay_survives_a_before_that_the_action_itself_broke(desk, gated, ran):
    orders = {"W1": {"status": "open"}}
    delete = gated(orders.clear, name="note", before=lambda order: orders[order])
    for _ in range(2):
        with desk.run():
            assert delete("W1")["refunded"] == 20
    with pytest.raises(KeyError), desk.run():
        delete("W2")
    assert len(ran) == 1


def failing(*errors):
    left = list(errors)

    def body():
        if left:
            raise left.pop(0)

    return body


def test_an_exception_leaves_the_effect_unknown_until_it_is_reconciled(desk, keys, gated, ran):
    note = gated(failing(TimeoutError()), name="note")
    with desk.run():
        with pytest.raises(TimeoutError):
            note("W1")
        with pytest.raises(EffectUnknown) as unknown:
            note("W1")
        assert len(ran) == 1
        keys.api.reconcile(unknown.value.approval.id, happened=True, evidence="In the ledger.", result={"found": 1})
        assert note("W1") == {"found": 1}
    assert len(ran) == 1


def test_reconciling_an_earlier_attempt_again_leaves_a_later_one_unknown(desk, keys, gated):
    def fail_and_look():
        with pytest.raises(TimeoutError):
            note("W1")
        with pytest.raises(EffectUnknown) as unknown:
            note("W1")
        return keys.api.approval(unknown.value.approval.id)

    def reconcile(approval):
        keys.api.reconcile(approval.id, happened=False, evidence="Not there.", claim_id=approval.effect.claim_id)

    note = gated(failing(TimeoutError(), TimeoutError()), name="note")
    with desk.run():
        reconcile(first := fail_and_look())
        fail_and_look()
        with pytest.raises(Exception, match="later attempt"):
            reconcile(first)


def test_an_idempotent_tool_is_retried_under_the_same_operation_id(desk, gated, ran):
    tag = gated(failing(TimeoutError()), name="tag_order")
    with desk.run():
        with pytest.raises(TimeoutError):
            tag("W1")
        result = tag("W1")
    assert [request.effect.operation_id for request in desk.requests()] == [result["operation"]]
    assert len(ran) == 2


def test_a_retry_that_is_rejected_is_not_taken_to_mean_that_nothing_happened(desk):
    def tag(error):
        def tool(arguments):
            raise error

        desk.keys.call("tag_order", {"order": "W1"}, tool)

    with desk.run():
        with pytest.raises(TimeoutError):
            tag(TimeoutError())
        with pytest.raises(EffectUnknown, match="an earlier one may have taken effect"):
            tag(Rejected("Busy."))


def test_a_rejection_is_recorded_and_raised_again_on_a_replay(desk, gated, ran):
    note = gated(failing(Rejected("No funds.", result={"code": 51})), name="note")
    for _ in range(2):
        with pytest.raises(Rejected, match="No funds") as rejection, desk.run():
            note("W1")
        assert rejection.value.result == {"code": 51}
    assert (len(ran), desk.requests()[0].effect.state) == (1, "rejected")


def test_a_retryable_rejection_keeps_the_approval(desk, gated, ran):
    refund = gated(failing(Rejected("Busy.", retryable=True)))
    ask(desk, refund, "W1")
    desk.approve()
    with desk.run():
        with pytest.raises(Rejected):
            refund("W1")
        refund("W1")
    assert [request.effect.state for request in desk.requests()] == ["verified"]


def test_the_lease_is_renewed_even_while_the_tool_blocks(desk, gated):
    def wait_for_a_renewal():
        first = desk.requests()[0].raw["effect"]["lease_until"]
        eventually(lambda: desk.requests()[0].raw["effect"]["lease_until"] > first)

    with desk.run():
        gated(wait_for_a_renewal, name="note", lease=9)("W1")
    assert desk.requests()[0].effect.state == "verified"


def test_a_second_worker_waits_for_the_first_and_gets_its_result(desk, gated, ran):
    started, release = threading.Event(), threading.Event()
    note = gated(lambda: (started.set(), release.wait(60)), name="note")

    def work(**options):
        with desk.run(**options):
            return note("W1")

    first = desk.meanwhile(work)
    assert started.wait(60)
    with pytest.raises(StillPending, match="another worker"):
        work()
    threading.Timer(0.3, release.set).start()
    assert work(timeout=60) == first.result(60)
    assert len(ran) == 1


def test_cancelling_a_task_inside_the_tool_reports_unknown(desk, keys):
    @keys.gate
    async def note(inside):
        asyncio.current_task().cancel()
        await asyncio.sleep(60)

    async def program():
        async with desk.run():
            with contextlib.suppress(asyncio.CancelledError):
                await asyncio.create_task(note(True))

    asyncio.run(program())
    assert desk.requests()[0].effect.state == "unknown"


def test_identical_calls_side_by_side_are_separate_requests(desk, keys):
    @keys.gate
    async def note(text):
        await asyncio.sleep(0)
        return keys.current().operation_id

    async def program():
        async with desk.run():
            return await asyncio.gather(*(note("same") for _ in range(5)))

    assert len(set(asyncio.run(program()))) == len(desk.requests()) == 5


def test_a_call_inside_a_replayed_tool_is_not_taken_for_a_later_one(desk, keys):
    note = keys.gate(name="note")(lambda: keys.current().operation_id)
    outer = keys.gate(name="tag_order")(lambda: [note()])
    results = []
    for _ in range(2):
        with desk.run():
            results.append([*outer(), note()])
    assert results[0] == results[1]
    assert len(set(results[0])) == 2


def test_a_result_too_large_to_record_is_returned_once(desk, keys):
    note = keys.gate(name="note")(lambda: "x" * 3_000_000)
    with desk.run():
        assert len(note()) == 3_000_000
    with pytest.raises(AlreadyDone), desk.run():
        note()
    assert desk.requests()[0].effect.state == "verified"


def test_outside_a_run_nothing_runs(keys, gated, ran):
    with pytest.raises(SecondkeyError, match=r"keys\.run"):
        gated(name="note")("W1")
    with pytest.raises(SecondkeyError, match="inside a gated tool"):
        keys.current()
    assert ran == []
