"""Overview's days and money, its alerts, and the lists behind its figures."""

import html
import re
from datetime import UTC, datetime, timedelta

import pytest

from foundation.accounts.services import update_workspace
from oversight.monitoring.services.alerts import add_alert, watch_alerts
from runs.services.assessment import assess_due
from runs.tasks import recount_days
from tests.oversight.monitoring.test_measures import MAIL, finish
from tests.oversight.monitoring.test_pages import run_ids, text_of
from tests.runs.helpers import ahead, mails, model_call, send, start

LATE = (datetime.now(UTC) - timedelta(days=5)).replace(hour=22, minute=0)


def cost_on(world, moment):
    day = moment.date().isoformat()
    page = text_of(world.browser("omar").get("/overview/cost", {"first": day, "last": day}))
    return re.findall(r"Model cost (\$[\d.]+)", page)


def test_days_are_the_workspaces_own_and_follow_a_change_of_zone(world):
    next_day = LATE + timedelta(days=1)
    send(world, start(world), model_call(cost="7", at=LATE.isoformat()))
    assert (cost_on(world, LATE), cost_on(world, next_day)) == (["$7.00"], [])

    update_workspace(world.actor("omar"), time_zone="Asia/Tokyo")
    assert "being counted again" in text_of(world.browser("omar").get("/overview/measures"))
    recount_days()
    send(world, start(world), model_call(cost="2", at=LATE.isoformat()))
    assert (cost_on(world, LATE), cost_on(world, next_day)) == ([], ["$9.00"])
    page = text_of(world.browser("omar").get("/overview/measures"))
    assert "Asia/Tokyo" in page and "being counted again" not in page


@pytest.mark.parametrize(
    ("cost", "shown"), [("0.033836", "$0.03"), ("0.000314", "$0.00031"), ("1234.5", "$1,234.50"), ("0", "$0.00")]
)
def test_money_reads_as_money_with_the_exact_figure_a_step_away(world, cost, shown):
    run = start(world)
    send(world, run, model_call(cost=cost))
    for path in (f"/runs/{run['id']}", "/overview/cost"):
        page = text_of(world.browser("omar").get(path))
        assert f"Model cost {shown} " in page
        assert re.search(r"Exact cost ([\d,.]+) USD", page)[1].replace(",", "").startswith(cost)


def test_the_dearest_runs_are_the_dearest_of_the_period_each_with_its_figure(world):
    cheap, dear, spread = start(world), start(world), start(world)
    send(world, cheap, model_call(cost="1"))
    send(world, dear, model_call(cost="5", at=ahead(days=-3)), model_call(cost="50", at=ahead(days=-90)))
    send(world, spread, model_call(cost="3"), model_call(cost="3", at=ahead(days=-2)))
    assess_due()
    page = world.browser("omar").get("/overview/measures/cost_per_accepted_outcome")
    assert run_ids(page) == [run["id"] for run in (spread, dear, cheap)]
    assert re.findall(r'data-label="In this period">([^<]+)', page.text) == ["$6.00", "$5.00", "$1.00"]


def test_a_quiet_alert_does_not_hide_a_firing_one(world):
    for threshold in ("0.6", "0.1"):
        add_alert(world.actor("omar"), "verified_outcomes", threshold, 7)
    for passed in (True, False):
        finish(world, passed)
    watch_alerts()
    page = text_of(world.browser("omar").get("/overview/measures"))
    assert "Alert Now below 60% over 7 days" in page and "an alert when below 10% over 7 days" in page


def test_an_alert_links_to_its_own_period_and_only_for_those_who_may_open_it(midday, world):
    add_alert(world.actor("omar"), "verified_outcomes", "0.5", 7)
    add_alert(world.actor("omar"), "verified_outcomes", "0.6", 7, "managers")
    finish(world, False)
    watch_alerts()
    period = f"first={ahead(days=-6)[:10]}&last={ahead()[:10]}"
    sent = {mail.recipient: mail.payload for mail in mails(world, MAIL)}
    assert period in sent["omar@example.com"] and "/overview" not in sent["max@example.com"]
    assert period in html.unescape(world.browser("omar").get("/attention").text)


def test_an_alert_on_a_request_that_still_waits_leads_to_that_figure(world, clock):
    add_alert(world.actor("omar"), "approval_age", 3600, 1)
    world.propose()
    clock(hours=3)
    watch_alerts()
    said = "The oldest pending request has waited 3 h."
    assert said in mails(world, MAIL)[0].payload
    for path in ("/overview/measures", "/overview/measures/approval_age"):
        assert said in text_of(world.browser("omar").get(path))


def test_the_cost_of_an_outcome_says_what_it_leaves_out(world):
    finish(world, True, model_call(cost="2"), model_call(model="house-7b"))
    assert "Left out: 1 model call with no price." in text_of(world.browser("omar").get("/overview/measures"))


def test_counts_of_all_runs_are_not_shown_above_a_search(world):
    finish(world, True)
    browser = world.browser("omar")
    assert browser.get("/runs").context["counts"] and not browser.get("/runs?q=W1").context["counts"]
