"""The README's and the API page's examples run as printed, and the manual's links lead somewhere."""

import re
import subprocess
import sys

import pytest

from secondkey.rig.processes import eventually
from tests.support.fixtures import needs_program
from tests.support.servers import ROOT

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md")), *sorted(ROOT.glob("clients/*/README.md"))]


def example(page, language):
    return re.search(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)[1]


def approved_output(workspace, command, **env):
    with subprocess.Popen(command, env=workspace.agent_env() | env, stdout=subprocess.PIPE, text=True) as program:
        try:
            workspace.decide(eventually(workspace.pending, 120, what="a pending request")[0])
            return program.communicate(timeout=120)[0]
        finally:
            program.kill()


def links_in(page):
    text = re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text):
        yield (page.parent / target).resolve() if target else page, anchor


def anchors_in(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_every_link_leads_somewhere_and_the_readme_lists_every_page():
    links = [(page.name, target, anchor) for page in PAGES for target, anchor in links_in(page)]

    assert [link for link in links if not link[1].exists() or (link[2] and link[2] not in anchors_in(link[1]))] == []
    assert set(ROOT.glob("docs/**/*.md")) <= {target for target, _ in links_in(ROOT / "README.md")}
    assert set(ROOT.glob("docs/images/*")) <= {target for _, target, _ in links}


@pytest.mark.once
def test_the_readme_example(server):
    command = [sys.executable, "-c", example("README.md", "python")]

    assert approved_output(server.workspace(), command) == "Refunded 620 on W1\n"


@pytest.mark.once
def test_one_action_by_hand(server):
    needs_program("curl")

    printed = approved_output(server.workspace(), ["bash", "-e", "-c", example("docs/api.md", "sh")])
    assert re.fullmatch(r"op_\w+\nverified\n", printed)


@pytest.mark.once
def test_the_httpx_example(server, destination):
    tools = {"refund": {"http": {"method": "POST", "path": "/orders/{id}/refunds"}}}
    workspace = server.workspace(
        policy={"tools": tools, "default": {"then": "review", "stages": [{"group": "support-leads"}]}}
    )

    command = [sys.executable, "-c", example("docs/integrations/httpx.md", "python")]
    assert approved_output(workspace, command, SHOP_URL=destination.url) == "200\n"
    assert destination.writes == {"orders/W1/refunds": 1}
