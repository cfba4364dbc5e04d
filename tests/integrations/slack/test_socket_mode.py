"""A real server, which Slack never calls: it opens the connection itself."""

import json
import re

import httpx

from secondkey.crashtest.rig.processes import eventually
from tests.integrations.slack.standin import APP_TOKEN, BOT_TOKEN, SUPPORT, Slack, words


def link_command(ws, who):
    cookie = ws.server.call("tests.support.inside:session_cookie", ws.slug, f"{who}@example.com")
    with httpx.Client(
        base_url=ws.url, cookies={cookie["name"]: cookie["value"]}, timeout=90, trust_env=False
    ) as client:
        token = re.search(r'name="csrfmiddlewaretoken" value="(\w+)"', client.get("/settings/slack-account").text)[1]
        page = client.post("/settings/slack-account", data={"csrfmiddlewaretoken": token}).text
    return re.search(r"/secondkey (link \w+)", page)[1]


def test_linking_and_deciding_over_a_connection_that_slack_renews(start_server):
    with Slack() as slack, slack.socket_mode():
        server = start_server(
            env={"SECONDKEY_SLACK_API_URL": f"{slack.url}/api", "SECONDKEY_OUTBOUND_ALLOW": "127.0.0.1"}
        )
        app = {"bot_token_env": "BOT", "app_token_env": "APP", "routes": [{"group": "*", "channel": SUPPORT}]}
        ws = server.workspace(slack=app, env={"BOT": BOT_TOKEN, "APP": APP_TOKEN})
        first, second = ws.propose(), ws.propose(arguments={"order": "W2", "amount": 9})

        def shows(approval, phrase):
            def found():
                return [one for one in slack.messages if approval["id"] in json.dumps(one) and phrase in words(one)]

            eventually(found, 60, what=phrase)
            return found()[0]

        def health():
            return httpx.get(f"{ws.url}/readyz", trust_env=False, timeout=30).json()["checks"]["slack"]

        socket = slack.sockets.get(timeout=60)
        assert "Linked." in words(slack.push(socket, slack.command("ana", link_command(ws, "ana"))))
        slack.push(socket, slack.click("ana", shows(first, "Waiting for"), "Approve"))
        assert ws.approval(first["id"])["status"] == "approved"

        socket.send(json.dumps({"type": "disconnect", "reason": "refresh_requested"}))
        socket = slack.sockets.get(timeout=60)
        slack.push(socket, slack.click("ana", shows(second, "Waiting for"), "Deny"))
        eventually(lambda: slack.dialogs, what="the dialog")  # The server waits only briefly for it to open.
        assert slack.push(socket, slack.submission("ana", slack.dialogs[0], None))["response_action"] == "errors"
        assert slack.push(socket, slack.submission("ana", slack.dialogs[0], "Not this order.")) is None
        shows(first, "Approved.")
        shows(second, "Not this order.")

        assert health() == "ok"
        socket.send(json.dumps({"type": "disconnect", "reason": "link_disabled"}))
        eventually(lambda: health() == "degraded", 30, what="the closed connection in health")
        assert slack.sockets.empty()
        server.stop()
