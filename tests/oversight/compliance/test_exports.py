import csv
import io
import json
import zipfile
from datetime import timedelta

import pytest
from django.core.management import CommandError
from django.utils import timezone

from approvals.models import Approval, Decision
from oversight.compliance.exports import cell
from policies.models import PolicyVersion
from tests.foundation.audit.tools import command, in_workspace, key_file
from tests.oversight.compliance.scenes import BIG, MARKUP, hostile_request, paid_refund
from tests.support.world import World


def download(world, query):
    response = world.browser("ida").get(f"/audit/export/?{query}")
    assert response.streaming and "attachment" in response["Content-Disposition"]
    return b"".join(response.streaming_content)


def table(content):
    return list(csv.DictReader(io.StringIO(content.decode("utf-8-sig"), newline="")))


def unpacked(world, folder, *options):
    in_workspace(world, "audit", "pack", folder / "pack.zip", *options)
    with zipfile.ZipFile(folder / "pack.zip") as archive:
        archive.extractall(folder / "pack")
    return folder / "pack"


def verify(world, path):
    return command("audit", "verify", path, "--key", key_file(world, path.parent))


@pytest.mark.parametrize("text", ["=1+1", "+1", "-1", "@SUM(A1)", "\t=1", " =1", "＝1", "007", "1e5", "1/2", str(BIG)])
def test_a_cell_that_a_spreadsheet_would_interpret_stays_text(text):
    assert cell(text) == f"'{text}"


def test_the_requests_csv_has_approvers_outcome_and_every_digit(world):
    paid_refund(world)
    World().propose()
    (row,) = table(download(world, "kind=requests"))
    assert row["approved_by"] == "eve@example.com bo@example.com cy@example.com"
    assert (row["status"], row["effect"], row["rule"]) == ("approved", "verified", "large refunds")
    assert json.loads(row["arguments"])["customer"] == BIG
    assert in_workspace(world, "audit", "export", "--format", "requests-csv").encode() == download(
        world, "kind=requests"
    )


def test_what_the_agent_expected_before_an_edit_is_not_given_as_the_edited_actions(world, clock):
    approval = world.propose(estimated_cost={"amount": "80", "currency": "USD"}, after={"refunded": 80})
    assert approval["from_before_edit"] == [] and table(download(world, "kind=requests"))[0]["cost"] == "'80"
    assert world.edit(approval, amount=8)["from_before_edit"] == ["after", "estimated_cost"]
    (row,) = table(download(world, "kind=requests"))
    assert (row["cost"], row["cost_before_edit"]) == ("", "'80")
    clock(days=8)
    assert world.act(approval, "reopen", after={"refunded": 8})["from_before_edit"] == ["estimated_cost"]


def test_the_entries_csv_follows_the_search(world):
    paid_refund(world)
    rows = table(download(world, "kind=entries&action=approval.decided"))
    assert [row["who"].partition("@")[0] for row in rows] == ["ana", "eve", "bo", "cy"]


def test_hostile_text_stays_visible_text_in_csv_and_the_report(world, tmp_path):
    hostile_request(world)
    for kind in ("requests", "entries"):
        cells = [value for row in table(download(world, f"kind={kind}")) for value in row.values()]
        assert not [value for value in cells if value.startswith(tuple("=+-@")) or "\u202e" in value]
        assert any(value.startswith("'=HYPERLINK") and "[U+202E]" in value for value in cells)
    report = (unpacked(world, tmp_path) / "report.html").read_text(encoding="utf-8")
    assert MARKUP not in report and "\u202e" not in report and "&lt;script&gt;" in report


def test_a_downloaded_pack_verifies_with_edits_plans_and_big_integers(world, tmp_path):
    paid_refund(world)
    steps = [{"tool": "refund", "arguments": {"order": "W2", "amount": 1.50}}, {"tool": "close", "arguments": {}}]
    plan = world.decide(world.propose(plan=steps, run="planned"))
    world.propose(**steps[0], run="planned", plan_id=plan["id"], step=0)
    world.decide(world.propose(run="denied"), "deny")
    (tmp_path / "pack.zip").write_bytes(download(world, "kind=pack"))
    printed = verify(world, tmp_path / "pack.zip")
    assert "fingerprints and the chain: 5." in printed and "Policy versions that match the chain: 1." in printed
    report = zipfile.Path(tmp_path / "pack.zip", "report.html").read_text(encoding="utf-8")
    assert all(text in report for text in ("Refund 620 on order W1", "cy saw the photos", "Not this one."))


def test_a_pack_holds_the_periods_requests_with_their_later_revisions(world, clock, tmp_path):
    world.propose(run="earlier")
    clock(hours=2)
    since, inside = timezone.now(), world.propose(run="inside")
    clock(hours=2)
    world.edit(inside, amount=70)
    world.propose(run="later")
    folder = unpacked(
        world, tmp_path, "--since", since.isoformat(), "--until", (since + timedelta(hours=1)).isoformat()
    )
    assert {json.loads(line)["subject"] for line in (folder / "actions.jsonl").read_text().splitlines()} == {
        inside["id"]
    }
    assert [row["run"] for row in table((folder / "requests.csv").read_bytes())] == ["inside"]
    assert "fingerprints and the chain: 2." in verify(world, folder)


def without_first_line(text):
    return text.partition("\n")[2]


def first_line_erased(text):
    first = json.loads(text.partition("\n")[0])
    return (
        json.dumps({"seq": first["seq"], "subject": first["subject"], "erased": True}) + "\n" + without_first_line(text)
    )


TAMPERINGS = [
    (
        "actions.jsonl",
        lambda text: text.replace('"amount":620', '"amount":62'),
        r"actions.jsonl, line 1: .* fingerprint",
    ),
    ("actions.jsonl", lambda text: text.replace(str(BIG), str(BIG - 1)), "line 1: .* fingerprint"),
    ("actions.jsonl", lambda text: text.replace("delivered", "lost"), "its context is not what the chain pinned"),
    ("actions.jsonl", lambda text: text.replace("bo saw", "bo never saw"), "its reason is not what the chain pinned"),
    ("actions.jsonl", without_first_line, r"the content of entry \d+ is missing"),
    ("actions.jsonl", first_line_erased, "the chain records no such erasure"),
    ("actions.jsonl", lambda text: "junk\n" + text, "line 1: it cannot be read"),
    ("policies.jsonl", lambda text: text.replace("> 500", "> 5000"), "its policy is not what the chain pinned"),
    ("chain.jsonl", lambda text: text.replace('"approve"', '"deny"'), r"chain.jsonl: Line \d+: Entry \d+ was changed"),
    ("report.html", lambda text: text.replace("620", "62"), "report.html was changed"),
    ("names.json", lambda text: text.replace("bo@", "al@"), "names.json was changed"),
    ("manifest.json", lambda text: text.replace('"first": 1', '"first": 99'), "manifest.json was changed"),
]


def test_tampering_with_any_file_of_a_pack_fails_and_names_the_place(world, tmp_path):
    paid_refund(world)
    folder = unpacked(world, tmp_path)
    for name, tamper, message in TAMPERINGS:
        original = (folder / name).read_bytes()
        (folder / name).write_bytes(tamper(original.decode()).encode())
        with pytest.raises(CommandError, match=message):
            verify(world, folder)
        (folder / name).write_bytes(original)
    assert "is whole" in verify(world, folder)
    (folder / "report.html").rename(folder / "zz.html")
    with pytest.raises(CommandError, match=r"report\.html is missing"):
        verify(world, folder)


@pytest.mark.parametrize(
    ("model", "change"),
    [
        (Approval, {"arguments": {"order": "W1", "amount": 6}}),
        (Approval, {"erased_at": timezone.now()}),
        (Decision, {"reason": "forged"}),
        (PolicyVersion, {"data": {"default": {"then": "allow"}}}),
    ],
)
def test_a_pack_that_the_server_signed_over_changed_rows_fails_too(world, tmp_path, model, change):
    paid_refund(world)
    model.objects.update(**change)
    with pytest.raises(CommandError, match=r"was changed|no such erasure"):
        verify(world, unpacked(world, tmp_path))
