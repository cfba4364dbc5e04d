"""A refresh that skips the drawing answers as a whole drawing would."""

import random
from datetime import timedelta

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.urls import reverse
from django.utils import timezone

from approvals.views import unchanged


def version_in(response):
    return response.content.decode().partition("v=")[2].partition('"')[0]


@pytest.mark.parametrize("tab", ["mine", "all"])
def test_a_refresh_says_unchanged_only_when_the_list_is(world, time_machine, monkeypatch, tab):
    time_machine.move_to(timezone.now(), tick=False)  # or countdowns would move on between two polls
    chance, browser, waiting, short = random.Random(1), world.browser("ana"), [], 0

    def poll(version):
        return browser.get(reverse("inbox-list"), {"v": version, "tab": tab}, headers={"HX-Request": "true"})

    def propose():
        deadline = timezone.now() + timedelta(seconds=chance.choice([7230, 9000]))
        waiting.append(world.propose(run=f"run-{chance.random()}", deadline=deadline.isoformat()))

    changes = [
        propose,
        lambda: waiting[1:] and world.decide(waiting.pop(), by="dana"),
        lambda: waiting[1:] and world.act(waiting.pop(), "cancel"),
        lambda: world.save_person("ana", groups=chance.choice([["support-leads"], ["support-leads"], ["finance"]])),
        *[lambda: time_machine.shift(chance.choice([1, 5, 25, 60]))] * 4,
    ]
    propose()
    shown = version_in(poll(""))
    for _ in range(30):
        chance.choice(changes)()
        time_machine.shift(0.01)
        with monkeypatch.context() as patch:
            patch.setattr(unchanged, "_drawn", {})
            before = version_in(poll(""))
        with CaptureQueriesContext(connection) as queries:
            shown = version_in(poll(shown)) or shown
        short += not any('"approvals_approval"."title"' in query["sql"] for query in queries)
        assert shown == before
    assert short >= 3


def test_a_refresh_shows_that_a_lease_ran_out_although_no_sweep_has_run(world, clock):
    browser = world.browser("omar")
    world.claim(world.approved(), lease="10s")
    shown = version_in(browser.get(reverse("inbox-list"), {"tab": "all"}))
    assert browser.get(reverse("inbox-list"), {"tab": "all", "v": shown}).status_code == 204
    clock(seconds=11)
    assert "unknown" in browser.get(reverse("inbox-list"), {"tab": "all", "v": shown}).text.lower()


def test_an_unchanged_list_costs_one_query_and_is_only_for_the_sign_in_that_drew_it(world, django_assert_num_queries):
    world.propose()
    browser = world.browser("ana")
    again = {"v": version_in(browser.get(reverse("inbox-list")))}
    with django_assert_num_queries(1):
        assert browser.get(reverse("inbox-list"), again).status_code == 204
    browser.logout()
    assert browser.get(reverse("inbox-list"), again).status_code == 302
