"""A parked reply is sent as it is when its wait ends, so whatever could age it must be announced or foreseen."""

from datetime import timedelta

import pytest
from django.utils import timezone

from approvals.models import Approval
from approvals.selectors import decisions_of
from approvals.services import lifecycle
from foundation.accounts.models import Token
from foundation.accounts.services import revoke_token
from foundation.core import wakeups

TWO_VOTES = {"default": {"then": "review", "stages": [{"group": "support-leads", "approvals": 2}], "deadline": "1h"}}


def parking(world, approval, query="wait=60"):
    return world.send("GET", f"/approvals/{approval['id']}?{query}").parking


def test_a_reply_is_not_trusted_across_a_deadline(world, clock):
    world.publish(TWO_VOTES)
    approval = world.propose()
    assert parking(world, approval, "wait=99") == (approval["id"], 60, pytest.approx(3600, abs=20))
    clock(seconds=3570)
    assert not parking(world, approval).stays_true
    assert parking(world, approval, "wait=10").stays_true


def test_a_reply_is_not_renewed_for_a_person_or_past_the_end_of_a_token(world):
    approval = world.propose()
    assert world.send("GET", f"/approvals/{approval['id']}?wait=30", who="ana").parking.true_for == 30
    Token.objects.update(expires_at=timezone.now() + timedelta(seconds=100))
    assert 80 < parking(world, approval).true_for <= 100


def test_a_revoked_token_is_announced(world, monkeypatch):
    heard = []
    world.token("support")
    monkeypatch.setattr(wakeups, "announce", heard.append)
    revoke_token(world.system, Token.objects.get(agent=world.agent))
    assert heard == [wakeups.TOKEN_REVOKED]


def test_a_wait_for_the_effect_always_looks_again(world):
    assert not parking(world, world.propose(), "wait=60&until=effect").stays_true


@pytest.mark.parametrize("change", [lambda world, one: world.decide(one), lambda world, one: world.edit(one, amount=1)])
def test_a_change_that_leaves_the_request_pending_is_announced(world, monkeypatch, change):
    world.publish(TWO_VOTES)
    heard = []
    monkeypatch.setattr(lifecycle, "announce", heard.append)
    approval = world.propose()
    assert heard == []
    assert change(world, approval)["status"] == "pending"
    assert heard == [approval["id"]]


def test_refreshing_a_request_forgets_its_decisions(world):
    world.publish(TWO_VOTES)
    shown = world.decide(world.propose(requested_by="max@example.com"))
    approval = Approval.objects.get(pk=shown["id"])
    assert len(decisions_of(approval)) == 1
    world.decide(shown, by="dana")
    approval.refresh_from_db()
    assert len(decisions_of(approval)) == 2
