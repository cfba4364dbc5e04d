"""What a reviewer is told beside the buttons, and about the same action in another request."""

from foundation.deliveries.models import Runtime
from tests.approvals.pages.reading import review

REPEATED = "The same action is in another request."


def test_the_last_approver_of_an_unsafe_action_is_told_that_it_cannot_be_undone(world):
    large = world.propose(arguments={"order": "W1", "amount": 620})
    assert "Yours is the last" not in review(world, "ana", large).text
    world.decide(world.decide(large), by="bo")
    said = (
        "Refund 620 on order W1 You approve for finance, stage 2 of 2. "
        "Yours is the last approval that it needs. It cannot be undone. Approve refund"
    )
    assert said in review(world, "cy", large).text


def test_an_action_with_an_undo_is_not_called_irreversible(world):
    policy = {"tools": {"hold": {"effect": "compensable"}}}
    world.publish({**policy, "default": {"then": "review", "stages": [{"group": "support-leads"}]}})
    text = review(world, "ana", world.propose("hold")).text
    assert "Yours is the last" in text and "cannot be undone" not in text


def test_the_same_action_in_another_run_is_pointed_out(world):
    paid = world.approved(run="monday", requested_by="kim@example.com")
    world.claim(paid)
    world.report(paid)
    page = review(world, "ana", world.propose(run="tuesday", requested_by="kim@example.com"))
    assert REPEATED in page.text and "In monday, just now Done" in page.text
    assert REPEATED not in review(world, "ana", paid).text


def test_what_differs_or_came_to_nothing_is_no_repeat(world):
    world.decide(world.propose(run="denied"), "deny")
    world.propose(arguments={"order": "W1", "amount": 81}, run="other")
    refused = world.approved(run="refused")
    world.claim(refused)
    world.report(refused, "rejected")
    assert REPEATED not in review(world, "ana", world.propose(run="new")).text


def test_a_repeat_that_the_reviewer_may_not_see_is_not_named(world):
    world.propose(run="for-support")
    world.publish({"default": {"then": "review", "stages": [{"group": "finance"}]}})
    again = world.propose(arguments={"order": "W1", "amount": 80}, run="for-finance")
    assert "for-support" in review(world, "ida", again).text
    assert "for-support" not in review(world, "bo", again).text


def test_the_reviewer_is_told_when_the_engine_retries_by_itself(world):
    world.add_runtime()
    approval = world.propose()
    assert "twice more" not in review(world, "ana", approval).text
    Runtime.objects.update(kind="conductor")
    assert "Conductor may try a failed call twice more" in review(world, "ana", approval).text
