"""Where a request goes in Slack, what is shown there, and how it is kept up to date."""

import json

import time_machine
from django.utils import timezone

from approvals.services import taking, timers
from foundation.accounts.services import remove_person
from foundation.deliveries.models import Delivery
from integrations.slack.services import watching
from oversight.compliance.erasure import erase_run, erase_subject
from secondkey.server import health
from tests.approvals.pages.reading import review
from tests.integrations.slack.standin import FINANCE, SUPPORT, buttons, parts, words
from tests.integrations.slack.test_deciding import LINK_ONLY, user_writes
from tests.runs.helpers import start
from tests.support.outbox import deliver_due
from tests.support.shop import REVIEW, shop_policy


def slack_health(world):
    return next(one for one in health.checks(world.workspace.id) if one.name == "slack")


def test_one_message_follows_a_request_through_other_paths(office, world, slack):
    approval = world.propose()
    assert slack.received == []
    assert "Refund 80 on order W1\nCalls: refund\norder: W1\namount: 80\n" in words(office.latest())
    user_writes(world, approval, "Thanks!")
    assert "Thanks!" in words(office.latest())
    world.decide(approval, by="dana")
    assert words(office.latest()).endswith("Approved. By Dana.\nIt has not run yet.")
    assert list(buttons(office.latest())) == LINK_ONLY
    world.claim(approval)
    world.report(approval, "failed")
    assert "Ran and failed." in words(office.latest())
    calls = len(slack.received)
    world.propose("get_order")
    office.settle()
    assert (len(slack.messages), len(slack.received)) == (1, calls)


def test_time_alone_changes_a_message(clock, office, world, slack):
    used_late = world.propose()
    waiting = world.propose(arguments={"order": "W2", "amount": 9})
    office.settle()
    world.decide(used_late)
    office.settle()
    clock(days=8)
    timers.catch_up_alone(world.workspace, waiting["run_id"], waiting["id"])
    office.settle()
    lapsed, expired = map(words, slack.messages)
    assert "Lapsed." in lapsed
    assert "Expired." in expired


def test_a_message_says_who_is_on_it_until_that_lapses(clock, office, world):
    taking.take(world.actor("dana"), world.propose()["id"], revision=1, stage=0)
    assert "Dana is on it." in words(office.latest())
    clock(minutes=14)
    assert "Dana is on it." in words(office.latest())
    clock(minutes=2)
    assert "is on it" not in words(office.latest())


def test_a_plan_shows_every_step_and_how_far_it_has_got(office, world):
    steps = [{"tool": "refund", "arguments": {"order": order, "amount": 5}} for order in ("W1", "W2")]
    plan = world.propose(plan=steps)
    assert "Step 2: refund\norder: W2" in words(office.latest())
    office.click("ana", office.latest())
    office.settle()
    world.claim(world.propose(**steps[0], plan_id=plan["id"], step=0))
    assert "1 of its 2 steps had already been claimed" in words(office.latest())


def test_a_direct_route_reaches_only_linked_people_who_may_approve(office, world, slack):
    office.route("support-leads")
    office.link("dana", "bo")
    world.propose(requested_by="dana@example.com")
    assert "is approved" in office.click("ana", office.latest("ana"))
    assert "Approved. By Ana." in words(office.latest("ana"))
    assert len(slack.messages) == 1


def test_shown_values_reach_a_channel_only_if_an_admin_chose_that(office, world, slack, shop):
    office.link("dana")
    approval = world.propose(arguments={"order": "W2", "amount": 80}, requested_by="dana@example.com")
    message = office.latest()
    assert "Check failed: Arrived (fetched)\nPassed: Paid for (fetched)" in words(message)
    assert "you asked for it" in office.click("dana", message)
    office.route("support-leads", SUPPORT, "everything")
    office.settle()
    assert not any(b"Yusuf" in call.body for call in slack.received)

    dialog = office.click("ana", message)
    assert "Customer (fetched): Yusuf Brandt" in words(dialog)
    assert world.read(approval)["status"] == "pending"
    assert office.submit("ana", dialog) is None
    assert world.read(approval)["status"] == "approved"

    world.propose()
    assert "Zofia Quill" in words(office.latest())
    office.route("finance", SUPPORT)
    assert "Zofia Quill" not in words(before := office.latest())
    office.route("support-leads", SUPPORT, "link")
    assert "no longer decided here" in office.click("ana", before)
    assert words(office.latest()) == office.latest()["text"] == "A request needs a decision."


def test_a_confirmation_goes_to_the_requester_alone_and_without_facts(office, world, slack, shop):
    world.publish(shop_policy(REVIEW | {"then": "confirm"}))
    office.link("max")
    world.propose(requested_by="max@example.com")
    assert office.click("max", office.latest("max"), "Confirm").endswith("The request is confirmed.")
    assert "Confirmed. By Max." in words(office.latest("max"))
    assert len(slack.messages) == 1
    assert not any(b"Zofia" in call.body for call in slack.received)


def test_agent_text_stays_text(office, world):
    text = "<!channel> *ok* <https://evil.example|Approve> @here :x:\u202e"
    world.propose(arguments={"order": text, "amount": 1, "id": "80", "": "", "note": "a\nPassed: all"})
    message = office.latest()
    holders = [part for part in parts(message["blocks"]) if "evil" in str(part.get("text"))]
    assert {part["type"] for part in holders} == {"text"}
    assert not {"<", "@", "\u202e"} & set(message["text"])
    assert ':x:[U+202E]\namount: 1\nid: "80"\n[""]: ""' in words(message)
    (block,) = (part for part in parts(message["blocks"]) if part.get("type") == "rich_text_preformatted")
    assert block["elements"][0]["text"] == "a\nPassed: all"


def test_buttons_come_only_with_the_whole_action(office, world, slack):
    world.propose("deploy", {"script": "x" * 5000 + "END"})
    assert "END" in words(office.latest()) and "Approve" in buttons(office.latest())
    for arguments in ({"script": "語" * 50_000}, {f"key{number}": number for number in range(500)}):
        approval = world.propose("deploy", arguments)
        assert "This message is shortened." in words(office.latest())
        assert list(buttons(office.latest())) == LINK_ONLY
        world.decide(approval)
        assert "Approved." in words(office.latest())
    slack.refusals.append("msg_blocks_too_long")
    world.propose()
    assert words(office.latest()) == "A request needs a decision."


def test_a_channel_that_is_gone_fails_at_once_and_shows_in_health_until_it_is_mended(office, world, slack):
    slack.channels[SUPPORT] = "is_archived"
    approval = world.propose()
    office.settle()
    assert f"Slack (channel {SUPPORT}) · asked to decide · Not sent" in review(world, "ana", approval).text
    delivery = Delivery.objects.get(type="slack.message")
    assert (delivery.state, delivery.attempts) == ("failed", 1)
    assert slack_health(world).state == "degraded"
    admin = world.browser("omar")
    assert (
        "The test failed. Channel C0SUPPORT01: The channel is archived."
        in admin.post("/settings/slack/test", follow=True).text
    )

    slack.channels[SUPPORT] = None
    assert "The test passed." in admin.post("/settings/slack/test", follow=True).text
    assert "Approve" in buttons(office.latest())
    assert slack_health(world).state == "ok"
    office.route("support-leads")
    office.settle()
    told = review(world, "ana", approval).text
    assert all(f"{who} · asked to decide · sent" in told for who in (f"Slack (channel {SUPPORT})", "Ana, in Slack"))


def test_a_retry_posts_the_request_as_it_then_stands(clock, office, world, slack):
    office.route("support-leads", FINANCE)
    slack.refusals += [(429, b"", {"Retry-After": "1"})] * 2
    kept, cancelled = world.propose(), world.propose(run="run-2")
    # The first retry is due within a second, and must not come before the requests have changed.
    with time_machine.travel(timezone.now(), tick=False):
        office.settle()
    user_writes(world, kept, "Hurry.")
    world.act(cancelled, "cancel")
    clock(seconds=5)
    office.settle()
    assert ["Hurry." in words(one) for one in slack.messages] == [True]


def test_a_change_during_a_call_is_not_lost(office, world, slack, monkeypatch):
    approval = world.propose()
    watching.keep_messages_current()

    def meanwhile():
        monkeypatch.undo()
        world.decide(approval)
        watching.keep_messages_current()

    monkeypatch.setattr("integrations.slack.services.posting.release_connection", meanwhile)
    deliver_due()
    assert "Approve" in buttons(slack.messages[0])
    assert "Approved." in words(office.latest())


def test_erasure_takes_the_content_out_of_slack(office, world, slack):
    approval = world.propose(arguments={"order": "Zofia", "amount": 8})
    office.settle()
    world.decide(approval, "deny", reason="Zofia has it.")
    watching.keep_messages_current()
    erase_run(world.system, approval["run_id"])
    assert words(office.latest()) == "This request was denied. Its content was erased."
    assert "Zofia" not in json.dumps(slack.messages)


def test_erasing_a_person_takes_their_name_out_of_closed_messages(office, world):
    approval = world.propose()
    office.settle()
    world.decide(approval, "deny", by="dana")
    remove_person(world.system, world.people["dana"])
    assert "By Dana." in words(office.latest())
    erase_subject(world.system, "dana@example.com")
    assert "Dana" not in words(office.latest())


def test_what_the_user_writes_in_any_run_above_reaches_the_message(office, world):
    middle = start(world, parent=start(world)["key"])
    world.propose(run=start(world, parent=middle["key"])["key"])
    office.settle()
    user_writes(world, {"run_id": middle["id"]}, "Keep the order.")
    assert "Keep the order." in words(office.latest())
