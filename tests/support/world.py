"""A workspace inside the test's own process, driven through the API by Django's test client."""

import itertools
import json
from datetime import UTC, datetime, timedelta

import pytest
import time_machine
from django.test import Client

PEOPLE = {
    "ana": (["reviewer"], ["support-leads"]),
    "dana": (["reviewer"], ["support-leads"]),
    "bo": (["reviewer"], ["finance"]),
    "cy": (["reviewer"], ["finance"]),
    "max": (["reviewer"], ["managers"]),
    "omar": (["admin", "operator", "policy_author"], []),
    "ida": (["auditor"], []),
}
TWO_STAGES = [
    {"group": "support-leads", "escalate": [{"after": "1h", "to": "managers"}]},
    {"group": "finance", "approvals": 2},
]
POLICY = {
    "tools": {
        "get_order": {"effect": "read"},
        "tag_order": {"effect": "idempotent"},
        "refund": {
            "title": "Refund {amount} on order {order}",
            "schema": {"type": "object", "required": ["order", "amount"], "properties": {"amount": {"type": "number"}}},
            "redact": ["/card"],
        },
    },
    "rules": [
        {"name": "reads", "when": 'tool.effect == "read"', "then": "allow"},
        {"name": "routine", "tools": ["tag_order", "send_note"], "then": "allow"},
        {"name": "no wires", "tools": ["wire_*"], "then": "deny"},
        {
            "name": "large refunds",
            "tools": ["refund"],
            "when": "args.amount > 500",
            "then": "review",
            "stages": TWO_STAGES,
            "deadline": "4h",
            "use_within": "1h",
        },
    ],
    "default": {"then": "review", "stages": [{"group": "support-leads"}]},
}

_numbers = itertools.count(1)


class World:
    """`who` is a first name from PEOPLE, or an agent's name. Helpers return the JSON, after checking `expect`."""

    def __init__(self, slug=None, *, solo=False, policy=POLICY, people=PEOPLE):
        from foundation.accounts import services
        from foundation.accounts.actors import Actor
        from foundation.accounts.schemas import PersonShape

        self.workspace = services.create_workspace(slug or f"acme-{next(_numbers)}", solo)
        self.system = Actor.system(self.workspace)
        shapes = [
            PersonShape(email=f"{name}@example.com", name=name.title(), roles=list(roles), groups=list(groups))
            for name, (roles, groups) in people.items()
        ]
        self.people = dict(zip(people, services.save_people(self.system, shapes), strict=True))
        self.agents, self._tokens = {}, {}
        self.agent = self.add_agent("support", owner="omar" if "omar" in people else None)
        self.publish(policy)

    def save_person(self, name, roles=("reviewer",), groups=(), by=None):
        from foundation.accounts.services import save_person

        actor = self.actor(by) if by else self.system
        self.people[name] = save_person(actor, f"{name}@example.com", name.title(), roles, groups)
        return self.people[name]

    def add_agent(self, name, owner="omar", runtime=""):
        from foundation.accounts.services import save_agent

        self.agents[name] = save_agent(self.system, name, self.people.get(owner), runtime)
        return self.agents[name]

    def add_runtime(self, name="orders"):
        """A poll runtime for the agent `support`. Its resumes stay in the outbox, where `resumes` reads them."""
        from foundation.deliveries.schemas import RuntimeShape
        from foundation.deliveries.services import save_runtime

        save_runtime(self.system, RuntimeShape(name=name, kind="poll"))
        self.agent = self.add_agent("support", runtime=name)

    def publish(self, policy):
        from policies.services import publish

        return publish(self.system, policy)

    def actor(self, who, channel="page"):
        from foundation.accounts.actors import Actor
        from foundation.accounts.models import Agent, Person

        if who in self.agents:
            return Actor.of_agent(Agent.objects.get(pk=self.agents[who].pk))
        return Actor.of_person(Person.objects.get(pk=self.people[who].pk), channel)

    def token(self, who):
        from foundation.accounts.services import issue_token

        if who not in self._tokens:
            holder = {"agent": self.agents[who]} if who in self.agents else {"person": self.people[who]}
            self._tokens[who] = issue_token(self.system, **holder)
        return self._tokens[who]

    def browser(self, who):
        """Django's test client, signed in."""
        client = Client()
        client.force_login(self.people[who].user)
        return client

    def send(self, method, path, body=None, *, who="support"):
        """The response itself. A body of bytes goes as it is."""
        data = body if isinstance(body, bytes) else "" if body is None else json.dumps(body)
        headers = {"Authorization": f"Bearer {self.token(who)}"}
        return Client().generic(method, f"/api/v1{path}", data, "application/json", headers=headers)

    def post(self, path, body=None, *, who="support", expect=200):
        """`expect` is a status, or the code of a refusal."""
        return checked(self.send("POST", path, body, who=who), expect)

    def get(self, path, *, who="support", expect=200):
        return checked(self.send("GET", path, who=who), expect)

    def propose(self, tool="refund", arguments=None, *, who="support", expect=201, destination=None, **body):
        arguments = {"order": "W1", "amount": 80} if arguments is None else arguments
        action = (
            {} if "plan" in body else {"action": {"tool": tool, "arguments": arguments, "destination": destination}}
        )
        return self.post(
            "/approvals",
            {"run": "run-1", "call_id": f"call-{next(_numbers)}", **action, **body},
            who=who,
            expect=expect,
        )

    def replay(self, approval, *, expect=200, **body):
        action = approval["original_action"]
        same = {"run": approval["run"], "call_id": approval["call_id"], "destination": action["destination"]}
        return self.propose(action["tool"], body.pop("arguments", action["arguments"]), expect=expect, **same | body)

    def decide(self, approval, decision="approve", *, by="ana", expect=200, **body):
        seen = {"revision": approval["revision"], "fingerprint": approval["fingerprint"]}
        reason = {"reason": "Not this one."} if decision == "deny" else {}
        return self.post(
            f"/approvals/{approval['id']}/decisions",
            {"decision": decision, **seen, **reason, **body},
            who=by,
            expect=expect,
        )

    def edit(self, approval, *, by="ana", expect=200, **values):
        changes = [{"op": "add", "path": f"/{name}", "value": value} for name, value in values.items()]
        return self.decide(approval, "edit", by=by, expect=expect, changes=changes)

    def approved(self, *args, **body):
        return self.decide(self.propose(*args, **body))

    def claim(self, approval, claim_id="claim-1", *, expect=200, arguments=None, **body):
        action = approval["action"] | ({} if arguments is None else {"arguments": arguments})
        return self.post(
            f"/approvals/{approval['id']}/claim", {"claim_id": claim_id, "action": action, **body}, expect=expect
        )

    def report(self, approval, state="verified", claim_id="claim-1", *, expect=200, **body):
        return self.post(
            f"/approvals/{approval['id']}/effect", {"claim_id": claim_id, "state": state, **body}, expect=expect
        )

    def act(self, approval, verb, *, who="support", expect=200, **body):
        """`reconcile`, `reopen`, `cancel`, `redeliver`, `reroute` or `comments`."""
        return self.post(f"/approvals/{approval['id']}/{verb}", body, who=who, expect=expect)

    def read(self, approval, *, who="support", expect=200):
        return self.get(f"/approvals/{approval['id']}", who=who, expect=expect)

    def resumes(self, approval):
        """What the outbox holds for a request, oldest first."""
        from foundation.deliveries.models import Delivery

        return [
            json.loads(one.payload)
            for one in Delivery.objects.filter(subject_id=approval["id"], kind="event").order_by("created_at", "pk")
        ]

    def audit(self, subject=None):
        from foundation.audit.models import Entry

        entries = Entry.objects.filter(workspace_id=self.workspace.id).order_by("seq")
        return list(entries.filter(subject_id=subject["id"]) if subject else entries)


def checked(response, expect):
    body = response.json()
    got = body.get("code") if isinstance(expect, str) else response.status_code
    assert got == expect, (response.status_code, body)
    return body


@pytest.fixture
def world(db):
    return World()


@pytest.fixture
def midday(time_machine):
    """For a test that reads today's date more than once, since midnight could fall in between."""
    time_machine.move_to((datetime.now(UTC) + timedelta(days=1)).replace(hour=12))


@pytest.fixture
def clock():
    """`clock(minutes=5)` moves time on. It ticks in between, and no background job runs."""
    with time_machine.travel(datetime.now(UTC)) as traveller:
        yield lambda **step: traveller.shift(timedelta(**step))
