"""An agent cannot make its own run green after the fact."""

import pytest

from tests.oversight.monitoring.test_measures import scrape
from tests.oversight.monitoring.test_pages import text_of
from tests.runs.helpers import COMPLETED, checked, read, send, start, verdict

REFUND = {"deliverables": ["refund"]}


@pytest.mark.parametrize("reopened", [False, True])
def test_an_agent_cannot_add_to_its_contract_after_the_finish(world, reopened):
    run = start(world, "ticket", contract={"outcome": "Refunded"})
    send(world, run, COMPLETED)
    if reopened:
        world.post(f"/runs/{run['id']}/assign", {"worker": "again"})
    world.post("/runs", {"key": "ticket", "contract": {"outcome": "Refunded"}})
    world.post("/runs", {"key": "ticket", "contract": REFUND}, expect="contract_closed")
    world.post(f"/runs/{run['id']}/contract", REFUND, expect=403)
    send(world, run, checked(), COMPLETED)
    assert verdict(world, run) == "unverified_complete"


def test_an_operator_can_add_to_it_but_not_change_it(world):
    send(world, run := start(world), COMPLETED)
    path = f"/runs/{run['id']}/contract"
    for _ in range(2):
        assert world.post(path, REFUND, who="omar")["verdict"] == "false_success"
    world.post(path, {"deliverables": ["other"]}, who="omar", expect="contract_closed")


def test_a_self_checked_run_is_told_apart_wherever_it_is_shown_or_counted(world):
    world.add_agent("checker")
    own, outside = start(world, contract=REFUND), start(world, contract=REFUND | {"verifiers": ["checker"]})
    for run in (own, outside):
        send(world, run, checked(), COMPLETED)
    send(world, outside, checked(), who="checker")
    assert [read(world, run)["self_checked"] for run in (own, outside)] == [True, False]
    browser = world.browser("omar")
    assert "Complete, self-checked" in text_of(browser.get(f"/runs/{own['id']}"))
    assert "self-checked" not in text_of(browser.get(f"/runs/{outside['id']}"))
    listed = text_of(browser.get("/runs"))
    assert "Complete, self-checked" in listed and "(1 self-checked)" in listed
    assert "1 of 2 verified runs" in text_of(browser.get("/overview/measures"))
    assert (scrape(world)["verified_runs",], scrape(world)["self_checked_runs",]) == (2, 1)
