import json
import re
from datetime import UTC, datetime

from runs.rules.transcripts import read_transcript
from tests.runs.helpers import read
from tests.support.servers import ROOT


def examples(page):
    return [
        json.loads(text) for text in re.findall(r"```json\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)
    ]


def test_the_bodies_on_the_runs_page_are_accepted(world):
    new_run, events, schedule = examples("runs.md")
    run = world.post("/runs", new_run, expect=201)
    assert world.post(f"/runs/{run['id']}/events", events)["stored"] == 4
    assert read(world, run)["verdict"] == "false_success"
    assert world.send("PUT", "/schedule", schedule).json().items() >= schedule.items()


def test_the_transcript_on_the_importing_page_is_read_whole():
    transcript = read_transcript(*examples("importing.md"), UTC, datetime.now(UTC))
    assert (len(transcript.events), transcript.unread_keys) == (5, set())
