"""The manual's fenced blocks. `examples.yaml` hands each to a test, or says why none can run it."""

import re
import shlex
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest
import yaml

from tests.support.servers import ROOT

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md")), *sorted(ROOT.glob("clients/*/README.md"))]
LISTED = yaml.safe_load(Path(__file__).with_name("examples.yaml").read_text(encoding="utf-8"))
FENCED = re.compile(r"^ *```\w*\n(.*?)^ *```$", re.DOTALL | re.MULTILINE)


def blocks_in(page):
    return [textwrap.dedent(text) for text in FENCED.findall((ROOT / page).read_text(encoding="utf-8"))]


def block(page, phrase):
    found = [text for text in blocks_in(page) if phrase in text]
    assert len(found) == 1, f"{len(found)} blocks of {page} hold {phrase!r}"
    return found[0]


@pytest.fixture
def examples(request):
    """The blocks that are listed for this test, in the list's order. A test's parameter goes in brackets."""
    names = (request.node.name, request.node.originalname)
    found = [block(page, phrase) for page, rows in LISTED.items() for phrase, test in rows.items() if test in names]
    assert found, f"examples.yaml lists nothing for {request.node.name}"
    return found


def localised(text, local):
    """With the example's ports, names and addresses changed to the test's own."""
    return re.sub("|".join(map(re.escape, local)), lambda found: str(local[found[0]]), text) if local else text


def commands(text, local=None):
    """Each line as arguments, for a test that starts and kills the processes itself."""

    def found_here(word):
        return sys.executable if word == "python" else str(ROOT / word) if word.startswith("examples/") else word

    lines = localised(text, local).splitlines()
    return [list(map(found_here, shlex.split(line.removesuffix("&"), comments=True))) for line in lines]


def shell(text, env, local=None, cwd=None):
    """What bash prints, with `secondkey` being this checkout's."""
    script = f'secondkey() {{ "{sys.executable}" -m secondkey "$@"; }}\n{localised(text, local)}'
    env = env | {"no_proxy": "*"}
    done = subprocess.run(["bash", "-e", "-c", script], env=env, cwd=cwd, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout
