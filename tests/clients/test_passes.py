"""Plays `clients/conformance/passes.yaml` against every client."""

import hmac
import json
import secrets
import subprocess
import sys
import time
from urllib.parse import parse_qs, urlsplit

import httpx
import pytest
from ruamel.yaml import YAML

from secondkey.crashtest.rig.endpoints import Endpoint
from secondkey.crashtest.rig.processes import eventually
from tests.client.desk import POLICY
from tests.clients.packages import CLIENTS
from tests.support.servers import accepted

pytestmark = pytest.mark.once

FOLDER = CLIENTS / "conformance"
CASES = YAML(typ="safe").load(FOLDER / "passes.yaml")
CUT_AFTER = 1.2
AGREED = 'messages.exists(m, m.content == "Yes.") && calls.exists(c, c.tool == "get_order" && c.result == "open")'
CHECKED = {"checks": [{"name": "The customer agreed", "holds": AGREED, "else": "send_back"}]}


@pytest.fixture(scope="module")
def workspace(server):
    rules = [{"name": "checked", "tools": ["checked"], "then": "allow"}, *POLICY["rules"]]
    return server.workspace(policy=POLICY | {"tools": POLICY["tools"] | {"checked": CHECKED}, "rules": rules})


@pytest.fixture(scope="module", params=["python", "typescript", "dotnet"])
def driver(request):
    if request.param == "python":
        command = [sys.executable, FOLDER / "python" / "passes.py"]
    elif request.param == "typescript":
        command = request.getfixturevalue("node_project").command("passes.js")
    else:
        source = (FOLDER / "dotnet" / "Passes.cs").read_text()
        command = request.getfixturevalue("dotnet_projects").command("Passes", source)
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, encoding="utf-8") as process:
        yield process
        process.kill()


class Player:
    def __init__(self, workspace, driver, upstream):
        self.workspace, self.driver, self.upstream = workspace, driver, upstream
        self.endpoint, self.mode, self.refusals = Endpoint(self._forward), "plain", 0
        self.key, self.unanswered = f"ticket-{secrets.token_hex(4)}", 0

    def play(self, step):
        verb = next(name for name in ("pass", "say", "call", *step) if name in step)
        if verb == "pass":
            settings = {"url": self.endpoint.url, "token": self.workspace.token(), "run": self.key}
            step = {"pass": settings | {"timeout": 0, "retry_for": 30, "finish": True} | step["pass"]}
        if verb not in ("pass", "say", "call"):
            getattr(self, verb)(step[verb], **{name: value for name, value in step.items() if name != verb})
            return
        self._tell(step)
        if verb != "call" or "gives" in step:
            assert self._hear() == step.get("gives", "ok"), step

    def leave(self):
        self.mode = "plain"
        self._tell({})
        while self.unanswered:
            self._hear()

    def _tell(self, step):
        print(json.dumps(step), file=self.driver.stdin, flush=True)
        self.unanswered += 1

    def _hear(self):
        self.unanswered -= 1
        return self.driver.stdout.readline().strip()

    def answer(self, outcome):
        assert self._hear() == outcome

    def decide(self, decision):
        edit = {"changes": [{"op": "replace", "path": "/amount", "value": 1}]}
        fields = {"edit": edit, "send_back": {"reason": "Ask first."}}.get(decision, {})
        for request in eventually(lambda: [one for one in self.workspace.pending() if one["run"] == self.key]):
            self.workspace.decide(request, decision, **fields)

    def budget(self, max_actions):
        budgets = [{"per": "run", "max_actions": max_actions}]
        self.workspace = self.workspace.server.workspace(policy=POLICY | {"budgets": budgets})

    def cancel(self, reason):
        (request,) = self.workspace.pending()
        accepted(self.workspace.agent().post(f"/approvals/{request['id']}/cancel", json={"reason": reason}))

    def old(self, destination, occurrence, result=None):
        agent, action = self.workspace.agent(), {"tool": "deploy", "arguments": {"amount": 5}}
        salt = accepted(agent.post("/runs", json={"key": self.key}))["call_salt"]
        stem = hmac.new(salt.encode(), b'["deploy",{"amount":5}]', "sha256").hexdigest()[:24]
        action["destination"] = destination
        proposal = {"run": self.key, "call_id": f"{stem}-{occurrence}", "action": action}
        path = f"/approvals/{self.workspace.decide(accepted(agent.post('/approvals', json=proposal)))['id']}"
        if result:
            accepted(agent.post(f"{path}/claim", json={"claim_id": "old", "action": action}))
            accepted(agent.post(f"{path}/effect", json={"claim_id": "old", "state": "verified", "result": result}))

    def proxy(self, mode):
        self.mode, self.refusals = mode, 2 if mode == "busy" else 0

    def polls(self, count):
        eventually(lambda: self._polls_made() >= count, what=f"{count} polls")

    def most_polls(self, count):
        assert 0 < self._polls_made() <= count

    def _polls_made(self):
        return sum("wait=" in request.path for request in self.endpoint.received)

    def never_sent(self, text):
        self.leave()
        assert [request.body for request in self.endpoint.received if text.encode() in request.body] == []

    def never_shown(self, text):
        self.leave()
        events = [request.body for request in self.endpoint.received if request.path.endswith("/events")]
        assert b"tool_call" in b"".join(events) and text.encode() not in b"".join(events)

    def _forward(self, request):
        path, is_events = request.path, request.path.endswith("/events")
        wait = float(parse_qs(urlsplit(path).query).get("wait", [0])[0])
        if self.mode == "cuts" and wait > CUT_AFTER:
            time.sleep(CUT_AFTER)
            return 504, b"<html>Gateway Timeout</html>"
        if self.refusals and b'"claim_id"' in request.body:
            self.refusals -= 1
            return 503, b'{"detail": "A fact cannot be had."}'
        if is_events and self.mode == "deaf":
            return 503, b"{}"
        if is_events and self.mode == "slow":
            time.sleep(0.2)
        if wait and self.mode == "hurries":
            path = path.partition("?")[0]
        headers = {name: request.headers[name] for name in ("authorization", "content-type") if name in request.headers}
        reply = self.upstream.request(request.method, path, headers=headers, content=request.body)
        return reply.status_code, reply.content, {"Content-Type": "application/json"}


@pytest.mark.parametrize("name", CASES)
def test_case(workspace, driver, name):
    with httpx.Client(base_url=workspace.url, timeout=90, trust_env=False, verify=False) as upstream:
        player, steps = Player(workspace, driver, upstream), CASES[name]
        first_of_the_driver = next(step for step in steps if step.keys() & {"pass", "call", "say"})
        with player.endpoint:
            try:
                for step in steps if "pass" in first_of_the_driver else [{"pass": {}}, *steps]:
                    player.play(step)
            finally:
                player.leave()
