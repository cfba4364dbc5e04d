"""Chromium: signing in, screenshots and the accessibility check."""

import os
import shutil
from functools import cache
from importlib.resources import files
from pathlib import Path

from tests.support.servers import address

WIDE = {"width": 1280, "height": 900}
PHONE = {"width": 360, "height": 740}
_WCAG_22_AA = ["wcag2a", "wcag2aa", "wcag21a", "wcag21aa", "wcag22aa"]
_ABOUT_COLOUR = ["color-contrast", "link-in-text-block"]
_ABOUT_SIZE = ["target-size", "scrollable-region-focusable"]
_QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]


def find_chromium():
    names = (os.environ.get("CHROMIUM", ""), "chromium", "chromium-browser", "google-chrome")
    return next(filter(None, map(shutil.which, names)), None)


def launch(playwright):
    return playwright.chromium.launch(executable_path=find_chromium(), args=_QUIET)


def open_page(browser, **options):
    """A page in a context of its own. `page.errors` gathers console errors and uncaught exceptions."""
    page = browser.new_context(**{"viewport": WIDE, **options}).new_page()
    page.set_default_timeout(60_000)
    page.errors, page.visited = [], set()
    page.on("request", lambda request: request.is_navigation_request() and page.visited.add(request.url))
    page.on("pageerror", lambda error: page.errors.append(str(error)))
    page.on("console", lambda message: _note_error(page, message))
    return page


def _note_error(page, message):
    # Chromium also logs the 4xx of a page that a test asked for, such as a refused form.
    own_status = "status of 4" in message.text and message.location.get("url") in page.visited
    if message.type == "error" and not own_status:
        page.errors.append(f"{message.text} ({message.location.get('url')})")


def sign_in(page, workspace, who):
    """Give the page that person's session, without the sign-in form."""
    cookie = workspace.server.call("tests.support.inside:session_cookie", workspace.slug, address(who))
    page.context.add_cookies([{**cookie, "url": workspace.url}])


def screenshots(page, name):
    """Wide and 360 px, light and dark, if SCREENSHOTS names a folder."""
    if not (folder := os.environ.get("SCREENSHOTS")):
        return
    before = page.viewport_size
    for size, viewport in (("wide", WIDE), ("phone", PHONE)):
        page.set_viewport_size(viewport)
        for scheme in ("dark", "light"):
            page.emulate_media(color_scheme=scheme)
            # Hiding the caret injects a style, which the content security policy would report.
            page.screenshot(path=Path(folder) / f"{name}-{size}-{scheme}.png", full_page=True, caret="initial")
    page.set_viewport_size(before)


@cache
def _axe_source():
    return files("axe_playwright_python").joinpath("axe.min.js").read_text(encoding="utf-8")


def _axe(page, only, where):
    run = "runOnly => axe.run({runOnly, resultTypes: ['violations'], preload: false}).then(result => result.violations)"
    return [
        f"{where}: {violation['id']} at {node['target']}: {node.get('failureSummary', violation['help'])}"
        for violation in page.evaluate(run, only)
        for node in violation["nodes"]
    ]


def accessibility_violations(page):
    """What axe-core finds against WCAG 2.2 AA, in light and dark."""
    page.wait_for_load_state()  # a click returns before the next page has its style sheets
    page.evaluate(f"() => {{ {_axe_source()} }}")
    page.emulate_media(color_scheme="dark")
    in_the_dark = _axe(page, _ABOUT_COLOUR, "dark")
    page.emulate_media(color_scheme="light")
    return in_the_dark + _axe(page, _WCAG_22_AA, "light")


def page_faults(page, *, touch_targets=False):
    """Violations, sideways scrolling on a phone, and the console's errors since the last look."""
    faults, before = accessibility_violations(page), page.viewport_size
    page.set_viewport_size(PHONE)
    faults += _axe(page, _ABOUT_SIZE, "phone") if touch_targets else []
    if (width := page.evaluate("document.documentElement.scrollWidth")) > PHONE["width"]:
        faults.append(f"{page.url} is {width} px wide on a {PHONE['width']} px screen")
    page.set_viewport_size(before)
    faults += page.errors
    page.errors.clear()
    return faults


def check_page(page):
    faults = page_faults(page)
    assert not faults, "\n".join(faults)
