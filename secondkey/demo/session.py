import base64
import os
import secrets
import sys
import threading
from dataclasses import dataclass

import httpx

from accounts.actors import Actor
from accounts.selectors import agent_named, person_with, workspace_named
from accounts.services import invite, issue_token
from secondkey.demo import workspace
from secondkey.demo.agent import TICKETS, SupportAgent
from secondkey.demo.shop import Shop
from secondkey.demo.site import ShopSite
from secondkey.demo.verdict_runs import VERIFIER, make_verdict_runs
from secondkey.setup import apply_setup

_STORY = """
A support agent wants to change an order's delivery address for Dana, and waits for a person.
Each link below works once, and lets you choose that person's password.

1. Sign in as Dana and open the request under "Asked for me".
   She is a reviewer, but she asked for it, so she is refused.
   {requester}: {requester_link}

2. Sign in as her colleague Ana, read the change and approve it.
   {first}: {first_link}

3. The agent resumes and writes once. Watch this terminal, or the shop: {shop_url}

A refund waits too. It needs Ana, and then Bo from finance.
   {second}: {second_link}

Under Runs, Dana and Ana find an earlier run of each verdict.
"""


@dataclass(frozen=True)
class Demo:
    site: ShopSite
    api: httpx.Client

    def stop(self) -> None:
        self.site.shutdown()
        self.site.server_close()
        self.api.close()


def start(base_url: str) -> Demo:
    """Set the workspace up, have the agent ask, and print the way in. The server must be listening."""
    shop, secret = Shop(), "whsec_" + base64.b64encode(secrets.token_bytes(32)).decode()
    site = ShopSite(shop, secret)
    system = _set_up(f"{site.url}resume", secret)
    api = _client(system, workspace.AGENT, base_url)
    agent = SupportAgent(api, shop, _say)
    site.on_resume = agent.resume
    threading.Thread(target=site.serve_forever, name="toy-shop", daemon=True).start()
    agent.abandon_earlier_tickets()
    with _client(system, VERIFIER, base_url) as verifier_api:
        make_verdict_runs(api, verifier_api)
    for ticket in TICKETS:
        agent.take(ticket)
    _say(_story(system, site.url))
    return Demo(site, api)


def _set_up(resume_url: str, secret: str) -> Actor:
    os.environ[workspace.SECRET_VARIABLE] = secret
    try:
        apply_setup(workspace.setup_file(resume_url))
    finally:
        del os.environ[workspace.SECRET_VARIABLE]
    return Actor.system(workspace_named(workspace.SLUG), "command")


def _client(system: Actor, agent: str, base_url: str) -> httpx.Client:
    headers = {"Authorization": f"Bearer {issue_token(system, agent=agent_named(system.workspace, agent))}"}
    return httpx.Client(base_url=f"{base_url.rstrip('/')}/api/v1/", headers=headers, timeout=30, trust_env=False)


def _story(system: Actor, shop_url: str) -> str:
    cast = dict(zip(("requester", "first", "second"), (workspace.REQUESTER, *workspace.COLLEAGUES), strict=True))
    links = {f"{part}_link": invite(system, person_with(system.workspace, email)) for part, email in cast.items()}
    return _STORY.format(shop_url=shop_url, **cast, **links)


def _say(text: str) -> None:
    sys.stdout.write(f"{text}\n")
    sys.stdout.flush()
