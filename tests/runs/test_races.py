"""Several senders and the sweep at once."""

import json
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from threading import Barrier

import pytest
from django.db import connection

from runs.models import Tally
from runs.rules import otlp
from runs.services.assessment import assess_due
from runs.services.traces import store_spans
from tests.runs.helpers import model_call, runs_of, send, start
from tests.support.world import World

pytestmark = [pytest.mark.postgres, pytest.mark.django_db(transaction=True)]


@pytest.fixture
def world():
    world = World()
    world.token("support")
    return world


def at_once(*calls):
    barrier = Barrier(len(calls))

    def call(function):
        barrier.wait(60)
        try:
            return function()
        finally:
            connection.close()

    with ThreadPoolExecutor(len(calls)) as pool:
        return list(pool.map(call, calls))


@pytest.mark.parametrize("one_trigger", [False, True])
def test_one_run_is_created(world, one_trigger):
    bodies = [
        {"key": f"k{n}", "trigger": {"kind": "sqs", "id": "m"}} if one_trigger else {"key": "k"} for n in range(8)
    ]
    replies = at_once(*(partial(world.send, "POST", "/runs", body) for body in bodies))
    assert sorted(reply.status_code for reply in replies) == [200] * 7 + [201]
    assert len({json.loads(reply.content)["id"] for reply in replies}) == 1


def test_each_worker_is_told_an_epoch_of_its_own(world):
    path = f"/runs/{start(world)['id']}/assign"
    replies = at_once(*(partial(world.post, path, {"worker": f"w{n}"}) for n in range(8)))
    assert sorted(reply["epoch"] for reply in replies) == list(range(2, 10))


def test_every_event_counts_once_in_the_run_and_in_the_tallies(world):
    runs = [start(world, "parent"), start(world, parent="parent"), start(world)]
    senders = [partial(send, world, run, model_call(id="shared"), model_call()) for run in runs * 3]
    at_once(*senders, assess_due, assess_due)
    assert [run["totals"]["model_calls"] for run in runs_of(world)] == [4, 4, 4]
    assert Tally.objects.get(workspace=world.workspace, period="all").figures["model_calls"] == 12


def test_the_spans_of_one_trace_arrive_together(world, shared_data):
    spans, actor = otlp.from_protobuf((shared_data / "otlp/google_adk_schema1.pb").read_bytes()), world.actor("support")
    at_once(*(partial(store_spans, actor, [span]) for span in spans), assess_due)
    assert [(run["key"], run["totals"]["input_tokens"]) for run in runs_of(world)] == [("conv-1", 4200)]
