"""What a click in Slack does."""

from types import SimpleNamespace

import pytest

from foundation.accounts.services import remove_person, update_workspace
from tests.approvals.pages import inside
from tests.approvals.pages import test_segregation as table
from tests.integrations.slack.conftest import Office
from tests.integrations.slack.standin import FINANCE, SUPPORT, buttons, words
from tests.support.shop import REVIEW
from tests.support.world import World

LINK_ONLY = ["Open in Secondkey"]


def user_writes(world, approval, text):
    event = {"id": text[:20], "type": "message", "role": "user", "content": text}
    world.post(f"/runs/{approval['run_id']}/events", {"events": [event]})


def as_the_table_wants(world):
    """The table arranges its cases on a served workspace. This gives an in-process one the same few methods."""

    def person(who):
        return SimpleNamespace(
            post=lambda path, json: SimpleNamespace(raise_for_status=lambda: world.post(path, json, who=who))
        )

    server = SimpleNamespace(
        apply=lambda setup: world.publish(setup["policy"]),
        call=lambda name, *arguments: getattr(inside, name.partition(":")[2])(*arguments),
    )
    return SimpleNamespace(
        propose=world.propose, decide=world.decide, person=person, server=server, setup={}, slug=world.workspace.slug
    )


@pytest.mark.parametrize(("arrange", "code", "phrase"), table.CASES)
def test_the_segregation_table_holds_in_slack(db, slack, arrange, code, phrase):
    people = {one["email"].partition("@")[0]: (one["roles"], one.get("groups", [])) for one in table.PEOPLE}
    world = World(people=people, policy=table.POLICY)
    world.add_agent("support", owner="olga")
    office = Office(world, slack)
    office.route("*", SUPPORT)
    approval, who = arrange(as_the_table_wants(world))
    others = {table.repeat_voter: "bo", table.requester_who_rerouted_it_to_themself: "omar", table.editor: "dana"}
    colleague = others.get(arrange, "ana")
    office.link(who, colleague)
    message = office.latest()

    said = office.click(who, message)
    refusal = world.audit(approval)[-1]
    assert (refusal.action, refusal.channel, refusal.facts["code"]) == ("approval.refused", "slack", code)
    stage = len([one for one in approval["stages"] if one["given"]])
    assert phrase in said
    assert said == world.decide(approval, by=who, stage=stage, expect=code)["detail"]
    assert world.read(approval)["decisions"] == approval["decisions"]

    if isinstance(answer := office.click(colleague, message), dict):
        assert office.submit(colleague, answer) is None
    assert world.read(approval)["decisions"][-1]["by"] == f"{colleague}@example.com"


def test_an_approval_is_audited_as_made_in_slack_and_a_late_click_is_told_who_came_first(office, world):
    office.link("dana")
    approval, message = world.propose(), office.latest()
    assert list(buttons(message)) == ["Approve", "Send back", "Deny", *LINK_ONLY]
    assert office.click("ana", message) == "Your approval is recorded. The request is approved."
    (decided,) = (one for one in world.audit(approval) if one.action == "approval.decided")
    assert (decided.channel, decided.actor_id) == ("slack", world.people["ana"].id)
    assert office.click("dana", message, "Deny") == "Nothing was recorded. This request was already approved by Ana."
    world.claim(approval)


@pytest.mark.parametrize(("label", "code"), [("Send back", "sent_back"), ("Deny", "reviewer")])
def test_a_no_takes_a_reason_in_a_dialog(office, world, label, code):
    approval = world.propose()
    dialog = office.click("ana", office.latest(), label)
    assert office.submit("ana", dialog, "  ").startswith("Say ")
    assert office.submit("ana", dialog, "Ask for 40.") is None
    after = world.read(approval)
    assert (after["status"], after["reason_code"], after["reason"]) == ("denied", code, "Ask for 40.")
    assert "By Ana.\nReason: Ask for 40." in words(office.latest())


def test_a_rule_that_wants_a_reason_gets_one_with_an_approval(office, world):
    world.publish({"default": REVIEW | {"require_reason": True}})
    approval = world.propose()
    assert office.submit("ana", office.click("ana", office.latest()), "Checked.") is None
    assert world.read(approval)["decisions"][0]["reason"] == "Checked."


def test_a_click_is_for_the_revision_and_the_messages_that_were_shown(office, world):
    approval, first = world.propose(), office.latest()
    dialog = office.click("ana", first, "Deny")
    user_writes(world, approval, "Wait, keep the order.")
    assert "The user has written again" in office.click("ana", first)
    assert "The user has written again" in office.submit("ana", dialog, "No.")
    second = office.latest()
    assert "after this was proposed: Wait, keep the order." in words(second)
    assert "confirm" in buttons(second)["Approve"]

    world.publish({"default": REVIEW | {"edits": "reviewed"}})
    world.edit(approval, by="dana", amount=5)
    assert "has changed since you saw it" in office.click("ana", second)
    third = office.latest()
    assert list(buttons(office.slack.posted(SUPPORT)[0])) == LINK_ONLY
    assert "amount: 5" in words(third)
    assert "is approved" in office.click("ana", third)


def test_a_click_for_one_stage_does_not_count_for_the_next(office, world):
    world.save_person("vic", groups=["support-leads", "finance"])
    office.link("vic")
    office.route("finance", FINANCE)
    approval, message = world.propose(arguments={"order": "W1", "amount": 900}), office.latest()
    assert office.slack.posted(FINANCE) == []
    assert office.click("ana", message) == "Your approval is recorded. The rest must come from others."
    assert "no longer at the stage that you saw" in office.click("vic", message)
    assert "2 approvals from finance (stage 2 of 2)" in words(office.latest(FINANCE))
    assert list(buttons(office.latest())) == LINK_ONLY
    assert len(world.read(approval)["decisions"]) == 1


def test_a_second_click_does_not_claim_an_approval_that_an_edit_has_voided(office, world):
    approval, message = world.propose(arguments={"order": "W1", "amount": 900}), office.latest()
    office.click("ana", message)
    world.edit(approval, by="bo", amount=800)
    assert office.click("ana", message).startswith("The request has changed since you saw it.")


def test_a_payload_sent_again_does_not_undo_a_withdrawal(office, world):
    approval = world.propose()
    payload = office.slack.click("ana", office.latest(), "Approve")
    office.send(payload)
    world.act(approval, "withdraw", who="ana")
    assert office.send(payload).status_code == 200
    assert world.read(approval)["status"] == "pending"
    assert "is approved" in office.click("ana", office.latest())


def test_only_a_fresh_signature_and_a_genuine_button_are_taken(office, world, slack):
    approval = world.propose()
    payload = slack.click("ana", office.latest(), "Approve")
    assert office.send(payload, secret="another").status_code == 401
    assert office.send(payload, age=301).status_code == 401
    assert office.send(payload | {"user": "ana"}).status_code == 400
    payload["actions"][0]["value"] = payload["actions"][0]["value"].replace("false", "true")
    office.send(payload)
    assert "no longer in use" in words(slack.private[-1])
    assert world.read(approval)["decisions"] == []


def test_a_name_proves_nothing_and_a_link_ends_with_the_person(office, world, slack):
    approval, message = world.propose(), office.latest()
    stranger = slack.click("eve", message, "Approve")
    stranger["user"] |= {"username": "ana", "email": "ana@example.com"}
    for payload in (stranger, slack.click("ana", message, "Approve") | {"api_app_id": "A0ANOTHER"}):
        office.send(payload)
        assert "Link your Slack account" in words(slack.private.pop())
    remove_person(world.system, world.people["ana"])
    world.save_person("ana", groups=["support-leads"])
    assert "Link your Slack account" in office.click("ana", message)
    assert world.read(approval)["decisions"] == []


def test_a_code_links_one_account_once_and_for_ten_minutes(clock, office, slack):
    def typed(who, text):
        return words(office.send(slack.command(who, text)).json())

    code = office.code_of("dana")
    assert "linked to someone else" in typed("ana", code)
    assert "dana@example.com" in typed("dana", code)
    assert "wrong, used or too old" in typed("eve", code)
    code = office.code_of("bo")
    clock(minutes=11)
    assert "wrong, used or too old" in typed("bo", code)


def test_another_workspace_takes_neither_the_code_nor_the_button(office, world, slack):
    other = Office(World(), slack)
    approval, message = world.propose(), office.latest()
    assert "wrong, used or too old" in words(other.send(slack.command("dana", office.code_of("dana"))).json())
    other.link("ana")
    assert "no longer in use" in other.click("ana", message)
    assert (world.read(approval)["decisions"], len(slack.messages)) == ([], 1)


def test_what_needs_the_page_has_no_buttons_and_old_ones_stop_working(office, world):
    approval, before = world.propose(), office.latest()
    world.propose(form={"type": "object", "properties": {"ok": {"type": "boolean"}}})
    assert list(buttons(office.latest())) == LINK_ONLY
    world.publish({"default": REVIEW | {"step_up": True}})
    world.propose()
    assert list(buttons(office.latest())) == LINK_ONLY

    update_workspace(world.system, require_second_factor=True)
    assert "needs a second factor" in office.click("ana", before)
    assert world.audit(approval)[-1].facts["code"] == "page_required"
    office.settle()
    assert list(buttons(office.slack.posted(SUPPORT)[0])) == LINK_ONLY
