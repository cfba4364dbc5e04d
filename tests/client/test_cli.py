import json
import subprocess
import sys

import pytest

from secondkey_client._cli import main

pytestmark = pytest.mark.once


@pytest.fixture
def cli(space, monkeypatch, capsys):
    def run(*arguments, who="ana", space=space):
        monkeypatch.setenv("SECONDKEY_URL", space.url)
        monkeypatch.setenv("SECONDKEY_TOKEN", space.token(person=who) if who else space.token())
        code = main(arguments)
        printed = capsys.readouterr()
        return code, printed.out + printed.err

    return run


def test_list_show_and_approve(space, cli):
    request = space.propose(before={"status": "delivered"})
    assert request["id"] in cli("list")[1]
    assert json.loads(cli("list", "--json", "--run", request["run"])[1])[0]["id"] == request["id"]
    shown = cli("show", request["url"])[1]
    assert all(text in shown for text in ('"amount": 20', '"status": "delivered"', request["fingerprint"]))

    assert cli("approve", request["id"]) == (0, f"{request['id']} is approved.\n")
    assert cli("list", "--run", request["run"]) == (0, "No pending requests.\n")


def test_send_back_gives_the_agent_its_guidance(space, cli):
    request = space.propose()
    assert cli("send-back", request["id"], "--reason", "Ask first.") == (0, f"{request['id']} is sent back.\n")
    assert [space.approval(request["id"])[name] for name in ("reason", "reason_code")] == ["Ask first.", "sent_back"]


@pytest.fixture(scope="module")
def offering(server):
    rule = {"then": "review", "stages": [{"group": "support-leads"}], "standing": {"by": "tool.name", "for": "1h"}}
    return server.workspace(policy={"rules": [rule]})


def test_a_standing_approval_is_given_listed_and_revoked(offering, cli):
    first = offering.propose()
    assert cli("approve", first["id"], "--standing", space=offering)[0] == 0
    assert first["id"] in cli("list", "--standing", space=offering)[1]
    assert cli("revoke", first["id"], space=offering) == (0, "The standing approval has ended.\n")
    assert cli("list", "--standing", space=offering) == (0, "No requests.\n")


def test_deny_records_its_reason(space, cli):
    request = space.propose()
    assert cli("deny", request["id"], "--reason", "Wrong order.", "--stop-run") == (0, f"{request['id']} is denied.\n")
    assert space.approval(request["id"])["reason"] == "Wrong order."


@pytest.mark.parametrize("who", ["dana", None], ids=["the requester", "the agent"])
def test_who_may_not_decide_is_told_why(space, cli, who):
    request = space.propose(requested_by="dana@example.com")
    code, printed = cli("approve", request["id"], who=who)
    assert (code, space.approval(request["id"])["status"]) == (1, "pending")
    assert who is None or "duty_conflict" in printed


def test_a_request_that_changed_is_not_approved_unread(space, cli):
    request = space.propose(deadline="2099-01-01T00:00:00Z", before={"v": 1})
    space.decide(request)
    claim = {"claim_id": "c", "action": request["action"], "before": {"v": 2}}
    space.agent().post(f"/approvals/{request['id']}/claim", json=claim)
    space.agent().post(f"/approvals/{request['id']}/reopen", json={"before": {"v": 2}})

    assert "--revision 2" in cli("approve", request["id"])[1]
    assert "stale_revision" in cli("approve", request["id"], "--revision", "1")[1]
    assert cli("approve", request["id"], "--revision", "2")[0] == 0


def test_a_terminal_is_shown_the_request_and_asked(space, cli, monkeypatch):
    request = space.propose(form={"type": "object"})
    monkeypatch.setattr("sys.stdin.isatty", lambda: True)
    monkeypatch.setattr("builtins.input", lambda prompt: "")
    code, printed = cli("approve", request["id"])
    assert code == 1 and request["fingerprint"] in printed

    monkeypatch.setattr("builtins.input", lambda prompt: "y")
    cli("approve", request["id"], "--answer", '{"days": 3}')
    assert space.approval(request["id"])["answer"] == {"days": 3}


def test_an_agents_text_cannot_steer_the_terminal_and_is_never_cut(space, cli):
    text = "\x1b[2J\u202e\u3164" + "x" * 5000 + "END"
    request = space.propose(arguments={"note": text}, summary="Fine\nStatus:       approved")
    shown = cli("show", request["id"])[1]
    assert r"\u001b[2J\u202e\u3164" + "x" * 5000 + "END" in shown
    assert r"Fine\nStatus:" in shown


def test_it_runs_as_a_module_without_django(space):
    command = [sys.executable, "-X", "importtime", "-m", "secondkey_client", "show", "apr_missing"]
    done = subprocess.run(command, env=space.agent_env(), capture_output=True, text=True, check=False)
    assert done.returncode == 1
    assert done.stderr.splitlines()[-1].startswith("secondkey-client: ")
    assert "django" not in done.stderr


def test_what_the_agent_said_before_an_edit_is_marked_so(space, cli):
    request = space.propose(after={"refunded": 20}, estimated_cost={"amount": "20", "currency": "USD"})
    space.decide(request, "edit", changes=[{"op": "replace", "path": "/amount", "value": 15}])
    shown = cli("show", request["id"])[1]
    assert "USD before the edit" in shown
    assert "After, as the agent expected it before the edit:" in shown


def test_a_vote_for_a_stage_that_has_passed_records_nothing(server, capsys, monkeypatch):
    both = [{"email": f"{name}@example.com", "roles": ["reviewer"], "groups": ["leads", "finance"]} for name in "ab"]
    policy = {"default": {"then": "review", "stages": [{"group": "leads"}, {"group": "finance"}]}}
    space = server.workspace(
        people=both,
        agents=[{"name": "support", "owner": "a@example.com"}],
        policy={"default": policy["default"] | {"owner_may_approve": True}},
    )
    monkeypatch.setenv("SECONDKEY_TOKEN", space.token(person="b"))
    request = space.decide(space.propose(), by="a")
    approve = ["approve", request["id"], "--url", space.url]

    assert [main([*approve, *read]) for read in ([], ["--yes"], ["--revision", "1"], ["--stage", "1"])] == [1] * 4
    assert capsys.readouterr().err.count("Nothing was recorded") == 4
    assert main([*approve, "--stage", "2"]) == 0
    assert "is approved" in capsys.readouterr().out


def test_approve_shows_a_late_message_first_and_withdraw_takes_the_approval_back(space, cli):
    request = space.propose()
    late = {"id": "late", "type": "message", "role": "user", "content": "Wait, not that one!"}
    space.agent().post(f"/runs/{request['run_id']}/events", json={"events": [late]})
    code, refusal = cli("approve", request["id"], "--yes")
    assert code == 1 and late["content"] in refusal
    assert cli("approve", request["id"], "--yes", *refusal.rstrip(".\n").split()[-2:])[0] == 0

    assert cli("withdraw", request["id"], who="dana")[0] == 1
    said = f"Your approval is withdrawn. {request['id']} is pending.\n"
    assert cli("withdraw", request["url"], "--reason", "Wrong order.") == (0, said)
    assert "approve (no longer counts) by ana@example.com" in cli("show", request["id"])[1]
