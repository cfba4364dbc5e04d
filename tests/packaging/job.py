"""The main job against any running server, for tests of how it was installed or placed."""

import re

import httpx

from tests.support.servers import accepted


def do_the_main_job(workspace, receiver, base_url):
    """An agent proposes, a person signs in by invitation and approves on the page, and the agent claims once."""
    approval = workspace.propose()
    assert approval["url"].startswith(f"{base_url}/approvals/")
    with httpx.Client(follow_redirects=True, timeout=60, trust_env=False) as browser:
        joined = submit(
            browser, browser.get(workspace.invite("ana")), password1="a long password", password2="a long password"
        )
        assert str(joined.url).startswith(base_url)
        review = browser.get(approval["url"])
        assets = re.findall(r'(?:href|src)="([^"]*/static/[^"]+)"', review.text)
        assert len(assets) >= 3
        assert {browser.get(review.url.join(asset)).status_code for asset in assets} == {200}
        submit(browser, review, decision="approve")

    receiver.wait_for(1)
    assert receiver.events()[0]["data"]["approval"]["status"] == "approved"
    path, agent = f"/approvals/{approval['id']}/claim", workspace.agent()
    accepted(agent.post(path, json={"claim_id": "first", "action": approval["action"]}))
    assert agent.post(path, json={"claim_id": "second", "action": approval["action"]}).json()["code"] == "in_progress"


def submit(browser, page, **fields):
    """Send the page's form that has those fields, with its hidden ones."""
    form = next(one for one in re.findall(r"<form.*?</form>", page.text, re.DOTALL) if f'name="{min(fields)}"' in one)
    hidden = dict(re.findall(r'<input type="hidden" name="(\w+)" value="([^"]*)"', form))
    action = re.match(r'<form[^>]*action="([^"]*)"', form)
    return browser.post(page.url.join(action[1] if action else ""), data={**hidden, **fields}).raise_for_status()
