import json

import pytest
from django.test import Client

from integrations.slack.schemas import RouteShape
from integrations.slack.services import configuring, linking, watching
from tests.integrations.slack.standin import BOT_TOKEN, SIGNING_SECRET, SUPPORT, Slack, signed, words
from tests.support.outbox import deliver_due


class Office:
    """A workspace whose Slack app is reached over signed HTTP, with support-leads routed to a channel."""

    def __init__(self, world, slack):
        self.world, self.slack = world, slack
        configuring.connect(world.system, bot_token=BOT_TOKEN, signing_secret=SIGNING_SECRET)
        self.route("support-leads", SUPPORT)

    def route(self, group, channel=None, shows="action"):
        configuring.save_route(self.world.system, RouteShape(group=group, channel=channel, shows=shows))

    def send(self, payload, **signing):
        body, headers = signed(payload if "command" in payload else {"payload": json.dumps(payload)}, **signing)
        path, kind = f"/slack/{self.world.workspace.id}", "application/x-www-form-urlencoded"
        return Client(enforce_csrf_checks=True).post(path, body, kind, headers=headers)

    def code_of(self, who):
        return f"link {linking.new_code(self.world.actor(who))}"

    def link(self, *people):
        for who in people:
            assert "Linked." in words(self.send(self.slack.command(who, self.code_of(who))).json())

    def settle(self):
        watching.keep_messages_current()
        while deliver_due():
            watching.keep_messages_current()

    def latest(self, place=SUPPORT):
        self.settle()
        return self.slack.posted(place)[-1]

    def click(self, who, message, label="Approve"):
        """What they are then told in private, or the dialog that opens."""
        self.slack.private.clear()
        assert self.send(self.slack.click(who, message, label)).status_code == 200
        return words(self.slack.private[0]) if self.slack.private else self.slack.dialogs.pop()

    def submit(self, who, dialog, typed=None):
        """The error that the dialog then shows, or None if it closes."""
        reply = self.send(self.slack.submission(who, dialog, typed))
        assert reply.status_code == 200
        return reply.json()["errors"]["reason"] if reply.content else None


@pytest.fixture
def slack(settings, monkeypatch):
    # A busy machine can stall for longer than Slack would wait.
    monkeypatch.setattr("integrations.slack.services.receiving._SECONDS_FOR_A_CALL", 30)
    with Slack() as standin:
        settings.SLACK_API_URL, settings.OUTBOUND_ALLOW = f"{standin.url}/api", ["127.0.0.1"]
        yield standin


@pytest.fixture
def office(world, slack):
    made = Office(world, slack)
    made.link("ana")
    return made
