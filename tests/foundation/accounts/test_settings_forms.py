import re

import pytest
from django.test import Client

from foundation.accounts import services
from foundation.accounts.models import Absence, Agent, Person
from foundation.accounts.selectors import directory

WORKSPACE = {"time_zone": "Asia/Tokyo", "days": ["sun", "mon"], "start": "22:00", "end": "06:00"}


@pytest.fixture
def omar(team):
    return team.browser(team.omar)


@pytest.mark.parametrize(
    ("path", "data", "message"),
    [
        ("people/new/", {"email": "not an address"}, "Write an address such as"),
        ("people/new/", {"email": "ANA@example.com"}, "already in the workspace"),
        ("people/new/", {"email": "cy@example.com", "other_addresses": "cy"}, "is not an email address"),
        ("people/new/", {"email": "cy@example.com", "new_groups": "fin\u202eance"}, "invisible character"),
        ("people/new/", {"email": "cy@example.com", "name": "a\x00"}, "Null characters"),
        ("groups/edit/", {"name": "finance"}, "already a group"),
        ("groups/edit/", {"name": "legal"}, "at least one person"),
        ("agents/new/", {"name": "support"}, "already an agent"),
        ("agents/new/", {"name": "new", "runtime": "nowhere"}, "valid choice"),
        ("workspace/", {**WORKSPACE, "holidays": "25/12/2027"}, "Write it as 2027-12-25"),
        ("workspace/", {**WORKSPACE, "start": "9"}, "24-hour clock"),
        ("absences/", {"starts": "2027-01-01", "ends": "9999-12-31"}, "Check the year"),
    ],
)
def test_bad_input_is_named_and_nothing_is_stored(team, omar, path, data, message):
    response = omar.post(f"/settings/{path}", data)
    assert response.status_code == 422
    assert message in response.text
    assert (team.workspace.people.count(), team.workspace.agents.count(), team.shell.workspace.time_zone) == (
        3,
        1,
        "UTC",
    )


def test_the_workspace_form_saves_hours_and_cannot_turn_solo_on(team, omar):
    omar.post("/settings/workspace/", {**WORKSPACE, "holidays": "2028-01-01\r\n2027-12-25", "solo": "on"})
    workspace = team.shell.workspace
    hours = {"days": ["mon", "sun"], "start": "22:00", "end": "06:00", "holidays": ["2027-12-25", "2028-01-01"]}
    assert (workspace.time_zone, workspace.working_hours, workspace.solo) == ("Asia/Tokyo", hours, False)
    assert team.entries("workspace.changed")[0].facts == {"time_zone": "Asia/Tokyo", "working_hours": hours}


def test_an_admin_cannot_require_a_way_in_that_they_have_not_used(team, omar, settings):
    settings.SSO_ISSUER = "https://id.example.com"
    assert "locked out" in omar.post("/settings/workspace/", {**WORKSPACE, "require_sso": "on"}).text


def test_an_absence_is_whole_days_in_the_absent_persons_zone(team, time_machine):
    time_machine.move_to("2027-03-01T12:00Z")  # a past absence is refused
    ana = team.browser(team.ana)
    ana.post("/settings/", {"name": "Ana", "time_zone": "Europe/Berlin"})
    days = {"starts": "2027-03-27", "ends": "2027-03-28"}
    ana.post("/settings/absences/", {"person": team.omar.id, "stand_in": team.bo.id, **days})
    absence = Absence.objects.get()
    assert absence.person == team.ana
    assert (absence.starts.isoformat(), absence.ends.isoformat()) == (
        "2027-03-26T23:00:00+00:00",
        "2027-03-28T22:00:00+00:00",
    )


def test_saving_a_person_does_not_make_their_providers_groups_permanent(team, omar):
    services.sync_sso_groups(team.ana.user, {"legal"})
    path = f"/settings/people/{team.ana.id}/"
    shown = omar.get(path).context["form"].initial
    assert omar.post(path, {**shown, "other_addresses": ""}).status_code == 302
    services.sync_sso_groups(team.ana.user, set())
    assert set(directory(team.workspace, fresh=True)[team.ana.id].groups) == {"support"}


def test_a_token_is_shown_once(team, omar):
    made = omar.post("/settings/tokens/", {"name": "laptop", "lifetime": "30", "scopes": ["read"]})
    secret = re.search("sk2_[0-9a-f]+", made.text)[0]
    assert "no-store" in made["Cache-Control"]
    assert Client(headers={"Authorization": f"Bearer {secret}"}).get("/api/v1/me").json()["token"]["name"] == "laptop"
    assert secret not in omar.get("/settings/tokens/").text


def test_the_pause_switch(team, omar):
    for answer, paused in (("yes", True), ("no", False)):
        omar.post(f"/settings/agents/{team.agent.id}/pause/", {"paused": answer})
        assert Agent.objects.get(pk=team.agent.pk).paused is paused
    assert team.entries("agent.paused") and team.entries("agent.resumed")


def test_a_mail_server_that_is_down_is_reported_and_the_person_is_kept(team, omar, settings, monkeypatch):
    def refuse(*_, **__):
        raise ConnectionRefusedError("Connection refused")

    settings.EMAIL_HOST = "mail.example.com"
    monkeypatch.setattr("foundation.accounts.mail.send_mail", refuse)
    response = omar.post("/settings/people/new/", {"email": "cy@example.com", "invite": "on"}, follow=True)
    assert "mail.example.com:25: Connection refused" in response.text
    assert Person.objects.filter(email="cy@example.com").exists()


@pytest.mark.parametrize(("owner", "asked", "made"), [("omar", "on", 1), ("omar", "", 0), ("ana", "on", 0)])
def test_a_new_agent_gets_a_token_only_if_its_owner_asks(team, omar, owner, asked, made):
    form = {"name": "billing", "owner": getattr(team, owner).id, "make_token": asked}
    assert ("SECONDKEY_TOKEN=" in omar.post("/settings/agents/new/", form, follow=True).text) == bool(made)
    assert Agent.objects.get(name="billing").tokens.count() == made


@pytest.mark.parametrize(("ticked", "solo"), [("on", False), ("", True)])
def test_adding_a_colleague_can_end_solo_mode(team, omar, ticked, solo):
    services.update_workspace(team.shell, solo=True)
    omar.post("/settings/people/new/", {"email": "cy@example.com", "end_solo": ticked})
    assert team.shell.workspace.solo is solo


def test_a_group_that_the_policy_asks_is_offered_before_anyone_is_in_it(world):
    world.publish({"default": {"then": "review", "stages": [{"group": "legal"}]}})
    admin = world.browser("omar")
    assert "Nobody yet" in admin.get("/settings/groups/").text
    admin.post("/settings/people/new/", {"email": "lee@example.com", "roles": "reviewer", "groups": "legal"})
    assert "Nobody yet" not in admin.get("/settings/groups/").text
