"""Checks, live messages and second tries, in Chromium on a phone."""

import pytest
from playwright.sync_api import expect

from tests.approvals.pages.browsing import button, fact, open_as
from tests.approvals.pages.talking import called, said
from tests.support.browser import check_page, sign_in
from tests.support.servers import accepted
from tests.support.shop import Shop, shop_policy

pytestmark = pytest.mark.once

WAIT = "Wait, don't refund it!"
NOTE_WHEN_DISABLED = """button => {
    window.changes = [];
    const note = () => changes.push([button.disabled, performance.now()]);
    new MutationObserver(note).observe(button, {attributeFilter: ["disabled"]});
}"""


@pytest.fixture(scope="module")
def records():
    with Shop() as endpoint:
        yield endpoint


@pytest.fixture(scope="module")
def ws(server, records):
    return server.workspace(destinations=[{"name": "shop", "url": records.url}], policy=shop_policy())


@pytest.fixture
def phone(new_page):
    return new_page(viewport={"width": 390, "height": 844})


def tell(ws, run, *events):
    found = accepted(ws.agent().post("/runs", json={"key": run}))
    accepted(ws.agent().post(f"/runs/{found['id']}/events", json={"events": events}))


def test_a_failed_check_is_on_the_first_screen_and_a_send_back_brings_a_corrected_retry(ws, phone):
    lookup = called("get_order", {"order_id": "W2"}, '{"order_id": "W2", "items": [{"name": "Lamp"}]}')
    tell(ws, "retry", lookup, said("assistant", "Shall I refund the lamp?"), said("user", "Yes, please."))
    first = ws.propose("refund", {"order": "W2", "amount": 80}, run="retry")
    open_as(phone, ws, "ana", first["url"])
    expect(phone.locator("[data-check=failed]")).to_contain_text("Arrived")
    for evidence in (phone.locator("[data-check=failed]"), phone.locator(".pinned"), phone.locator(".exchange")):
        expect(evidence).to_be_in_viewport(ratio=1)
    check_page(phone)

    phone.get_by_label("Reason").fill("The lamp is in order W1.")
    button(phone, "Send back").click()
    expect(fact(phone, "decided")).to_have_text("Sent back")

    phone.goto(ws.propose("refund", {"order": "W1", "amount": 80}, run="retry", call_id="call-2")["url"])
    expect(phone.get_by_text("All 2 checks passed")).to_be_visible()
    expect(phone.locator(".retry")).to_contain_text("The lamp is in order W1.")
    expect(phone.locator(".retry .side")).to_have_text(["Sent back W2", "Now W1"])
    button(phone, "Approve refund").click()
    expect(fact(phone, "decided")).to_have_text("Approved")


def test_a_message_arrives_while_the_page_is_open(ws, phone, new_page):
    approval = ws.propose(run="late")
    still = open_as(new_page(java_script_enabled=False), ws, "dana", approval["url"])
    open_as(phone, ws, "ana", approval["url"])
    phone.get_by_label("Reason").fill("They changed their mind.")
    button(phone, "Approve refund").evaluate(NOTE_WHEN_DISABLED)  # a look from outside can miss the pause

    tell(ws, "late", said("user", WAIT))

    expect(phone.locator("#late")).to_contain_text(WAIT)
    expect(phone.locator("#live")).to_contain_text(WAIT)
    expect(phone.locator("#announcer")).to_have_text("The user has written 1 new message.")
    expect(button(phone, "Approve refund")).to_be_enabled()
    (disabled, since), (still_disabled, until) = phone.evaluate("changes")
    assert (disabled, still_disabled) == (True, False) and until - since > 500
    check_page(phone)

    button(still, "Approve refund").click()
    expect(still.get_by_role("alert")).to_contain_text("The user has written again")
    expect(still.locator("#late")).to_contain_text(WAIT)
    button(phone, "Deny").first.click()
    expect(fact(phone, "decided")).to_have_text("Denied")
    assert ws.approval(approval["id"])["reason"] == "They changed their mind."


def test_a_record_that_changed_before_the_claim_is_shown_as_it_was_and_is(ws, records, phone):
    records.records["/orders/W3"] = order = {"paid": 100, "customer": "Noa Berg", "parcels": []}
    approval = ws.propose("refund", {"order": "W3", "amount": 20})
    open_as(phone, ws, "ana", approval["url"])
    button(phone, "Approve refund").click()
    expect(fact(phone, "decided")).to_have_text("Approved")

    order["paid"] = 60
    path = f"/approvals/{approval['id']}"
    refused = ws.agent().post(f"{path}/claim", json={"claim_id": "one", "action": approval["action"]})
    assert refused.json()["code"] == "stale_state"
    accepted(ws.agent().post(f"{path}/reopen", json={}))

    phone.get_by_role("link", name="See how it stands").click()
    expect(phone.locator(".changed .side")).to_have_text(["Was 100", "Now 60"])
    expect(phone.locator(".changed")).to_be_in_viewport(ratio=1)
    expect(button(phone, "Approve refund")).to_be_visible()


def test_a_poll_does_not_leave_a_page_that_is_being_typed_on_when_the_sign_in_ends(ws, phone):
    open_as(phone, ws, "ana", ws.propose()["url"])
    phone.get_by_label("Reason").fill("Half a thought")
    phone.context.clear_cookies(name="sessionid")
    expect(phone.locator("#connection")).to_contain_text("Your sign-in has ended.")
    sign_in(phone, ws, "ana")
    expect(phone.locator("#connection")).to_be_empty()
    expect(phone.get_by_label("Reason")).to_have_value("Half a thought")
