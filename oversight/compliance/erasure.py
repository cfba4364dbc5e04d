"""Erasing a run, or everything about one subject."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from allauth.account.models import EmailAddress
from allauth.mfa.models import Authenticator
from allauth.socialaccount.models import SocialAccount
from django.db import transaction
from django.db.models import Min

from approvals.models import Approval, Decision
from approvals.rules.states import IN_DOUBT
from foundation.accounts.actors import Actor
from foundation.accounts.models import Person, User
from foundation.accounts.services import remove_person
from foundation.audit.hooks import erasing
from foundation.audit.services import record
from foundation.core.batches import batched
from foundation.core.schemas import normal_address
from foundation.core.text import counted
from foundation.core.transactions import write
from foundation.deliveries.models import Delivery
from oversight.compliance import blanking, journal
from oversight.compliance.holds import HeldTrees, holds_of, lock_holds, run_named
from oversight.compliance.mentions import clean_subject, runs_mentioning
from runs.models import Run
from runs.selectors.history import operations_in_doubt

BATCH = 200


@dataclass
class Erasure:
    """What an erasure did, or would do. `held` and `in_doubt` are the runs that it leaves."""

    runs: list[str] = field(default_factory=list)
    requests: int = 0
    held: list[str] = field(default_factory=list)
    in_doubt: list[str] = field(default_factory=list)
    person: str = ""
    """Empty, or what becomes of the member with this address: `erased`, `held` or `active`."""

    @property
    def left(self) -> list[tuple[list[str], str]]:
        whys = "Left because of a legal hold", "Left until an action's outcome is reported or reconciled"
        return [(ids, why) for ids, why in zip((self.held, self.in_doubt), whys, strict=True) if ids]

    def sentences(self, *, done: bool, with_ids: bool = True) -> list[str]:
        verb = "Erased" if done else "This would erase"
        lines = [f"{verb} the content of {counted(len(self.runs), 'run')} and {counted(self.requests, 'request')}."]
        for ids, why in self.left:
            lines.append(f"{why}: {_some(ids) if with_ids else counted(len(ids), 'run')}.")
        about_person = {
            "erased": f"{verb} the name and address of the former member.",
            "held": "The former member's name and address stay, because of a legal hold.",
            "active": "This is a member. To erase their name and address, remove them and erase again.",
        }
        return [*lines, about_person[self.person]] if self.person else lines

    @property
    def complete(self) -> bool:
        return not (self.held or self.in_doubt or self.person in ("held", "active"))


def erase_run(actor: Actor, reference: str, *, dry_run: bool = False) -> Erasure:
    """A run and its descendants, with their requests."""
    actor.require("admin")
    run = run_named(actor, reference)
    runs = _with_descendants({run.id: run.root_id})
    return _erase(actor, runs, HeldTrees(actor.workspace_id), "run", dry_run=dry_run)


def erase_subject(actor: Actor, subject: str, *, dry_run: bool = False) -> Erasure:
    """Every run that mentions the subject, with its descendants. For a former member, also their name and address."""
    actor.require("admin")
    subject, held = clean_subject(subject), HeldTrees(actor.workspace_id)
    runs = _with_descendants(runs_mentioning(actor.workspace_id, subject))
    erasure = _erase(actor, runs, held, "subject", dry_run=dry_run)
    if person := Person.objects.filter(workspace=actor.workspace, email=normal_address(subject)).first():
        erasure.person = "active" if person.active else "held" if _is_held(person, held) else "erased"
        if erasure.person == "erased" and not dry_run:
            _erase_person(actor, person, "subject")
    return erasure


def erase_again(actor: Actor, ids: set[str]) -> int:
    """After a restore. Holds and open outcomes in the backup were settled before these erasures were made."""
    count = 0
    for batch in batched(sorted(ids), BATCH):
        runs = dict(Run.objects.filter(workspace=actor.workspace, pk__in=batch).values_list("pk", "root_id"))
        count += len(_erase(actor, runs, None, "restore").runs)
        for person in Person.objects.filter(workspace=actor.workspace, pk__in=batch):
            remove_person(actor, person)
            _erase_person(actor, person, "restore")
    return count


def lock_trees(workspace_id: str, root_ids: Iterable[str], held: HeldTrees | None) -> set[str]:
    """Lock these trees against every other change, and return those that are on hold."""
    roots = sorted(set(root_ids))
    list(Run.objects.filter(pk__in=roots).order_by("pk").select_for_update(no_key=True).values_list("pk"))
    lock_holds(workspace_id)
    return held.among(roots) if held else set()


def note_erasure(actor: Actor, cause: str, ids: list[str]) -> None:
    facts: dict[str, Any] = {"cause": cause, "ids": ids}
    record(actor, journal.ACTION, ids[0] if cause == "run" else actor.workspace_id, facts=facts)
    if cause in ("run", "subject"):
        transaction.on_commit(lambda: journal.append(actor.workspace_id, facts), robust=True)


def _with_descendants(runs: Mapping[str, str]) -> dict[str, str]:
    found = dict(runs)
    for roots in batched(set(runs.values()), BATCH):
        below = Run.objects.filter(root_id__in=roots, parent__isnull=False).order_by("depth")
        for run_id, parent_id, root_id in below.values_list("pk", "parent_id", "root_id"):
            if parent_id in found:
                found[run_id] = root_id
    return found


def _erase(
    actor: Actor, runs: Mapping[str, str], held: HeldTrees | None, cause: str, *, dry_run: bool = False
) -> Erasure:
    erasure, starts = Erasure(), []
    for batch in batched(runs, BATCH):
        with write():
            free = _sort_out(erasure, {run_id: runs[run_id] for run_id in batch}, actor.workspace_id, held)
            requests = list(Approval.objects.filter(run_id__in=free, erased_at=None).values_list("pk", flat=True))
            erasure.runs += free
            erasure.requests += len(requests)
            if free and not dry_run:
                starts.append(Run.objects.filter(pk__in=free).aggregate(first=Min("created_at"))["first"])
                blanking.blank_runs(actor.workspace_id, free)
                note_erasure(actor, cause, free)
                for some in batched(requests, BATCH):
                    blanking.blank_requests(actor, some)
                    note_erasure(actor, cause, some)
    if starts:
        blanking.blank_notices(actor.workspace_id, min(starts), set(erasure.runs))
        blanking.clear_the_log()
    return erasure


def _sort_out(erasure: Erasure, runs: Mapping[str, str], workspace_id: str, held: HeldTrees | None) -> list[str]:
    on_hold = lock_trees(workspace_id, runs.values(), held)
    unsettled = Approval.objects.filter(run_id__in=runs, effect_state__in=IN_DOUBT).exclude(effect_class="read")
    # Whoever reconciles an effect needs to see what it was.
    reported = operations_in_doubt(Run.objects.filter(pk__in=runs))
    in_doubt = {*unsettled.values_list("run_id", flat=True), *reported} if held else set()
    erasure.held += [run_id for run_id, root_id in runs.items() if root_id in on_hold]
    erasure.in_doubt += [run_id for run_id, root_id in runs.items() if root_id not in on_hold and run_id in in_doubt]
    return [run_id for run_id, root_id in runs.items() if root_id not in on_hold and run_id not in in_doubt]


def _is_held(person: Person, held: HeldTrees) -> bool:
    roots = held.all()
    if roots is None or any(normal_address(hold.subject) == person.email for hold in holds_of(person.workspace_id)):
        return True
    decided = Decision.objects.filter(person=person).values_list("approval__root_id", flat=True)
    return not roots.isdisjoint(decided.iterator())


def _erase_person(actor: Actor, person: Person, cause: str) -> None:
    """The row stays, since decisions and audit entries name its id."""
    nobody = f"{person.id}@erased.invalid"
    with write():
        blanking.blank_messages(Delivery.objects.filter(workspace=actor.workspace, recipient=person.email))
        if Person.objects.filter(user=person.user).exclude(pk=person.pk).exists():
            person.user = User.objects.create(email=nobody)
        for model in (EmailAddress, SocialAccount, Authenticator):
            model.objects.filter(user=person.user).delete()
        person.user.email = nobody
        person.user.set_unusable_password()
        person.user.save()
        person.email, person.name, person.other_addresses, person.active = nobody, "", [], False
        person.save()
        erasing(actor.workspace_id, [person.id])
        note_erasure(actor, cause, [person.id])
    blanking.clear_the_log()


def _some(ids: list[str]) -> str:
    return ", ".join(ids[:10]) + (f" and {len(ids) - 10:,} more" if len(ids) > 10 else "")
