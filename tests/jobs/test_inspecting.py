"""An operator brings runs in, finds one, reads and compares it, and reconciles a run whose worker was killed."""

import sys

import pytest

from secondkey.crashtest.rig.deployment import clean_environment
from secondkey.crashtest.rig.processes import Process, eventually
from tests.support.browser import PHONE, WIDE, check_page, sign_in
from tests.support.servers import accepted

AGENT = """
import time
from secondkey_client import Secondkey

keys = Secondkey(lease=1)

@keys.gate()
def refund(order, amount):
    print("inside the refund", flush=True)
    time.sleep(600)

with keys.run("ticket-9"):
    refund("W909", 620)
"""


@pytest.mark.once
def test_import_find_read_compare_and_reconcile(server, page, shared_data, tmp_path, request):
    workspace = server.workspace()
    agent = Process([sys.executable, "-c", AGENT], tmp_path / "agent.log", clean_environment() | workspace.agent_env())
    request.addfinalizer(agent.kill)
    agent.start()
    sign_in(page, workspace, "omar")
    page.goto(f"{workspace.url}/runs")
    page.get_by_role("link", name="Import runs").click()
    page.get_by_label("File", exact=True).set_input_files(shared_data / "trajectories-retail.jsonl")
    page.get_by_label("Agent").select_option("support")
    page.get_by_role("button", name="Import").click()
    page.get_by_text("Imported 20 runs").wait_for()
    check_page(page)

    page.set_viewport_size(PHONE)
    page.get_by_role("link", name="See this agent's runs").click()
    page.get_by_label("Words, or a key or id").fill("W7181492")
    with page.expect_navigation():
        page.get_by_role("button", name="Filter").click()
    found = page.locator(".run-name a")
    assert found.count() == 2 and all(" " in title for title in found.all_inner_texts())
    found.first.click()
    page.get_by_role("link", name="Conversation").click()
    page.wait_for_load_state()  # a click returns before a long page has arrived in full
    assert "W7181492" in page.locator(".talk").inner_text()
    check_page(page)

    page.set_viewport_size(WIDE)
    page.get_by_role("link", name="Compare with another run").click()
    page.get_by_label("Words from it").fill("W7181492")
    page.get_by_role("button", name="Find").click()
    page.get_by_role("heading", name="Runs that match").wait_for()
    page.locator(".run-name a").click()
    page.get_by_text("Their messages differ").wait_for()

    pending = eventually(lambda: accepted(workspace.agent().get("/approvals?status=pending"))["results"])[0]
    workspace.decide(pending)
    agent.wait_until(lambda: "inside the refund" in agent.log())
    agent.kill()
    eventually(lambda: page.goto(f"{workspace.url}/runs?q=W909&verdict=uncertain_effect") and found.count())
    found.click()
    page.get_by_role("link", name="Reconcile").click()
    page.get_by_label("No, it did not").check()
    page.get_by_label("What shows this?").fill("The payments console has no refund for W909.")
    page.get_by_role("button", name="Record the outcome").click()
    page.get_by_role("heading", name="Unreachable").wait_for()
    assert "Leave it alone" not in page.inner_text("main")
