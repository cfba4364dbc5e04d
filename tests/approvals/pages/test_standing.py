import csv
import io

import pytest
from django.urls import reverse

from oversight.compliance.exports import requests_csv
from oversight.compliance.schemas import Period
from tests.approvals.pages.reading import inbox, review, visit
from tests.approvals.test_standing import RULE, ask, grant, policy
from tests.support.world import PEOPLE, World


@pytest.fixture
def world(db):
    return World(policy=policy(), people=PEOPLE | {"dev": ([], [])})


def test_a_reviewer_lets_an_approval_stand_finds_it_and_revokes_it(world):
    page = review(world, "ana", ask(world))
    assert "Also approve actions like this for 1 hour" in page.text
    granted = page.press("Approve", standing="on")
    assert "It also stands for later actions" in granted.text and "Revoke standing approval" in granted.buttons
    later = ask(world)
    assert "Nobody was asked about this request" in review(world, "dana", later).text
    assert "standing approval" not in inbox(world, "bo").text

    listed = inbox(world, "dana").follow("1 standing approval")
    assert "1 later request, 1 not yet claimed" in listed.text
    for _ in range(2):
        assert "No standing approval is in force" in listed.press("Revoke").text
    returned = review(world, "ana", later)
    assert "covered it until it was revoked" in returned.text
    assert "You approved this request" in returned.press("Approve").text
    assert ask(world)["status"] == "pending"


def test_the_box_is_not_offered_in_vain_and_does_not_hinder_a_denial(world):
    world.publish(policy(stages=[{"group": "support-leads"}, {"group": "finance"}]))
    assert "only if every approver" in review(world, "ana", ask(world)).text
    assert "actions like this" not in review(world, "bo", world.decide(ask(world))).text
    stale, denied = (review(world, "ana", ask(world, amount=amount)) for amount in (2, 3))
    assert "You denied" in denied.press("Deny", {"Reason": "No."}, standing="on").text
    refused = stale.press("Approve", standing="on")
    assert (refused.refusal, "actions like this" in refused.text) == ("standing_off", False)


def test_a_later_requester_learns_nothing_of_the_first_request(world):
    grant(world)
    page = review(world, "dev", ask(world, requested_by="dev@example.com"))
    assert "given on an earlier request in its run" in page.text
    assert "Refund 1 on" not in page.text


def test_the_audit_tells_each_kind_of_answer_apart(world):
    sampled = {"name": "notes", "tools": ["send_note"], "then": "allow", "sample": "100%"}
    world.publish(policy() | {"rules": [sampled, {"tools": ["mine"], "then": "confirm"}, RULE]})
    first = grant(world)
    told = {
        "Granted until": first,
        "Nobody was asked about this one": world.claim(ask(world))["approval"],
        "Confirmed by dev@example.com": world.decide(world.propose("mine", requested_by="dev@example.com"), by="dev"),
        "Sent back by ana@example.com": world.decide(ask(world, order="W2"), "send_back", reason="Ask first."),
        "part of that rule's sample": world.propose("send_note"),
    }
    for words, request in told.items():
        story = visit(world.browser("ida"), reverse("audit-story", args=[request["id"]])).text
        assert (words in story, "disagree" in story) == (True, False), words
    rows = csv.DictReader(io.StringIO("".join(requests_csv(world.actor("ida"), Period()))))
    columns = ("approved_by", "confirmed_by", "sent_back_by", "denied_by", "sampled", "standing_of")
    assert [{name: row[name] for name in columns if row[name]} for row in rows] == [
        {"approved_by": "ana@example.com"},
        {"approved_by": "ana@example.com", "standing_of": first["id"]},
        {"confirmed_by": "dev@example.com"},
        {"sent_back_by": "ana@example.com"},
        {"sampled": "yes"},
    ]
