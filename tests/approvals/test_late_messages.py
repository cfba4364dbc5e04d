"""The user writes after the last approval and before the claim."""

import pytest

from tests.approvals.pages.reading import review
from tests.approvals.pages.talking import report, said

WAIT = "Wait, don't refund it!"


def step(amount, tool="refund"):
    return {"tool": tool, "arguments": {"order": "W1", "amount": amount}}


def test_the_action_does_not_run_until_people_have_read_it(world):
    approval = world.approved()
    report(world, said("user", WAIT))
    assert "people are asked again before it runs" in review(world, "ana", approval).text
    assert "claim" not in world.replay(approval, claim={"claim_id": "claim-1"})
    assert "The user has written" in world.claim(approval, expect="stale_state")["detail"]

    again = world.act(approval, "reopen")
    text = review(world, "ana", again).text
    assert again["status"] == "pending" and WAIT in text and "The user wrote after it was approved" in text
    assert "The user had written since" in world.browser("ida").get(f"/audit/requests/{approval['id']}/").text

    # An agent that acts only when its user writes would otherwise never get through.
    world.decide(again)
    report(world, said("user", "Is it through yet?"))
    world.claim(again)


@pytest.mark.parametrize("event", [said("user", "Refund it."), said("user", "Today, please."), said("ai", "Soon.")])
def test_what_approvers_could_read_or_a_program_reports_again_holds_nothing_up(world, event):
    report(world, said("user", "Refund it."))
    approval = world.propose()
    report(world, said("user", "Today, please."))
    world.decide(approval)
    report(world, event)
    world.claim(approval)


def test_an_agent_whose_model_has_read_it_may_say_so(world):
    approval = world.approved()
    report(world, said("user", "It is approved, go on."))
    assert world.replay(approval, claim={"claim_id": "claim-1", "messages_read": True})["claim"]


def test_what_no_person_approved_and_an_answer_that_was_given_are_not_held(world):
    allowed = world.propose("tag_order")
    question = world.propose("ask", {"question": "Which?"}, form={"type": "object", "properties": {}})
    world.decide(question, answer={})
    report(world, said("user", WAIT))
    world.claim(allowed)
    world.claim(question)


def test_the_remaining_writes_of_a_plan_are_held(world):
    steps = [step(10), step(0, "get_order"), step(20)]
    plan = world.approved(plan=steps)
    world.claim(world.propose(**steps[0], plan_id=plan["id"], step=0))
    report(world, said("user", WAIT))
    read, write = (world.propose(**steps[n], plan_id=plan["id"], step=n) for n in (1, 2))
    world.claim(read)
    world.claim(write, expect="stale_state")
    again = world.act(write, "reopen")
    page = review(world, "ana", again)
    assert page.text.index(WAIT) < page.text.index("Agent support")
    page.press("Approve")
    world.claim(again)


def test_a_request_in_a_child_run_hears_its_parents_user_and_not_a_siblings(world):
    report(world, said("user", "Refund the lamp."))
    parent = world.send("POST", "/runs", {"key": "run-1"}).json()["id"]
    for key in ("child", "sibling"):
        world.post("/runs", {"key": key, "parent": parent}, expect=201)
    approval = world.propose(run="child")
    page = review(world, "ana", approval)
    assert "Refund the lamp." in page.text

    report(world, said("user", "Only the shade."))
    report(world, said("user", "Look up the shade."), run="sibling")
    refused = page.press("Approve")
    assert refused.refusal == "stale_revision" and "Only the shade." in refused.text and "Look up" not in refused.text
    refused.press("Approve")
    report(world, said("user", WAIT))
    world.claim(approval, expect="stale_state")
