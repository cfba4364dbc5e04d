import json
import re

from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils.html import strip_tags

from oversight.monitoring.selectors import conversation
from tests.runs.helpers import ahead, export, send, start, tool_call

STAGES = [{"group": "support-leads"}]


def said(role, content, **more):
    return {"type": "message", "role": role, "content": content, **more}


def page(world, run, who="omar", query=""):
    reply = world.browser(who).get(f"/runs/{run['id']}/conversation{query}")
    assert reply.status_code == 200
    return reply.text


def words(html):
    return " ".join(strip_tags(html.replace("</", " </")).split())


def test_messages_calls_and_decisions_are_read_in_full_and_in_order(world):
    run, story = start(world), "It arrived <b>broken</b>. " * 400
    order = json.dumps({"order": "W1", "items": [{"name": "Lamp"}]})
    send(world, run, said("user", story), tool_call(arguments={"order": "W1"}, result=order))
    request = world.decide(world.propose(run=run["key"]), reason="The photo shows it.")
    world.claim(request)
    world.report(request, result={"refund": "R-77"})
    send(world, run, said("assistant", [{"type": "text", "text": "Refunded."}], at=ahead(seconds=1)))

    html = page(world, run)
    assert html.count("&lt;b&gt;broken") == 400 and "&quot;items&quot;" not in html
    places = [
        words(html).index(phrase)
        for phrase in ("It arrived", "name Lamp", "approved for", "The photo shows it.", "refund R-77", "Refunded.")
    ]
    assert places == sorted(places)


def test_checks_stand_with_their_request(world):
    checks = [
        {"name": "It is small", "holds": "args.amount < 10", "else": "send_back", "say": "Refund less."},
        {"name": "It names an order", "holds": "args.order != ''"},
    ]
    world.publish({"tools": {"refund": {"checks": checks}}, "default": {"then": "allow"}})
    run = start(world)
    world.propose(run=run["key"])
    shown = words(page(world, run))
    assert "Sent back" in shown and "Failed It is small Passed It names an order" in shown and "Refund less." in shown


def test_a_reviewer_reads_only_the_requests_that_they_may_see(world):
    run = start(world)
    world.propose(run=run["key"], requested_by="bo@example.com")
    world.propose("delete_account", {"why": "private"}, run=run["key"])
    assert "private" in page(world, run) and "private" not in page(world, run, "bo")


def test_a_trace_reads_as_a_conversation_and_repeats_no_message(world):
    run = start(world, "conv-1")
    attributes = {
        "gen_ai.operation.name": "chat",
        "gen_ai.conversation.id": "conv-1",
        "gen_ai.input.messages": json.dumps([{"role": "user", "parts": [{"type": "text", "content": "Where is W9?"}]}]),
        "gen_ai.output.messages": json.dumps([{"role": "assistant", "parts": [{"type": "text", "content": "Sent."}]}]),
    }
    span = {"traceId": "a" * 32, "spanId": "b" * 16, "name": "chat", "startTimeUnixNano": "1700000000000000000"}
    span["attributes"] = [{"key": key, "value": {"stringValue": value}} for key, value in attributes.items()]
    export(world, json.dumps({"resourceSpans": [{"scopeSpans": [{"spans": [span]}]}]}), "application/json")
    assert re.search(r"User .*Where is W9\? Agent .*Sent\.", words(page(world, run)))
    send(world, run, said("assistant", "Sent."))
    assert words(page(world, run)).count("Sent.") == 1


def test_a_long_conversation_has_pages_and_a_huge_message_its_own(world, monkeypatch):
    monkeypatch.setattr(conversation, "PAGE", 2)
    run = start(world)
    send(world, run, said("user", "first"), said("user", "x" * 60_000), said("user", "third"))
    html = page(world, run)
    assert "first" in html and "third" not in html and "too long for this page" in html
    assert "third" in page(world, run, query=re.search(r'href="(\?after=[^"]+)"', html)[1])


def test_a_standing_approval_is_named_and_a_confirmation_is_never_called_an_approval(world):
    standing = {"by": "args.order", "for": "1h"}
    world.publish({"rules": [{"tools": ["refund"], "then": "review", "stages": STAGES, "standing": standing}]})
    world.decide(world.propose(), standing=True)
    covered = world.propose()
    assert "Ana gave a standing approval on an earlier request" in words(page(world, {"id": covered["run_id"]}))

    world.publish({"default": {"then": "confirm", "stages": STAGES}})
    confirmed = world.decide(world.propose(run="run-2", requested_by="bo@example.com"), by="bo")
    world.act(confirmed, "withdraw", who="bo")
    text = words(page(world, {"id": confirmed["run_id"]}))
    assert "Bo confirmed (this confirmation no longer counts)" in text
    assert "Bo withdrew their confirmation" in text


def test_more_reviewed_requests_take_no_more_queries(world):
    run, counts = start(world), []
    for _ in range(2):
        request = world.propose(run=run["key"])
        world.act(request, "comments", who="dana", text="Seen the photo.", expect=201)
        world.decide(world.edit(request, amount=70), by="dana")
        with CaptureQueriesContext(connection) as queries:
            html = page(world, run)
        counts.append(len([query for query in queries if "approvals_" in query["sql"]]))
    assert counts[0] == counts[1] and html.count("Seen the photo.") == 2
