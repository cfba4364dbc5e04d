import pytest
from django.core.management import CommandError

from approvals.models import Approval
from approvals.services import hold_after_restore
from foundation.accounts.services import remove_person
from foundation.core import keyring
from foundation.core.errors import Forbidden
from foundation.core.transactions import write
from foundation.deliveries.models import Delivery
from foundation.deliveries.services import enqueue_mail
from oversight.compliance.erasure import erase_run, erase_subject
from oversight.compliance.holds import place_hold
from oversight.compliance.mentions import pattern_for
from oversight.compliance.models import Hold
from oversight.compliance.retention import retention_of
from oversight.compliance.tasks import apply_retention
from tests.foundation.audit.test_keys import verifier
from tests.foundation.audit.tools import command, in_workspace, key_file, places_holding
from tests.support.world import World

pytestmark = pytest.mark.usefixtures("own_keys")


def arguments_about(name):
    return {"order": name, "amount": 80}


def busy_run(world, key, name):
    """A finished run with `name` in every place that takes text. Returns its paid refund."""
    contract = {"outcome": name, "owner": name, "deliverables": [name], "records": {name: name}}
    run = world.post("/runs", {"key": key, "title": name, "correlation_id": name, "contract": contract}, expect=201)
    texts = {"summary": name, "requested_by": f"{name}@example.com", "discloses": [name], "resume": {"token": name}}
    states = {"before": {"who": name}, "after": {"who": name}, "form": {"title": name}, "destination": "payments"}
    refund = world.propose("refund", {"order": name, "amount": 90}, run=key, **texts, **states)
    world.act(refund, "comments", who="ana", text=name, expect=201)
    refund = world.decide(world.edit(refund, by="dana", amount=80), reason=name, answer=name)
    refund["proof"] = world.claim(refund, before={"who": name})["proof"]
    world.report(refund, "unknown")
    world.act(refund, "reconcile", happened=True, evidence=name, result={"who": name})
    world.decide(world.propose(plan=[{"tool": "close", "arguments": {"who": name}}], run=key))
    world.decide(world.propose("close", {"who": name}, run=key, call_id="denied"), "deny", reason=name)
    events = [
        {"type": "started", "worker": name},
        {"type": "message", "role": "user", "content": f"line\n{name}"},
        {"type": "model_call", "model": "m", "error": name, "retry_reason": name},
        {"type": "tool_call", "tool": "get_order", "arguments": {"who": name}, "result": name},
        {"type": "progress", "milestone": name},
        {"type": "wait", "wait_id": name, "owner": name},
        {"type": "deliverable", "name": name, "passed": True, "evidence": name},
    ]
    world.post(f"/runs/{run['id']}/events", {"events": [{"id": f"e{n}", **event} for n, event in enumerate(events)]})
    world.get(f"/runs/{run['id']}")
    with write():
        digest = {"workspace": name, "fault": "", "url": refund["url"]}
        enqueue_mail(
            world.workspace.id,
            "ana@example.com",
            subject="Digest",
            template="oversight/compliance/mail/broken",
            context=digest,
        )
    return refund


def collect_resumes():
    Delivery.objects.update(state="delivered")


@pytest.fixture
def refunds(world):
    world.add_runtime()
    made = {name: busy_run(world, key, name) for key, name in (("one", "zelda"), ("two", "yorick"))}
    collect_resumes()
    return made


def assert_replay_runs_nothing(world, refund, name):
    again = world.replay(refund, arguments={"order": name, "amount": 90})
    assert (again["id"], again["effect"]["state"], again["action"]["arguments"]) == (refund["id"], "verified", None)
    world.claim(refund, "again", arguments=arguments_about(name), expect="already_done")
    assert world.propose("close", {"who": name}, run=refund["run"])["reason_code"] == "denied_before"


@pytest.mark.parametrize("target", [("--run", "one"), ("--subject", "ZELDA")])
def test_erasure_removes_every_copy_and_nothing_else(world, refunds, target):
    kept = places_holding("yorick")
    assert len(kept) > 15 and places_holding("zelda") == kept
    assert "would erase the content of 1 run and 3 requests" in in_workspace(world, "erase", *target, "--dry-run")
    assert places_holding("zelda") == kept

    in_workspace(world, "erase", *target)
    assert (places_holding("zelda"), places_holding("yorick")) == ([], kept)
    assert_replay_runs_nothing(world, refunds["zelda"], "zelda")


def test_erased_requests_and_runs_still_open_everywhere(world, refunds):
    erase_run(world.system, "one")
    browser, run_id = world.browser("omar"), refunds["zelda"]["run_id"]
    for approval in Approval.objects.filter(run_id=run_id):
        assert world.read({"id": approval.id})["title"] == "[erased]"
        for path in (f"/approvals/{approval.id}", f"/audit/requests/{approval.id}/"):
            assert "erased" in browser.get(path, follow=True).content.decode()
    assert browser.get(f"/runs/{run_id}", follow=True).status_code == 200


def test_after_retention_erasure_and_rotation_only_what_is_held_remains(world, refunds, clock, settings, tmp_path):
    key = key_file(world, tmp_path)
    old = busy_run(world, "three", "xanthe")
    collect_resumes()
    kept = places_holding("yorick")
    in_workspace(world, "hold", "place", "--subject", "yorick", "--reason", "Case 7")
    erase_subject(world.system, "zelda")
    in_workspace(world, "retention", "--requests", "30", "--runs", "30d", "--messages", "30 days")
    used_at = Approval.objects.get(pk=old["id"]).claimed_at
    clock(days=29)
    apply_retention()
    assert places_holding("xanthe") == kept
    clock(days=2)
    apply_retention()
    for purpose in ("proofs", "fields"):
        command("keys", "rotate", purpose)
    in_workspace(world, "keys", "rotate", "checkpoints")
    keyring.forget()

    assert places_holding("zelda") == places_holding("xanthe") == []
    assert set(places_holding("yorick")) == {*kept, "evidence_hold.subject"}
    assert any("yorick" in mail.payload for mail in Delivery.objects.filter(kind="mail", subject_id=""))
    assert verifier(world, settings).verify(old["proof"], "refund", arguments_about("xanthe"), at=used_at)
    in_workspace(world, "audit", "pack", tmp_path / "pack.zip")
    assert "the chain: 4.\nActions erased, with the erasure on record: 8." in command(
        "audit", "verify", tmp_path / "pack.zip", "--key", key
    )
    assert "requests: kept 30 days, 0 erased now\nruns: kept 30 days, 0 erased" in in_workspace(
        world, "retention", "--apply"
    )
    assert_replay_runs_nothing(world, old, "xanthe")


def test_each_kind_is_kept_for_its_own_time(world, refunds, clock):
    clock(days=10)
    in_workspace(world, "retention", "--runs", "5", "--apply")
    assert {place.partition("_")[0] for place in places_holding("zelda")} == {"approvals", "deliveries"}
    in_workspace(world, "retention", "--messages", "5", "--runs", "forever", "--apply")
    assert {place.partition("_")[0] for place in places_holding("zelda")} == {"approvals"}
    assert world.read(refunds["zelda"])["delivery"]["state"] == "delivered"


def test_retention_spares_what_is_still_open_and_waits_after_a_restore(world, clock):
    world.publish(
        {"default": {"then": "review", "stages": [{"group": "support-leads"}], "deadline": "9d", "use_within": "9d"}}
    )
    pending, usable, unknown, denied = (world.propose(run=name) for name in "abcd")
    world.decide(usable)
    world.claim(world.decide(unknown))
    world.decide(denied, "deny")
    clock(days=3)
    in_workspace(world, "retention", "--requests", "1", "--apply")
    assert list(Approval.objects.exclude(erased_at=None).values_list("pk", flat=True)) == [denied["id"]]

    world.act(pending, "cancel", reason="No longer needed.")
    clock(days=3)
    hold_after_restore(world.workspace)
    assert "paused" in in_workspace(world, "retention", "--apply")
    assert Approval.objects.exclude(erased_at=None).count() == 1


@pytest.mark.parametrize("hold", [("--run", "child"), ("--subject", "zelda"), ("--everything",)])
def test_a_hold_stops_erasure_until_it_is_lifted(world, hold):
    world.propose(arguments=arguments_about("zelda"), run="parent")
    world.post("/runs", {"key": "child", "parent": "parent"}, expect=201)
    hold_id = in_workspace(world, "hold", "place", *hold, "--reason", "Case 7").strip()
    assert hold_id in in_workspace(world, "hold", "list")
    with pytest.raises(CommandError, match="Not everything was erased"):
        in_workspace(world, "erase", "--run", "parent")
    assert "approvals_approval.arguments" in places_holding("zelda")
    in_workspace(world, "hold", "lift", hold_id)
    assert "2 runs and 1 request" in in_workspace(world, "erase", "--run", "parent")
    assert places_holding("zelda") == []


def test_open_requests_are_cancelled_and_their_runtime_is_told_without_the_content(world):
    world.add_runtime()
    pending = world.propose(arguments=arguments_about("zelda"), resume={"token": "step-4"})
    approved = world.approved(arguments=arguments_about("zelda"))
    erase_subject(world.system, "zelda")
    assert places_holding("zelda") == []
    told = [[resume["data"] for resume in world.resumes(one)] for one in (pending, approved)]
    assert [[one["approval"]["status"] for one in resumes] for resumes in told] == [["cancelled"], ["cancelled"]]
    assert told[0][0]["resume_token"] == "step-4"
    world.claim(approved, expect="not_approved")


def test_a_run_with_an_outcome_in_doubt_waits(world):
    approval = world.approved()
    world.claim(approval)
    assert erase_run(world.system, "run-1").in_doubt == [approval["run_id"]]
    world.report(approval)
    assert erase_run(world.system, "run-1").runs == [approval["run_id"]]


@pytest.mark.parametrize(
    ("subject", "text", "matches"),
    [
        ("ana@example.com", "Write to ANA@example.com.", True),
        ("ana@example.com", "dana@example.com jo.ana@example.com ana@example.com.au", False),
        ("cus_12", "ticket-cus_12/1", True),
        ("cus_12", "cus_123", False),
        ("Zoë Ångström", "ZOË\nångström", True),
    ],
)
def test_a_subject_is_matched_as_whole_words(subject, text, matches):
    assert bool(pattern_for(subject).search(text)) is matches


@pytest.mark.parametrize("name", ["Ærø", "李小龍", 'the "x_%" shop', "9007199254740993"])
def test_a_subject_is_found_in_any_script_and_in_an_encrypted_result(world, name):
    in_result = world.approved(run="result")
    world.claim(in_result)
    world.report(in_result, result={"who": name.upper()})
    in_arguments = world.propose(
        arguments={"order": int(name) if name.isdigit() else name, "amount": 1}, run="arguments"
    )
    World().propose(arguments=arguments_about(name))
    world.propose(run="unrelated")
    assert set(erase_subject(world.system, name).runs) == {in_result["run_id"], in_arguments["run_id"]}


def test_a_former_member_loses_name_and_address_here_but_not_elsewhere(world):
    approval, other = world.approved(), World()
    assert erase_subject(world.system, "ana@example.com").person == "active"
    remove_person(world.system, world.people["ana"])
    assert erase_subject(world.system, "ana@example.com").person == "erased"
    assert world.read(approval)["decisions"][0]["by"] == f"{world.people['ana'].id}@erased.invalid"
    assert other.approved()["decisions"][0]["by"] == "ana@example.com"
    remove_person(other.system, other.people["ana"])
    erase_subject(other.system, "ana@example.com")
    assert not [place for place in places_holding("ana@example.com") if place not in places_holding("dana@example.com")]


def test_only_an_admin_erases(world):
    world.propose()
    with pytest.raises(Forbidden):
        erase_run(world.actor("ida"), "run-1")


def test_an_admin_sets_retention_holds_and_erases_by_page(world):
    world.propose(arguments=arguments_about("zelda"))
    browser, target = world.browser("omar"), {"kind": "subject", "target": "zelda"}

    def submit(path, **values):
        return browser.post(f"/settings/retention/{path}", values, follow=True).content.decode()

    assert "greater than or equal to 1" in submit("", requests=0)
    assert 'value="90"' in submit("", requests=90, confirm=1)
    assert "no run with the id or key" in submit("holds/new/", kind="run", target="nope", reason="Case 7")
    assert "Runs that mention" in submit("holds/new/", **target, reason="Case 7")
    assert "<bdi>run-1</bdi>" in submit("erase/", **target).partition("<h3>Left because of a legal hold")[2]
    assert "Left because of a legal hold: 1 run." in submit("erase/", **target, confirm=1)
    submit(f"holds/{Hold.objects.get().id}/lift/")
    preview = submit("erase/", **target)
    assert "This would erase the content of 1 run and 1 request" in preview and "<bdi>run-1</bdi>" in preview
    assert places_holding("zelda")
    assert "Erased the content of 1 run and 1 request" in submit("erase/", **target, confirm=1)
    assert places_holding("zelda") == []


def test_shortening_retention_and_lifting_a_hold_first_show_what_would_go(world, clock):
    for run in ("held", "free"):
        world.decide(world.propose(run=run), "deny", reason="No.")
    hold = place_hold(world.actor("omar"), "Case 7", run="held")
    clock(days=40)
    browser, path = world.browser("omar"), "/settings/retention/"

    assert "<li>the content of 1 request</li>" in browser.post(path, {"requests": 30}).text
    assert retention_of(world.workspace).requests is None
    browser.post(path, {"requests": 30, "confirm": 1})
    assert retention_of(world.workspace).requests == 30
    assert browser.post(path, {"requests": 35}).status_code == 302

    apply_retention()
    assert "<li>the content of 1 request</li>" in browser.get(f"{path}holds/{hold.id}/lift/").text
    assert Hold.objects.exists()
