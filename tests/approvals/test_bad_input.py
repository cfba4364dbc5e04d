"""Bad input gets a problem response, never a 500, and nothing is half stored."""

import json

import pytest
from django.test import Client

from approvals.models import Approval
from runs.models import Run


def body(arguments="{}", more=""):
    return f'{{"run": "r", "call_id": "c", "action": {{"tool": "t", "arguments": {arguments}}}{more}}}'.encode()


BAD = {
    "not JSON": (b"{run", "", "line 1"),
    "not UTF-8": (b'{"run": "\xff"}', "", "UTF-8"),
    "not an object": (b"[]", "", "object"),
    "empty": (b"", "/run", "required"),
    "duplicate key": (body('{"amount": 1, "amount": 900}'), "", "twice"),
    "NaN": (body('{"a": NaN}'), "", "finite"),
    "overflow": (body('{"a": 1e999}'), "", "finite"),
    "huge integer": (body('{"a": ' + "9" * 4301 + "}"), "", "4,300"),
    "deep": (body('{"a": ' + "[" * 63 + "]" * 63 + "}"), "", "64"),
    "very deep": (b"[" * 100_000, "", "64"),
    "NUL": (body('{"a": ["x\\u0000y"]}'), "/action/arguments/a/0", "NUL"),
    "surrogate": (body('{"a": "\\ud83d"}'), "/action/arguments/a", "surrogate"),
    "surrogate in a key": (body('{"\\udc00": 1}'), "/action/arguments/[U+DC00]", "surrogate"),
    "NUL in string arguments": (body(json.dumps('{"a": "\\u0000"}')), "/action/arguments", "NUL"),
    "duplicate in string arguments": (body(json.dumps('{"a": 1, "a": 2}')), "/action/arguments", "twice"),
    "arguments as a list": (body("[1]"), "/action/arguments", "object"),
    "time without offset": (body(more=', "deadline": "2030-01-01T00:00:00"'), "/deadline", "offset"),
    "impossible date": (body(more=', "deadline": "2030-02-31T00:00:00Z"'), "/deadline", "day"),
    "misspelt key": (body(more=', "requestedBy": "a@b.c"'), "/requestedBy", "Did you mean 'requested_by'"),
    "money": (
        body(more=', "estimated_cost": {"amount": "1,5", "currency": "EUR"}'),
        "/estimated_cost/amount",
        "decimal",
    ),
    "lease": (body(more=', "claim": {"claim_id": "x", "lease": "soon"}'), "/claim/lease", "duration"),
    "endless lease": (
        body(more=', "claim": {"claim_id": "x", "lease": ' + "9" * 400 + "}"),
        "/claim/lease",
        "100 years",
    ),
    "step alone": (body(more=', "step": 1'), "", "plan_id"),
}


@pytest.mark.parametrize(("sent", "pointer", "cause"), BAD.values(), ids=BAD)
def test_a_bad_proposal_names_its_cause(world, sent, pointer, cause):
    response = world.send("POST", "/approvals", sent)

    assert (response.status_code, response["Content-Type"]) == (400, "application/problem+json")
    error = response.json()["errors"][0]
    assert error["pointer"] == pointer
    assert cause in error["detail"]
    assert not Approval.objects.exists()
    assert not Run.objects.exists()


def test_outside_an_action_nul_and_surrogates_are_replaced_visibly(world):
    """Field report 19."""
    odd, marked = "a\x00b \ud83d \U0001f600", "a[U+0000]b [U+D83D] \U0001f600"
    approval = world.propose(summary=odd, before={odd: odd}, run=odd, call_id=odd)
    world.decide(approval, reason=odd)
    world.claim(approval, before={odd: odd})
    done = world.report(approval, result=[odd])

    assert (done["summary"], done["run"], done["before"]) == (marked, marked, {marked: marked})
    assert (done["decisions"][0]["reason"], done["effect"]["result"]) == (marked, [marked])


def test_input_over_the_limit_is_refused_and_never_shortened(world):
    """Field report 16."""
    long = "x" * 1_500_000 + "END"

    assert world.propose("note", {"text": long})["action"]["arguments"]["text"] == long
    world.propose("note", {"text": long * 2}, expect="too_large")


def test_every_failure_under_the_api_is_a_problem_response(world):
    answers = {
        "unauthenticated": Client().get("/api/v1/approvals"),
        "not_found": world.send("GET", "/nothing/here"),
        "method_not_allowed": world.send("DELETE", "/approvals"),
        "invalid": world.send("GET", "/approvals/apr_%00"),
        "forbidden": world.send("POST", "/approvals", body(), who="omar"),
    }

    assert {response.json()["code"]: response["Content-Type"] for response in answers.values()} == dict.fromkeys(
        answers, "application/problem+json"
    )


def test_a_trailing_slash_makes_no_difference(world):
    assert [world.send("POST", path, body()).status_code for path in ("/approvals/", "/approvals")] == [201, 200]
