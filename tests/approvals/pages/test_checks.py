"""Checks, shown values and facts on the pages, and who may see them."""

from approvals.models import Approval
from approvals.notices.selectors import brief_of
from tests.approvals.pages.reading import inbox, review
from tests.approvals.pages.talking import report, said
from tests.support.shop import shop_policy

ON_ITS_WAY = {"order": "W2", "amount": 80}


def test_a_failed_check_comes_first_then_the_rest_and_the_checklist_is_by_the_buttons(world, shop):
    report(world, said("user", "Refund it, please."))
    text = review(world, "ana", world.propose(arguments=ON_ITS_WAY)).text
    in_order = [
        "Check failed: Arrived fetched One is on its way. 1 other check passed",
        "Paid fetched 900 Customer fetched Yusuf Brandt",
        "Refund it, please.",
        "What will happen",
        "For you to judge They asked for a refund.",
        "Check failed: Arrived Yours is the last",
    ]
    assert sorted(in_order, key=text.index) == in_order


def test_a_value_from_the_agents_account_is_never_marked_as_fetched(world, shop):
    show = {"Own": "before.paid", "Mixed": "facts.order.paid - before.paid", "Asked": "args.amount"}
    world.publish(shop_policy(show=show))
    text = review(world, "ana", world.propose(before={"paid": 70})).text
    assert "Own agent's word 70 Mixed agent's word 30 Asked 80" in text


def test_an_unknown_check_gives_its_cause(world, shop):
    shop.records["/parcels/P1"] = lambda: 500
    text = review(world, "ana", world.propose()).text
    unknown = text[text.index("Could not be checked: Arrived") : text.index("1 other check passed")]
    assert "500" in unknown and "(1 could not be had)" in text


def test_a_requester_sees_the_checks_and_nothing_that_was_fetched(world, shop):
    shop.records["/parcels/P1"] = lambda: 418
    approval = world.decide(world.propose(requested_by="dana@example.com"))
    shop.order["customer"] = "Wanda Frost"
    world.claim(approval, expect="stale_state")
    page = review(world, "dana", approval)
    assert "Could not be checked: Arrived" in page.text and "Wanda" in review(world, "ana", approval).text
    assert not [secret for secret in ("Zofia", "Wanda", " 418", "What Secondkey fetched") if secret in page.text]


def test_checks_that_have_since_got_worse_are_not_shown_as_passing_now(world, shop):
    approval = world.approved()
    shop.order["paid"] = 60
    world.claim(approval, expect="stale_state")
    text = review(world, "ana", approval).text
    assert "Check: Paid for Was passed Now failed" in text and "holds until" not in text
    assert "As it was when this was approved: All 2 checks passed" in text


def test_lists_and_notices_name_a_failed_check(world, shop):
    failing, _ = world.propose(arguments=ON_ITS_WAY), world.propose()
    listed = inbox(world, "ana")
    assert listed.text.count("Check failed: Arrived") == 1
    assert "One is on its way." in listed.follow("Review all").text
    brief = brief_of(Approval.objects.get(pk=failing["id"]), world.workspace, "request")
    assert brief.rows[0] == ("Failed checks", "Arrived") and "failed checks: Arrived" in brief.glance
