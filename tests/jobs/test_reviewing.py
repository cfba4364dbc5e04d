"""A reviewer goes from an escalation mail to a decision on a phone, then clears twenty requests by keyboard."""

from collections import Counter

import pytest
from playwright.sync_api import expect

from tests.approvals.pages.browsing import button, fact, open_as
from tests.support.browser import PHONE, check_page, screenshots, sign_in

pytestmark = pytest.mark.once

ESCALATING = {
    "tools": {"refund": {"title": "Refund {amount} on order {order}"}},
    "default": {"then": "review", "stages": [{"group": "support-leads", "escalate": [{"after": 1, "to": "managers"}]}]},
}


def tab_to(page, target):
    target.wait_for(state="attached")
    page.wait_for_load_state()  # a key press returns before the next page has its style sheets
    for _ in range(15):
        if target.evaluate("element => element === document.activeElement"):
            return
        page.keyboard.press("Tab")
    pytest.fail(f"Fifteen presses of Tab did not reach {target}.")


def test_from_an_escalation_mail_to_a_decision_on_a_phone(server, smtp, new_page):
    ws = server.workspace(policy=ESCALATING)
    states = {"before": {"refunded": "0.00"}, "after": {"refunded": "620.00"}}
    cost = {"amount": "620.00", "currency": "USD"}
    approval = ws.propose("refund", {"order": "W1", "amount": 620}, estimated_cost=cost, **states)
    mail = smtp.wait_for("max@example.com", approval["id"])
    assert mail.subject == "Escalated to you: Refund 620 on order W1"

    phone = new_page(viewport=PHONE, has_touch=True, is_mobile=True)
    sign_in(phone, ws, "max")
    phone.set_content(mail.html)
    check_page(phone)
    screenshots(phone, "mail-escalation")
    phone.get_by_role("link", name="Review the request").tap()

    expect(phone.get_by_role("heading", name="Refund 620 on order W1")).to_be_in_viewport()
    expect(phone.get_by_text("Escalated", exact=True)).to_be_in_viewport()
    expect(phone.get_by_text("620.00 USD").first).to_be_in_viewport()
    expect(phone.locator(".rows.data").first).to_be_in_viewport(ratio=1)
    expect(phone.get_by_text("Also open to managers")).to_be_visible()
    assert button(phone, "Approve refund").bounding_box()["height"] >= 44
    screenshots(phone, "review-escalated")
    button(phone, "Approve refund").evaluate("button => button.scrollIntoView({block: 'center'})")
    expect(phone.locator(".at-stake")).to_be_in_viewport(ratio=1)
    for words in ("Refund 620 on order W1", "620.00 USD", "It cannot be undone."):
        expect(phone.locator(".at-stake")).to_contain_text(words)
    button(phone, "Approve refund").tap()
    expect(fact(phone, "decided")).to_have_text("Approved")
    assert ws.approval(approval["id"])["decisions"][0]["by"] == "max@example.com"


def test_twenty_requests_are_cleared_by_keyboard(server, page):
    ws = server.workspace()
    twenty = [ws.propose("refund", {"order": f"W{number}", "amount": 10 + number}) for number in range(20)]
    keys = open_as(page, ws, "ana", f"{ws.url}/inbox/").keyboard

    keys.press("Tab")
    keys.press("Enter")
    expect(page.locator("[data-key]").first).to_be_focused()
    keys.press("j")
    expect(page.locator("[data-key]").nth(1)).to_be_focused()
    keys.press("k")
    for approval in twenty[:3]:
        keys.press("Enter")
        page.wait_for_url(approval["url"])
        for key in ("Tab", "Enter", "Tab", "Tab"):  # the skip link, the reason, Approve
            keys.press(key)
        expect(page.get_by_role("heading", level=1)).to_be_in_viewport()
        keys.press("Enter")
        expect(page.get_by_role("link", name="Next request")).to_be_focused()

    tab_to(page, page.locator(".breadcrumb").get_by_role("link", name="Inbox"))
    keys.press("Enter")
    tab_to(page, page.get_by_role("link", name="Review all 17 together"))
    keys.press("Enter")
    for leave in (page.get_by_label("Leave for later").nth(number) for number in range(17)):
        tab_to(page, leave)
        keys.press("ArrowRight")
    keys.press("ArrowRight")
    keys.press("Tab")
    keys.type("Already refunded.")
    screenshots(page, "together")
    tab_to(page, button(page, "Record my decisions"))
    keys.press("Enter")

    expect(page.get_by_text("Nothing is waiting for you")).to_be_visible()
    assert Counter(ws.approval(one["id"])["status"] for one in twenty) == {"approved": 19, "denied": 1}
