"""Finding a run by its words."""

import json

import pytest
from django.db import connection

from oversight.compliance.erasure import erase_run
from oversight.compliance.retention import apply_retention, set_retention
from runs.models import Run, Unindexed, Words
from runs.services.indexing import index_due
from tests.runs.helpers import runs_of, send, start, tool_call
from tests.runs.test_import_shapes import asked
from tests.runs.test_traces import post, span
from tests.support.world import World


@pytest.fixture(params=["by the index", "down the list"], autouse=True)
def either_way(request, monkeypatch):
    if request.param == "down the list":
        monkeypatch.setattr("runs.selectors.search._COMMON", 1)


def says(words):
    return {"type": "message", "role": "user", "content": words}


def keys(world, text, who="omar"):
    return sorted(run["key"] for run in runs_of(world, f"q={text}", who=who))


def test_any_word_of_the_title_messages_arguments_or_results_finds_a_run(world):
    run = start(world, "ticket-4711", title="A broken lamp", correlation_id="m/88")
    send(world, run, says("Zoë wants #W7181492 back. 東京都に送って"))
    result = json.dumps({"cards": {"gift_card_77": 12.5}, "note": "first\nsecond café"})
    send(world, run, tool_call(arguments={"zip": 19122}, result=result))
    send(world, start(world, "other"), says("A lamp for W1"))
    words = ("BROKEN", "w7181492", "%23W7181492", "zoe", "京都", "19122", "gift_card_77", "second", "CAFÉ", "get_order")
    for text in (*words, "lamp+19122", "4711", "m/88", run["id"]):
        assert keys(world, text) == ["ticket-4711"], text
    assert keys(world, "lamp") == ["other", "ticket-4711"]
    for text in ("W718", "broken+W1", "都京", "content", "%22", "*", "lamp+OR+NEAR("):
        assert keys(world, text) == [], text
    assert [one["key"] for one in runs_of(world, "q=lamp&key=other")] == ["other"]


def test_a_request_is_found_by_its_present_arguments_and_its_result(world):
    request = world.propose(arguments={"order": "W55", "amount": 80}, summary="Dented", before={"state": "shipped"})
    assert keys(world, "W55+dented+shipped") == ["run-1"]
    world.edit(request, order="W66")
    assert (keys(world, "W55"), keys(world, "W66")) == ([], ["run-1"])
    note = world.propose("send_note", {"text": "Hello"}, run="run-2")
    world.claim(note)
    assert keys(world, "receipt99") == []
    world.report(note, result={"id": "receipt99"})
    assert keys(world, "receipt99") == ["run-2"]


def test_nobody_finds_a_run_by_what_they_may_not_see(world):
    world.add_agent("billing")
    world.propose(arguments={"order": "shown", "amount": 80})
    world.propose("send_note", {"text": "private"})
    send(world, start(world, "unrelated"), says("shown"))
    send(elsewhere := World(), start(elsewhere, "theirs"), says("shown"))
    assert [keys(world, "shown", who) for who in ("ida", "ana", "bo", "billing")] == [
        ["run-1", "unrelated"],
        ["run-1"],
        [],
        [],
    ]
    assert [keys(world, "private", who) for who in ("ida", "support", "ana")] == [["run-1"], ["run-1"], []]
    assert keys(world, "theirs") == []


def test_what_is_redacted_is_not_found(world):
    arguments = {"order": "W1", "amount": 80, "card": "hush4417"}
    request = world.approved(arguments=arguments)
    world.claim(request, arguments=arguments)
    world.report(request, result={"charged": "hush4417"})
    call = tool_call("refund", arguments=arguments, result={"password": "swordfish"})
    send(world, start(world, "reported"), says("Use hush4417"), call)
    assert (keys(world, "W1"), keys(world, "hush4417"), keys(world, "swordfish")) == (["reported", "run-1"], [], [])


@pytest.mark.parametrize("indexed", [True, False])
def test_an_erased_run_is_found_only_by_its_key(world, indexed):
    send(world, start(world, "run-1", title="Lamp"), says("Elm Row"))
    world.propose(arguments={"order": "W55", "amount": 80})
    if indexed:
        assert keys(world, "lamp+elm+W55") == ["run-1"]
    erase_run(world.system, "run-1")
    assert [keys(world, text) for text in ("lamp", "elm", "W55", "run-1")] == [[], [], [], ["run-1"]]
    assert not Words.objects.exists()


@pytest.mark.parametrize(("kind", "gone", "kept"), [("runs", "elm", "W55"), ("requests", "W55", "elm")])
def test_retention_takes_the_words_of_what_it_erases(world, clock, kind, gone, kept):
    send(world, start(world, "run-1"), says("Elm Row"))
    world.propose("get_order", {"order": "W55"})
    index_due()
    set_retention(world.system, **{kind: 1})
    clock(days=9)
    assert apply_retention(world.system)[kind] == 1
    assert (keys(world, gone), keys(world, kept)) == ([], ["run-1"])


def test_words_move_with_their_trace(world):
    post(world, asked(1, "Stays here", trace=2, **{"session.id": "first"}))
    post(world, asked(2, "Moves away", **{"session.id": "first"}))
    post(world, span(1, **{"secondkey.run": "second"}))
    assert (keys(world, "stays"), keys(world, "moves")) == (["first"], ["second"])


def test_a_search_says_so_while_earlier_runs_are_being_indexed(world, monkeypatch):
    for number in range(3):
        send(world, start(world, f"old-{number}"), says("Elm Row"))
    Words.objects.all().delete()
    Unindexed.objects.bulk_create(Unindexed(run=run) for run in Run.objects.all())
    monkeypatch.setattr("runs.services.indexing._RUNS_AT_ONCE", 1)
    monkeypatch.setattr("runs.services.indexing._ROUNDS_BEFORE_A_SEARCH", 1)
    assert "still being indexed" in world.send("GET", "/runs?q=elm")["Secondkey-Warning"]
    assert "still being indexed" in world.browser("omar").get("/runs?q=elm").text
    assert index_due()
    reply = world.send("GET", "/runs?q=elm")
    assert len(reply.json()["results"]) == 3 and "Secondkey-Warning" not in reply


def test_runs_and_compare_search_too(world):
    first, second, third = (start(world, title=title) for title in ("Lamp W1", "Desk W1", "Chair W2"))
    browser = world.browser("omar")
    assert [run.id for run in browser.get("/runs?q=w1").context["runs"]] == [second["id"], first["id"]]
    choices = browser.get(f"/runs/{first['id']}/compare?with=w1")
    assert f"?with={second['id']}" in choices.text and third["id"] not in choices.text
    assert "at most 32 words" in browser.get("/runs", {"q": " ".join(map(str, range(33)))}).text


def test_the_index_holds_no_word_as_text(world):
    send(world, start(world), says("Elmsworth"))
    with connection.cursor() as cursor:
        cursor.execute("SELECT digests FROM runs_words")
        assert (rows := cursor.fetchall()) and "elmsworth" not in str(rows).lower()


@pytest.mark.parametrize("order", ["", "newest"])
def test_a_search_for_common_words_that_stops_early_says_so_and_goes_on_to_every_match(world, monkeypatch, order):
    monkeypatch.setattr("runs.selectors.search._COMMON", 1)
    monkeypatch.setattr("runs.selectors.search.FIRST_STRETCH", 2)
    runs = [start(world, title=title) for title in ("lamp kettle", "lamp", "lamp kettle", "lamp kettle", "kettle")]
    send(world, runs[2], says("Working"))
    start(World(), "lamp kettle")
    wanted = sorted(runs[index]["id"] for index in (0, 2, 3))
    reply = world.send("GET", "/runs?q=lamp+kettle")
    assert "only at the first 2 runs" in reply["Secondkey-Warning"]
    first = reply.json()
    rest = world.get(f"/runs?{first['next'].partition('?')[2]}")
    assert (len(first["results"]), rest["next"]) == (1, None)
    assert sorted(run["id"] for run in first["results"] + rest["results"]) == wanted
    browser = world.browser("omar")
    first = browser.get("/runs", {"q": "lamp kettle", "order": order})
    rest = browser.get(f"/runs{first.context['next_url']}")
    assert "only at the first 2 runs" in first.text and "only at the first" not in rest.text
    assert sorted(run.id for page in (first, rest) for run in page.context["runs"]) == wanted
    Run.objects.filter(pk=runs[1]["id"]).update(key="kettle")
    assert "kettle" in keys(world, "kettle")
