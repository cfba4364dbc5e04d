"""No block of the manual escapes the tests, and its links lead somewhere."""

import re
import shlex
import tomllib

import pytest

from tests.manual.blocks import FENCED, LISTED, PAGES, block, blocks_in
from tests.support.servers import ROOT

NAMES = [str(page.relative_to(ROOT)) for page in PAGES]


@pytest.mark.parametrize("page", sorted({*NAMES, *LISTED}))
def test_every_block_is_listed(page):
    listed = [block(page, phrase) for phrase in LISTED.get(page, ())]
    assert sorted(listed) == sorted(blocks_in(page)), "Add the block to tests/manual/examples.yaml."
    assert (ROOT / page).read_text(encoding="utf-8").count("```") == 2 * len(listed)


def test_every_listed_test_exists_and_takes_its_blocks():
    source = "".join(file.read_text(encoding="utf-8") for file in ROOT.glob("tests/**/test_*.py"))
    taking = set(re.findall(r"^def (test_\w+)\([^)]*\bexamples\b", source, re.MULTILINE))
    tests = {test for rows in LISTED.values() for test in rows.values() if not test.startswith("not run: ")}
    assert {test.partition("[")[0] for test in tests} - taking == set()


def test_what_pip_is_told_to_install_exists():
    extras = tomllib.loads((ROOT / "clients/python/pyproject.toml").read_text())["project"]["optional-dependencies"]
    lines = [line for page in NAMES for text in blocks_in(page) for line in re.findall(r"(?m)^pip install .*", text)]
    assert {shlex.split(line)[2] for line in lines} <= {"./clients/python", *(f"./clients/python[{e}]" for e in extras)}
    assert len(lines) > 5


def links_in(page):
    text = FENCED.sub("", page.read_text())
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
