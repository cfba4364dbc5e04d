import enum
import functools
from dataclasses import dataclass
from datetime import date
from decimal import Decimal

import pytest
from pydantic import BaseModel

from secondkey_client import ApiError, Cancelled, NotRun, StillPending

pytestmark = pytest.mark.once


class Speed(enum.Enum):
    SLOW = "slow"
    FAST = "fast"


class Address(BaseModel):
    street: str
    floors: set[int] = set()


@dataclass
class Receipt:
    amount: Decimal
    day: date


def test_typed_values_are_shown_as_json_and_keep_their_types_through_edits_and_replays(desk, keys):
    got = []

    @keys.gate
    def ship(to: Address, amount: Decimal, day, speed=Speed.SLOW) -> Receipt:
        got.append((to, amount, day, speed))
        return Receipt(amount, day)

    call = functools.partial(ship, Address(street="Elm", floors={3, 1}), Decimal("9.50"), date(2027, 1, 5))
    with pytest.raises(StillPending) as pause, desk.run():
        call()
    shown = {"to": {"street": "Elm", "floors": [1, 3]}, "amount": "9.50", "day": "2027-01-05", "speed": "slow"}
    assert pause.value.approval.action.arguments == shown

    desk.edit({"to/street": "Oak", "amount": "8.25", "day": "2027-01-06", "speed": "fast"})
    for _ in range(2):
        with desk.run():
            assert call() == Receipt(Decimal("8.25"), date(2027, 1, 6))
    assert got == [(Address(street="Oak", floors={1, 3}), Decimal("8.25"), date(2027, 1, 6), Speed.FAST)]


def test_every_kind_of_parameter_is_named_and_self_and_ignored_ones_are_left_out(desk, keys):
    class Shop:
        @keys.gate(ignore=["connection"])
        def note(self, order, /, *tags, connection, urgent=False, **extra):
            return [order, list(tags), connection is shop, urgent, extra]

    shop = Shop()
    with desk.run():
        assert shop.note("W1", "a", "b", connection=shop, by="x") == ["W1", ["a", "b"], True, False, {"by": "x"}]
    assert desk.requests()[0].action.arguments == {"order": "W1", "tags": ["a", "b"], "urgent": False, "by": "x"}


@pytest.mark.parametrize("edit", [{"amount": "a lot"}, {"colour": "red"}, {"connection": "another"}])
def test_an_edit_that_the_function_cannot_take_cancels_the_request(desk, keys, edit):
    @keys.gate(ignore=["connection"])
    def refund(amount: float, connection=None):
        pytest.fail("It ran.")

    with pytest.raises(StillPending), desk.run():
        refund(5)
    desk.edit(edit)
    with pytest.raises(Cancelled, match="does not fit"), desk.run():
        refund(5)
    assert desk.requests()[0].effect.state == "none"


def test_arguments_changed_during_the_wait_are_refused_and_the_mismatch_is_recorded(desk, keys, space):
    payment = {"amount": 80}

    def change_and_approve():
        desk.waiting()
        payment["amount"] = 60
        desk.approve()

    desk.meanwhile(change_and_approve)
    with pytest.raises(NotRun) as refusal, desk.run(timeout=60):
        keys.gate(name="refund")(lambda payment: pytest.fail("It ran."))(payment)

    assert refusal.value.code == "fingerprint_mismatch"
    assert "fingerprint_mismatch" in space.person("ida").get("/audit", params={"action": "approval.refused"}).text


def test_neighbouring_large_integers_are_different_calls(desk, keys):
    note = keys.gate(name="note")(lambda account: account)
    for _ in range(2):
        with desk.run():
            assert [note(2**53), note(2**53 + 1)] == [2**53, 2**53 + 1]
    assert len({request.fingerprint for request in desk.requests()}) == 2


def test_a_redacted_value_reaches_the_tool_and_nothing_that_people_read(desk, keys, space):
    charge = keys.gate(name="charge")(lambda card: f"Charged {card}.")
    for _ in range(2):
        with desk.run():
            assert charge("secret-card") == "Charged secret-card."
    operator, (request,) = space.person("omar"), desk.requests()
    assert desk.events("tool_call")
    assert "secret-card" not in operator.get(f"/approvals/{request.id}").text
    assert "secret-card" not in operator.get(f"/runs/{request.run_id}/events").text


@pytest.mark.parametrize(
    ("value", "raised", "words"),
    [
        (float("nan"), TypeError, "note/text is nan"),
        ([object()], TypeError, "note/text/0 is a object"),
        (iter("ab"), TypeError, "iterator"),
        ({1: "a", "1": "b"}, TypeError, "keys that are equal"),
        ("a\x00b", ApiError, "NUL"),
    ],
)
def test_an_argument_that_cannot_be_shown_exactly_is_refused_by_name(desk, keys, value, raised, words):
    with pytest.raises(raised, match=words), desk.run():
        keys.gate(name="note")(lambda text: pytest.fail("It ran."))(value)
    assert desk.requests() == []


def test_the_reviewer_gets_the_context(desk, keys):
    @keys.gate(
        summary=lambda order: f"{order} arrived damaged",
        estimated_cost=lambda amount: (amount, "usd"),
        before=lambda first: {"order": first},
        discloses=["postal address"],
    )
    def refund(order, amount): ...

    with pytest.raises(StillPending) as pause, desk.run():
        refund("W1", 19.99)
    shown = pause.value.approval.raw
    assert (shown["summary"], shown["before"], shown["discloses"]) == (
        "W1 arrived damaged",
        {"order": "W1"},
        ["postal address"],
    )
    assert shown["estimated_cost"] == {"amount": "19.99", "currency": "USD"}
