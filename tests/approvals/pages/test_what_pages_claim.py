"""Sentences on the Review page that must stay true after something else has happened."""

import pytest

from approvals.models import Approval
from approvals.notices.selectors import brief_of
from foundation.accounts import services as accounts
from tests.approvals.pages.reading import inbox, review
from tests.approvals.test_deciding import away

STEPS = [{"tool": "close", "arguments": {"id": number}} for number in (1, 2)]


def run_step(world, plan, number, outcome="verified"):
    step = world.propose(**STEPS[number], plan_id=plan["id"], step=number)
    world.claim(step)
    world.report(step, outcome)


@pytest.mark.parametrize("removed", [True, False])
def test_a_request_that_lost_its_approver_does_not_say_that_it_holds(world, removed):
    approval = world.approved()
    if removed:
        accounts.remove_person(world.system, world.people["ana"])
    else:
        world.save_person("ana", groups=[])

    text = review(world, "omar", approval).text
    assert "Decided Lost an approver" in text
    assert "holds until" not in text
    assert "support-leads 0 of 1 approval" in text
    assert removed or "The approval of Ana no longer counts" in text
    assert "Lost an approver" in inbox(world, "omar", "?tab=all").text


def test_a_plans_page_follows_its_steps_to_the_end(world):
    plan = world.approved(plan=STEPS)
    page = review(world, "omar", plan)
    run_step(world, plan, 0)
    assert "Claimed 1 of 2 steps Done 1 of 2 steps" in page.poll().text

    run_step(world, plan, 1)
    finished = page.poll()
    assert "Done All 2 steps" in finished.text
    assert "hx-get" not in finished.html
    assert "holds until" not in finished.text


@pytest.mark.parametrize(("outcome", "words"), [("unknown", "Outcome unknown"), ("rejected", "Rejected")])
def test_a_step_that_went_wrong_says_so(world, outcome, words):
    plan = world.approved(plan=STEPS)
    run_step(world, plan, 0, outcome)

    assert f"{plan['plan'][0]['title']} {words}" in review(world, "omar", plan).text


def test_a_plan_that_has_run_cannot_be_cancelled_and_keeps_its_approver(world):
    plan = world.approved(plan=STEPS[:1])
    run_step(world, plan, 0)
    accounts.remove_person(world.system, world.people["ana"])

    world.act(plan, "cancel", who="omar", expect="already_claimed")
    page = review(world, "omar", plan)
    assert "Cancel request" not in page.buttons
    assert "Approved By Ana." in page.text


def test_cancelling_the_rest_of_a_plan_says_what_has_already_been_claimed(world):
    plan = world.approved(plan=STEPS)
    run_step(world, plan, 0)

    text = review(world, "omar", plan).press("Cancel request").text
    assert "The plan is closed. 1 of its 2 steps had already been claimed, and the rest will not run." in text
    mail = brief_of(Approval.objects.get(pk=plan["id"]), world.workspace, "outcome")
    assert "1 of its 2 steps had already been claimed" in mail.glance


def test_a_stand_in_keeps_sight_of_what_they_decided(world, clock):
    away(world, "ana", "max")
    decided, other = world.decide(world.propose(), by="max"), world.propose(run="other")
    clock(days=3)

    assert "Refund 80" in inbox(world, "max", "?tab=decided").text
    assert [review(world, "max", one).status for one in (decided, other)] == [200, 404]


QUESTION = {
    "type": "object",
    "required": ["on", "why"],
    "properties": {
        "on": {"type": "string", "format": "date"},
        "why": {"type": "string", "maxLength": 500},
        "days": {"type": "integer", "minimum": 1, "maximum": 14},
        "by": {"type": "array", "items": {"type": "string", "enum": ["post", "van"]}},
    },
}


def test_the_answer_form_shows_what_it_takes_and_refuses_what_is_no_date(world):
    approval = world.propose("ask", {"question": "When?"}, form=QUESTION)
    page = review(world, "ana", approval)
    for hint in ("A date such as 2027-01-31.", "At most 500 characters.", "At least 1. At most 14.", "post, van"):
        assert hint in page.text
    assert page.name_of("why") in [area["name"] for area in page.all("textarea")]
    assert ("Unsafe" in page.text, "cannot be undone" in page.text) == (False, False)

    refused = page.press("Answer and approve", {"on": "next tuesday", "why": "Two\r\nlines"})
    assert (refused.status, "on: Enter a date such as 2027-01-31." in refused.text) == (400, True)
    world.decide(approval, answer={"on": "next tuesday", "why": "So."}, expect=400)
    refused.press("Answer and approve", {"on": "2027-02-02"})
    assert world.read(approval)["answer"] == {"on": "2027-02-02", "why": "Two\nlines"}


def test_stopping_a_run_without_a_reason_keeps_that_button_in_view(world):
    refused = review(world, "ana", world.propose()).press("Deny and stop the run")

    assert '<details class="fold" open>\n      <summary>Stop the whole run' in refused.html


def test_approving_and_denying_the_same_action_together_records_nothing(world):
    first, second = world.propose(), world.propose()
    choices = {
        f"{first['id']}-decision": "approve",
        f"{second['id']}-decision": "deny",
        f"{second['id']}-reason": "Twice.",
    }

    refused = inbox(world, "ana").follow("Review all").press("Record", **choices)
    assert "Denying this also denies request 1" in refused.text
    assert [world.read(one)["status"] for one in (first, second)] == ["pending", "pending"]
