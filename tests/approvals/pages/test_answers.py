"""Send back, Confirm and dropping a duplicate, on the Review page and in Review together."""

from tests.approvals.pages.reading import inbox, review
from tests.approvals.pages.test_together import choices, refunds, statuses
from tests.support.world import POLICY


def rule(then, when, **more):
    return POLICY | {"rules": [{"name": "small", "when": when, "then": then, **more}, *POLICY["rules"]]}


def test_a_request_is_sent_back_with_guidance_and_its_retry_shown_beside_it(world):
    first = world.propose()
    refused = review(world, "ana", first).press("Send back")
    assert "Say what the agent should put right." in refused.text
    done = refused.press("Send back", {"Reason": "Only the lamp was broken."})
    assert "You sent this request back." in done.text and "now denied" not in done.text
    assert world.read(first)["reason_code"] == "sent_back"

    text = review(world, "dana", world.propose(arguments={"order": "W1", "amount": 30})).text
    assert "Refund 80 on order W1 Only the lamp was broken. amount Sent back 80 Now 30" in text
    assert "After a send-back" in inbox(world, "dana").text
    assert "exactly the same again" in review(world, "dana", world.propose()).text


def test_a_retry_after_the_policys_send_back_is_shown_beside_it_once(world):
    world.publish(rule("send_back", "args.amount == 80", reason="Leave out the postage."))
    world.propose()
    text = review(world, "ana", world.propose(arguments={"order": "W1", "amount": 75})).text
    assert "by the policy: Refund 80 on order W1 Leave out the postage. amount Sent back 80 Now 75" in text
    assert "Sent back earlier" not in review(world, "ana", world.propose(arguments={"order": "W2", "amount": 5})).text


def test_send_back_is_not_offered_where_nothing_would_try_again(world):
    approval, _ = world.propose(can_send_back=False), world.propose("close", can_send_back=False)
    assert "Send back" not in review(world, "ana", approval).buttons
    assert "Send back" not in inbox(world, "ana").follow("Review all").text


def test_a_confirmation_is_never_called_an_approval(world):
    world.publish(rule("confirm", "args.amount < 100"))
    approval = world.propose(requested_by="bo@example.com")
    assert "to be confirmed by the requester" in inbox(world, "bo").text
    page = review(world, "bo", approval)
    assert "Waiting for you to confirm" in page.text and "Nobody else is asked." in page.text
    done = page.press("Confirm refund")
    assert "You confirmed this request." in done.text and "Confirmed by Bo" in done.text
    assert "approved" not in done.text.lower()
    assert "Your confirmation is withdrawn." in done.press("Withdraw confirmation").text


def test_together_each_kind_of_answer_is_counted_and_stages_are_shown(world):
    two, large = refunds(world, 2), world.propose(arguments={"order": "W9", "amount": 620})
    page = inbox(world, "ana").follow("Review all")
    assert "finance 0 of 2 approvals" in page.text
    done = page.press("Record", **choices([two[0], large]), **choices(two[1:], "send_back", "Ask them first."))
    assert "Recorded: 2 approved, 1 sent back, 0 denied. 1 of those you approved still needs others." in done.text


def test_together_a_duplicate_is_dropped_and_the_first_can_run(world):
    first, second = world.propose(), world.propose()
    page = inbox(world, "ana").follow("Review all")
    assert page.text.count("Drop as a duplicate") == 1
    done = page.press("Record", **choices([first]), **choices([second], "drop"))
    assert "Recorded: 1 approved, 0 denied, 1 dropped." in done.text
    assert statuses(world, [first, second]) == ["approved", "cancelled"]
    assert first["id"] in world.read(second)["reason"]
    world.claim(first)


def test_together_a_denial_that_ends_its_twins_counts_them(world):
    three = [world.propose() for _ in range(3)]
    done = inbox(world, "ana").follow("Review all").press("Record", **choices(three[:2], "deny", "No."))
    assert "Recorded: 0 approved, 3 denied. The denials include 1 that you left" in done.text
    assert "not recorded" not in done.text


def test_the_only_request_that_is_left_cannot_be_dropped(world):
    first, second = world.propose(), world.propose()
    page = review(world, "ana", second)
    world.act(first, "cancel")
    assert "no longer a duplicate" in page.press("Drop as a duplicate").text
    assert world.read(second)["status"] == "pending"


def test_a_request_is_no_duplicate_of_one_that_can_no_longer_run(world):
    world.decide(world.propose(), by="dana")
    page = review(world, "ana", world.propose())
    world.save_person("dana", groups=[])
    assert "no longer a duplicate" in page.press("Drop as a duplicate").text


def test_together_a_resent_form_does_not_claim_an_approval_that_an_edit_has_voided(world):
    large, _ = world.propose(arguments={"order": "W9", "amount": 620}), world.propose()
    page = inbox(world, "ana").follow("Review all")
    page.press("Record", **choices([large]))
    world.edit(large, by="bo", amount=600)
    assert "These decisions were not recorded." in page.press("Record", **choices([large])).text


def test_only_someone_who_may_deny_it_can_drop_it(world):
    _, second = world.propose(), world.propose()
    page = review(world, "ana", second)
    page.client.force_login(world.people["ida"].user)
    assert page.press("Drop as a duplicate").refusal == "not_a_reviewer"
    dropped = review(world, "ana", second).press("Drop as a duplicate").text
    assert "This duplicate is dropped." in dropped and "Ana closed it as cancelled" in dropped


def test_evidence_from_before_a_retry_is_not_given_as_the_outcomes(world):
    approval = world.approved()
    world.claim(approval)
    world.report(approval, "unknown")
    world.act(approval, "reconcile", who="omar", happened=False, evidence="Not in the ledger.")
    assert "Reconciled with Not in the ledger." in review(world, "ana", approval).text
    world.claim(approval, "claim-2")
    world.report(approval, claim_id="claim-2")
    assert "An earlier attempt was reconciled with Not in the ledger." in review(world, "ana", approval).text
