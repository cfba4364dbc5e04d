import base64
import os
import secrets
import sys
import threading
from dataclasses import dataclass
from urllib.parse import urlsplit

import httpx
from django.urls import resolve

from foundation.accounts.actors import Actor
from foundation.accounts.hooks import demo_landing
from foundation.accounts.selectors import agent_named, person_with, workspace_named
from foundation.accounts.services import invite, issue_token
from secondkey.demo import workspace
from secondkey.demo.agent import TICKETS, SupportAgent
from secondkey.demo.shop import Shop
from secondkey.demo.site import ShopSite
from secondkey.demo.verdict_runs import VERIFIER, make_verdict_runs
from secondkey.setup import apply_setup

_STORY = """
A support agent wants to change an order's delivery address for Dana, and waits for a person.
Each link below signs you in as that person, with no password, while the demo runs.

1. Look at the request as Dana. She is a reviewer, but she asked for it, so she is refused.
   {requester}: {requester_link}

2. As her colleague Ana, read the change and approve it.
   {first}: {first_link}

3. The agent resumes and writes once. Watch this terminal, or the shop: {shop_url}

The agent also tried to refund 690, the list price. Secondkey read the order from the shop, and a check sent
the refund back with nobody asked. The agent put it right, and 620 now waits with its checks passed.
It needs Ana, and then Bo from finance.
   {second}: {second_link}
   Once signed in as Ana, the first try: {first_try}

Nobody approves their own edit. If you edit as Ana, approve as Cy, and if as Bo, as Eli.
   {third}: {third_link}
   {fourth}: {fourth_link}

Under Runs, Dana and Ana find an earlier run of each verdict.
Ctrl-C stops the demo. docs/quick-start.md then shows how to gate a tool of your own.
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
    system = _set_up(site.url, secret)
    api = _client(system, workspace.AGENT, base_url)
    agent = SupportAgent(api, shop, _say)
    site.on_resume = agent.resume
    threading.Thread(target=site.serve_forever, name="toy-shop", daemon=True).start()
    agent.abandon_earlier_tickets()
    with _client(system, VERIFIER, base_url) as verifier_api:
        make_verdict_runs(api, verifier_api)
    (address_change,), (first_try, refund) = ([one["url"] for one in agent.take(ticket)] for ticket in TICKETS)
    _say(_story(system, site.url, address_change, first_try, refund))
    return Demo(site, api)


def _set_up(shop_url: str, secret: str) -> Actor:
    os.environ[workspace.SECRET_VARIABLE] = secret
    try:
        apply_setup(workspace.setup_file(shop_url))
    finally:
        del os.environ[workspace.SECRET_VARIABLE]
    return Actor.system(workspace_named(workspace.SLUG), "command")


def _client(system: Actor, agent: str, base_url: str) -> httpx.Client:
    headers = {"Authorization": f"Bearer {issue_token(system, agent=agent_named(system.workspace, agent))}"}
    return httpx.Client(base_url=f"{base_url.rstrip('/')}/api/v1/", headers=headers, timeout=30, trust_env=False)


def _link_to(page_url: str, system: Actor, email: str) -> str:
    """An invitation link that signs in without a password. Only the demo's own process accepts it so."""
    link = invite(system, person_with(system.workspace, email))
    own_secret, page = resolve(urlsplit(link).path).kwargs["secret"], urlsplit(page_url).path
    demo_landing.register(lambda secret: page if secrets.compare_digest(secret, own_secret) else None)
    return link


def _story(system: Actor, shop_url: str, address_change: str, first_try: str, refund: str) -> str:
    pages = {"requester": address_change, "first": address_change, "second": refund, "third": refund, "fourth": refund}
    cast = dict(zip(pages, (workspace.REQUESTER, *workspace.COLLEAGUES), strict=True))
    links = {f"{part}_link": _link_to(pages[part], system, email) for part, email in cast.items()}
    return _STORY.format(shop_url=shop_url, first_try=first_try, **cast, **links)


def _say(text: str) -> None:
    sys.stdout.write(f"{text}\n")
    sys.stdout.flush()
