from datetime import datetime, timedelta

import pytest
import time_machine
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.urls import reverse
from django.utils import timezone

from approvals.notices.models import Notice
from approvals.notices.services import planning, send_notices
from approvals.tasks import flag_short_handed_in
from foundation.accounts.services import add_absence, remove_person
from tests.approvals.pages.reading import inbox, review, visit
from tests.support.world import POLICY, World

LARGE = {"order": "W1", "amount": 620}


def told(mails):
    return [(mail.to, mail.subject.rsplit(": Refund", 1)[0]) for mail in mails]


def choose(world, who, **fields):
    page = visit(world.browser(who), reverse("settings-notices"))
    saved = page.press("Save notices", **fields)
    assert "Your notices are saved." in saved.text


def test_those_who_can_decide_are_told_once_however_often_it_is_replayed(world, sweep):
    approval = world.propose(requested_by="dana@example.com")
    assert told(sweep()) == [("ana", "A request needs you")]
    world.replay(approval)
    assert sweep() == []


def test_what_the_policy_settles_tells_nobody(world, sweep):
    world.propose("get_order", requested_by="dana@example.com")
    world.propose("wire_money", requested_by="dana@example.com")
    assert sweep() == []


def test_each_stage_is_told_in_turn_and_then_the_requester(world, sweep):
    approval = world.propose("refund", LARGE, requested_by="dana@example.com")
    sweep()
    world.decide(approval)
    assert told(sweep()) == [("bo", "A request needs you"), ("cy", "A request needs you")]
    world.decide(approval, by="bo")
    assert sweep() == []
    world.decide(approval, by="cy")
    (outcome,) = sweep()
    assert told([outcome]) == [("dana", "Your request was approved")]
    assert "Decided by: Ana, Bo, Cy" in outcome.text


def test_a_requester_who_is_not_a_member_is_not_mailed(world, sweep):
    world.decide(world.propose(requested_by="customer@example.org"), "deny")
    assert sweep() == []


def test_an_ignored_request_escalates_reminds_and_expires(world, sweep, clock):
    approval = world.propose("refund", LARGE, requested_by="dana@example.com")
    sweep()
    clock(hours=1, seconds=1)
    assert told(sweep()) == [("max", "Escalated to you")]
    assert "Approve refund" in review(world, "max", approval).buttons
    clock(hours=1)
    assert told(sweep()) == [(name, "Reminder: a request still needs you") for name in ("ana", "max")]
    clock(hours=1)
    assert sweep() == []
    clock(hours=1)
    assert told(sweep()) == [("dana", "Your request expired")]


def test_a_rule_can_say_when_to_remind(db, sweep, clock):
    world = World(policy=POLICY | {"default": POLICY["default"] | {"remind_after": "20m"}})
    world.propose(requested_by="dana@example.com")
    sweep()
    clock(minutes=19)
    assert sweep() == []
    clock(minutes=2)
    assert told(sweep()) == [("ana", "Reminder: a request still needs you")]


def test_a_stand_in_is_told_when_the_absence_begins(world, sweep, clock):
    now = timezone.now()
    add_absence(
        world.system, world.people["ana"], world.people["max"], now + timedelta(hours=1), now + timedelta(days=9)
    )
    world.propose(requested_by="dana@example.com")
    assert [mail.to for mail in sweep()] == ["ana"]
    clock(hours=1, seconds=1)
    assert [mail.to for mail in sweep()] == ["max"]
    world.propose("refund", LARGE, requested_by="dana@example.com")
    clock(minutes=1)
    assert [mail.to for mail in sweep()] == ["max"]


def test_admins_hear_at_once_when_too_few_can_approve(world, sweep):
    world.propose("refund", LARGE, requested_by="bo@example.com")
    (mail,) = [mail for mail in sweep() if mail.to == "omar"]
    assert told([mail]) == [("omar", "Too few people can approve a request")]
    assert "Needs: 2 approvals from finance" in mail.text
    assert "Add a reviewer, or reroute it. Refund 620 on order W1" in inbox(world, "omar").text


def test_a_burst_is_its_first_mail_and_then_one_more(world, sweep, clock):
    def propose(order):
        return world.propose("refund", {"order": order, "amount": 1}, requested_by="dana@example.com")

    propose("W0")
    assert len(sweep()) == 1
    later = []
    for number in range(1, 5):
        clock(seconds=10)
        later.append(propose(f"W{number}"))
        assert sweep() == []
    world.act(later[0], "cancel")
    assert [mail.to for mail in sweep()] == ["dana"]
    clock(seconds=31)
    (merged,) = sweep()
    assert merged.subject == "3 requests need you"
    assert [one["url"] in merged.text for one in later] == [False, True, True, True]


def test_someone_removed_while_a_burst_is_held_gets_nothing(world, sweep, clock):
    world.propose()
    sweep()
    world.propose("refund", LARGE)
    sweep()
    remove_person(world.system, world.people["ana"])
    clock(seconds=31)
    assert [mail.to for mail in sweep()] == ["dana"]


def test_preferences_silence_everything_but_an_escalation(world, sweep, clock):
    for who in ("ana", "dana", "max"):
        choose(world, who, requests=[], reminders=[], outcomes=[])
    world.propose("refund", LARGE, requested_by="dana@example.com")
    mails = sweep()
    for _ in range(4):
        clock(hours=1, seconds=1)
        mails += sweep()
    assert told(mails) == [("max", "Escalated to you")]


def test_a_digest_comes_once_a_day_and_only_when_something_waits(world, sweep, clock):
    choose(world, "ana", requests=[], reminders=[], digest="daily", digest_hour=(timezone.now().hour + 2) % 24)
    for order in ("W1", "W2"):
        world.propose("refund", {"order": order, "amount": 1})

    def subjects():
        return [mail.subject for mail in sweep() if mail.to == "ana"]

    assert subjects() == []
    clock(hours=2)
    assert subjects() == ["Digest: 2 requests wait for you"]
    assert subjects() == []
    clock(hours=24)
    assert subjects() == []


def test_the_request_shows_who_was_told(world, sweep):
    approval = world.propose(requested_by="dana@example.com")
    sweep()
    assert "Who was told Ana · asked to decide · queued" in review(world, "ana", approval).text


@pytest.mark.parametrize(
    ("rule", "first_stage_takes", "reminded_at"),
    [
        pytest.param({}, 0, "2027-01-11T11:00Z", id="halfway"),
        pytest.param({"remind_after": "3h"}, 0, "2027-01-11T10:00Z", id="as the rule says"),
        pytest.param({}, 70, "2027-01-11T14:00Z", id="halfway through what a later stage has left"),
    ],
)
def test_a_reminder_counts_working_hours_over_a_weekend(db, sweep, rule, first_stage_takes, reminded_at):
    stages = [{"group": "support-leads"}, {"group": "managers"}]
    default = {"then": "review", "stages": stages, "deadline": "8h", "working_hours": True, **rule}
    with time_machine.travel(datetime.fromisoformat("2027-01-08T15:00Z"), tick=False) as traveller:  # a Friday
        world = World(policy={"default": default})
        approval = world.propose(requested_by="dana@example.com")
        assert approval["deadline"] == "2027-01-11T15:00:00.000Z"
        traveller.shift(timedelta(hours=first_stage_takes))
        world.decide(approval)
        sweep()

        traveller.move_to(datetime.fromisoformat(reminded_at) - timedelta(minutes=1))
        assert sweep() == []
        traveller.shift(timedelta(minutes=2))
        assert [(mail.to, mail.subject[:8]) for mail in sweep()] == [("max", "Reminder")]


def test_a_stand_in_is_told_of_waiting_requests_when_the_absence_is_entered_on_the_day(world, sweep):
    world.propose()
    sweep()
    now = timezone.now()
    add_absence(world.system, world.people["ana"], world.people["max"], now, now + timedelta(days=1))
    flag_short_handed_in(world.workspace.id)

    mails = sweep()
    assert told(mails) == [("max", "A request needs you")]
    assert "You stand in for: Ana" in mails[0].text


def test_a_merged_mail_keeps_each_reason_and_opens_the_right_tab_of_the_right_workspace(world, sweep):
    for order in ("W1", "W2"):
        denied = world.propose("refund", {"order": order, "amount": 1}, requested_by="dana@example.com")
        world.decide(denied, "deny", reason=f"{order} was paid.")
    (mail,) = sweep()
    assert ("W1 was paid." in mail.text, "W2 was paid." in mail.html) == (True, True)

    browser = world.browser("dana")
    visit(browser, reverse("review", args=[World().propose()["id"]]))
    opened = visit(browser, mail.text.partition("Open your Inbox: ")[2].split()[0])
    assert (opened.path, "Refund 1 on order W2" in opened.text) == ("/inbox/?tab=asked", True)


def test_a_withdrawal_asks_colleagues_again_and_corrects_what_the_requester_was_told(world, sweep, clock):
    approval = world.approved(requested_by="bo@example.com")
    assert told(sweep()) == [("bo", "Your request was approved")]
    clock(minutes=1)
    world.act(approval, "withdraw", who="ana")

    mails = sweep()
    assert told(mails) == [("bo", "Your request is pending again"), ("dana", "A request needs you")]
    assert all("Approval withdrawn by: Ana" in mail.text for mail in mails)
    world.decide(approval, by="dana")
    assert told(sweep()) == [("bo", "Your request was approved")]


def test_a_large_workspace_is_planned_in_short_transactions_and_everyone_is_told(world, monkeypatch):
    monkeypatch.setattr(planning, "_NOTICES_AT_ONCE", 2 * len(world.people))
    monkeypatch.setattr(planning, "_NOTICES_A_WRITE", 3)
    requests = [world.propose(run=f"run-{number}")["id"] for number in range(5)]
    with CaptureQueriesContext(connection) as queries:
        planning.plan_notices()
    assert sum(one["sql"].startswith("INSERT") for one in queries) == 5
    wanted = {(request, world.people[name].id) for request in requests for name in ("ana", "dana")}
    assert set(Notice.objects.values_list("approval_id", "recipient")) == wanted


def test_a_request_that_changes_while_its_notices_are_planned_is_planned_again(world, monkeypatch):
    request = world.propose(requested_by=world.people["bo"].email)
    with monkeypatch.context() as patch:
        known = planning._known
        patch.setattr(planning, "_known", lambda approvals: world.decide(request) and known(approvals))
        planning.plan_notices()
    planning.plan_notices()
    send_notices()
    assert list(Notice.objects.values_list("recipient", "kind")) == [(world.people["bo"].id, "outcome")]
