import random
import re

import pytest

from approvals.services import sampling
from oversight.reviews.rules import suggesting
from oversight.reviews.rules.suggesting import Case, to_allow, to_review
from policies.selectors import working_copy
from policies.services.drafts import submit_draft
from tests.oversight.monitoring.test_pages import text_of

STAGES = [{"group": "support-leads"}]
RULE = {"name": "refunds", "tools": ["refund"], "when": "args.amount < 500 // dollars", "then": "review"}


def cases(*amounts, unchanged=True, **more):
    return [Case({"amount": amount, "order_id": 7, **more}, unchanged) for amount in amounts]


def test_too_few_cases_suggest_nothing():
    assert to_allow(RULE, "refund", cases(*[10] * 59)) is None
    assert to_allow(RULE, "refund", cases(*[10] * 100) + cases(9, unchanged=False)) is None
    assert to_allow(RULE | {"step_up": True}, "refund", cases(*[10] * 100)) is None
    assert to_review(RULE | {"sample": "5%"}, 10, 2) is to_review(RULE | {"sample": "5%"}, 100, 4) is None


def test_a_limit_is_for_one_currency():
    found = to_allow(RULE, "refund", cases(*[4000] * 70, currency="JPY") + cases(30, currency="USD"))
    assert found.entry["when"].endswith(
        'args.currency == "JPY" && has(args.amount) && args.amount >= 0 && args.amount <= 4000'
    )


@pytest.mark.parametrize(
    ("seen", "unseen"),
    [
        ({"amount": "40.00"}, {"amount": "9000.00"}),
        ({"refundAmount": 40}, {"refundAmount": 9000}),
        ({"amount": 45.5, "quantity": 1}, {"amount": 9000, "quantity": 1}),
        ({"amount": 40, "quantity": 1}, {"amount": 40, "quantity": 500}),
    ],
)
def test_a_suggested_rule_limits_every_size_however_it_is_written(world, monkeypatch, seen, unseen):
    monkeypatch.setattr(sampling, "is_drawn", lambda percent: False)
    rule = {"name": "all", "then": "review", "stages": STAGES}
    small = {name: type(size)(1) for name, size in seen.items()}
    world.publish({"rules": [to_allow(rule, "pay", [Case(seen, True), Case(small, True)] * 60).entry, rule]})
    assert [world.propose("pay", arguments)["status"] for arguments in (small, unseen)] == ["approved", "pending"]


@pytest.mark.parametrize("arguments", [{"amount": "$40"}, {"payment": {"amount": 40}}, {"items": [{"price": 40}]}])
def test_nothing_is_suggested_where_a_size_cannot_be_limited(arguments):
    assert to_allow(RULE, "refund", [Case(arguments, True)] * 100) is None


@pytest.mark.parametrize("seed", range(20))
def test_a_suggested_limit_holds_no_wrong_case_and_no_size_that_nobody_saw(seed):
    draw = random.Random(seed)
    good = [round(draw.uniform(0, 90), 2) for _ in range(300)]
    wrong = [round(draw.uniform(40, 200), 2) for _ in range(draw.randrange(4))]
    found = to_allow(RULE, "refund", cases(*good) + cases(*wrong, unchanged=False))
    limit = float(found.entry["when"].rpartition(" ")[2])
    assert limit <= max(good) and all(limit < amount for amount in wrong)
    assert found.evidence.startswith(f"All {sum(amount <= limit for amount in good)} ")


def suggested(world):
    return re.findall(r'name="suggestion" value="(\w+)"', world.browser("pat").get("/overview/suggestions").text)


def open_draft(world, key):
    return world.browser("pat").post("/overview/suggestions", {"suggestion": key})


def test_a_suggestion_opens_as_a_draft_with_its_simulation_and_works_once_published(world, monkeypatch):
    monkeypatch.setattr(suggesting, "FEWEST_APPROVED", 3)
    monkeypatch.setattr(sampling, "is_drawn", lambda percent: False)
    world.save_person("pat", ["policy_author"])
    checks = [{"name": "It is no gift", "holds": "args.order != 'gift'"}]
    world.publish({"tools": {"refund": {"checks": checks}}, "rules": [RULE | {"stages": STAGES}]})
    for amount in (5, 20.5, 40):
        world.decide(world.propose(arguments={"order": "W1", "amount": amount}))
    world.decide(world.propose(arguments={"order": "gift", "amount": 1}), "deny")
    world.decide(world.edit(world.propose(arguments={"order": "W1", "amount": 45}), amount=2), by="dana")

    assert "All 3 requests with amount up to 40" in text_of(world.browser("pat").get("/overview/suggestions"))
    [key] = suggested(world)
    assert all("/policies/simulations/" in open_draft(world, key).url for _ in range(2))
    assert world.propose(arguments={"order": "W1", "amount": 5})["status"] == "pending"
    draft = working_copy(world.actor("pat"))
    assert [rule["then"] for rule in draft.data["rules"]] == ["allow", "review"]

    submit_draft(world.actor("pat"), draft.token, "")
    tried = [("W1", 40), ("W1", 39.5), ("W1", 40.5), ("W1", -1), ("gift", 5)]
    statuses = [world.propose(arguments={"order": order, "amount": amount})["status"] for order, amount in tried]
    assert statuses == ["approved", "approved", "pending", "pending", "pending"]
    assert suggested(world) == [] and open_draft(world, key).status_code == 409


def test_a_rule_whose_samples_are_denied_is_suggested_for_review(world, monkeypatch):
    monkeypatch.setattr(sampling, "is_drawn", lambda percent: True)
    world.save_person("pat", ["policy_author"])
    world.publish({"rules": [{"then": "allow", "sample": "5%", "stages": STAGES}]})
    for decision in ("deny", "deny", "approve", "deny"):
        world.decide(world.propose(), decision)
    assert "denied 3 of the 4 samples" in text_of(world.browser("omar").get("/overview/suggestions"))
    open_draft(world, *suggested(world))
    assert working_copy(world.actor("pat")).data["rules"] == [{"name": "rule 1", "then": "review", "stages": STAGES}]
