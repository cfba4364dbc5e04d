"""An auditor explains one refund from last quarter and verifies the evidence on another machine."""

from datetime import UTC, datetime, timedelta
from pathlib import Path
from zipfile import ZipFile

import pytest
import time_machine
from playwright.sync_api import expect

from tests.secondkey.backups.tools import another_machine, secondkey
from tests.support.browser import check_page, screenshots, sign_in
from tests.support.servers import Workspace

pytestmark = pytest.mark.once

DAYS_AGO = 100


def last_quarter():
    """Runs inside the server's deployment, with its clock set back."""
    from oversight.compliance.watching import check_and_sign
    from tests.oversight.compliance.scenes import hostile_request, paid_refund
    from tests.support.world import World

    noon = (datetime.now(UTC) - timedelta(days=DAYS_AGO)).replace(hour=12)  # one day's evidence must hold it all
    with time_machine.travel(noon):
        world = World("acme")
        paid_refund(world, summary="The kettle arrived broken.", estimated_cost={"amount": "620.00", "currency": "USD"})
        hostile_request(world)
        own = world.propose(arguments={"order": "W" * 150, "amount": 5}, run="own", requested_by="dana@example.com")
        world.decide(own, by="dana", expect="duty_conflict")
        world.act(own, "cancel", reason="Asked twice.")
        check_and_sign(world.workspace)
    return world.workspace.slug


@pytest.fixture(scope="module")
def workspace(server_factory, smtp):
    # Started only afterwards, or its sweep would expire each request as it is made.
    with server_factory(start=False, env={"EMAIL_URL": smtp.url}) as server:
        slug = server.call("tests.jobs.test_auditor:last_quarter")
        server.start()
        yield Workspace(server, {"workspace": slug})


def look(page, name):
    check_page(page)
    screenshots(page, name)


def download(page, name, folder):
    with page.expect_download() as started:
        page.get_by_text(name).click()
    started.value.save_as(path := folder / started.value.suggested_filename)
    return path


def test_an_auditor_explains_a_refund_and_verifies_it_elsewhere(workspace, page, tmp_path):
    day = (datetime.now(UTC) - timedelta(days=DAYS_AGO)).date()
    sign_in(page, workspace, "ida")
    page.goto(f"{workspace.url}/audit/chain/")
    look(page, "audit-chain")
    key = download(page, "Download the key", tmp_path)

    page.get_by_role("link", name="Entries").click()
    look(page, "audit-search")
    for label, value in (("Person or agent", "bo@example.com"), ("Tool", "refund"), ("Outcome", "approved")):
        page.get_by_label(label).fill(value)
    page.get_by_label("From").fill(str(day - timedelta(days=45)))
    page.get_by_label("To", exact=True).fill(str(day + timedelta(days=45)))
    page.get_by_role("button", name="Search").click()
    expect(page.get_by_role("link", name="Refund 600 on order W1")).to_be_visible()

    # More often, all that is known is the order's number.
    page.get_by_role("link", name="find it by its order").click()
    page.get_by_label("Order, customer").fill("w1")
    with page.expect_navigation():
        page.keyboard.press("Enter")
    expect(page.locator("tbody tr")).to_have_count(1)
    look(page, "audit-requests")
    page.get_by_role("link", name="Refund 600 on order W1").click()
    for answer in (
        "cy@example.com approved for finance",
        "large refunds",
        "Roles at that moment: reviewer",
        "Yes. A worker",
    ):
        expect(page.locator("main")).to_contain_text(answer)
    look(page, "audit-story")

    page.get_by_role("link", name="export that day's evidence").click()
    look(page, "audit-export")
    pack = download(page, "Download the evidence pack", tmp_path)
    expect(page.locator(".copyable pre")).to_have_text(f"secondkey audit verify {pack.name} --key {key.name}")
    printed = secondkey(another_machine(tmp_path / "no-data"), "audit", "verify", pack, "--key", key)
    assert "The chain is whole" in printed and "match their fingerprints and the chain: 4." in printed
    assert not (tmp_path / "no-data").exists()

    page.goto(f"{workspace.url}/audit/exceptions/?since={day - timedelta(days=1)}")
    expect(page.locator("#self-approvals")).to_contain_text("dana@example.com")
    look(page, "audit-exceptions")
    page.get_by_role("link", name="HYPERLINK").click()
    look(page, "audit-story-hostile")

    with ZipFile(pack) as archive:
        page.goto(Path(archive.extract("report.html", tmp_path)).as_uri())
    expect(page.locator("main")).to_contain_text("cy saw the photos")
    look(page, "audit-report")


def test_an_admin_holds_one_run_erases_another_and_sends_checkpoints_off(workspace, page, smtp):
    sign_in(page, workspace, "omar")
    page.goto(f"{workspace.url}/settings/keys/")
    page.get_by_label("Mail them to").fill("vault@example.com")
    page.get_by_role("button", name="Save and send one now").click()
    assert '"signatures"' in smtp.wait_for("vault@example.com", workspace.slug).text
    look(page, "settings-keys")

    page.goto(f"{workspace.url}/settings/retention/holds/new/")
    page.get_by_label("One run").check()
    page.get_by_label("Run or subject").fill("run-1")
    page.get_by_label("Reason").fill("Case 7")
    look(page, "settings-hold")
    page.get_by_role("button", name="Place the hold").click()
    look(page, "settings-retention")

    page.get_by_role("link", name="Erase content").click()
    page.get_by_label("Runs that mention a subject").check()
    page.get_by_label("Run or subject").fill("dana@example.com")
    page.get_by_role("button", name="Show what would be erased").click()
    look(page, "settings-erase")
    page.get_by_role("button", name="Erase for good").click()
    expect(page.locator("body")).to_contain_text(
        "Erased the content of 1 run and 1 request. Left because of a legal hold"
    )
