import re

import httpx
import pytest
from playwright.sync_api import expect

from secondkey.crashtest.rig.processes import eventually
from tests.approvals.pages.browsing import button, fact
from tests.support.browser import check_page, screenshots

pytestmark = pytest.mark.once

TITLE = "Change the delivery address of order W1042"


def story_of(server):
    log = server.processes["web"].log
    eventually(lambda: "bo@example.com: " in log(), 120, what="the demo's story")
    return dict(re.findall(r"(dana|ana|bo|shop|first try)(?:@example\.com)?: (http\S+)", log()))


def continue_as(page, links, name):
    page.goto(links[name.lower()])
    button(page, f"Continue as {name}").click()
    expect(page.locator(".account-name")).to_have_text(name)


def test_a_newcomer_is_refused_approves_as_a_colleague_and_sees_one_write(start_server, new_page):
    page = new_page(timezone_id="Asia/Tokyo")
    server = start_server(arguments=["--demo"], embedded=True, migrated=False)
    links = story_of(server)

    page.goto(links["dana"])
    check_page(page)
    screenshots(page, "demo-join")
    continue_as(page, links, "Dana")
    expect(page.get_by_role("heading", name=TITLE)).to_be_visible()
    expect(page.locator("main")).to_contain_text("JST")
    expect(page.get_by_text("You cannot decide this request: you asked for it.")).to_be_visible()
    assert "0 writes so far" in httpx.get(links["shop"], trust_env=False, timeout=60).text

    continue_as(page, links, "Ana")
    screenshots(page, "demo-review")
    button(page, "Approve change address").click()
    expect(fact(page, "done")).to_have_text("Done")

    button(page, "the resume").click()
    eventually(lambda: "claim refused (already_done)" in server.log())
    page.goto(links["first try"])
    expect(page.get_by_role("heading", name="Refund 690 on order W0977")).to_be_visible()
    expect(page.locator("main")).to_contain_text("That is more than the customer paid.")
    continue_as(page, links, "Bo")
    expect(page.get_by_role("heading", name="Refund 620 on order W0977")).to_be_visible()
    expect(page.locator("main")).to_contain_text("All 2 checks passed")
    expect(page.locator("main")).to_contain_text("This stage is for reviewers in support-leads.")
    screenshots(page, "demo-refund")
    continue_as(page, links, "Dana")
    page.goto(links["shop"])
    expect(page.get_by_role("heading", name="1 write so far")).to_be_visible()
    expect(page.get_by_text("3 Quay Street")).to_be_visible()
    check_page(page)
    assert not list(server.data_dir.glob("*.sqlite3")), "the demo's data belongs in a folder of its own"

    assert server.stop() == [0]
    server.start()
    continue_as(page, story_of(server), "Ana")
    page.get_by_role("navigation", name="Main").get_by_role("link", name="Inbox").click()
    expect(page.get_by_text("2 waiting for you")).to_be_visible()

    page.goto(links["bo"])
    expect(page.locator("h1"), "an earlier start's link is an ordinary invitation").to_have_text("Choose a password")
