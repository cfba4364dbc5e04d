"""Keeping stored verdicts current. A change only marks its run as due; a sweep or the next reader does the work."""

import logging
from collections import defaultdict
from datetime import datetime, timedelta
from itertools import chain

from django.db.models import QuerySet
from django.utils import timezone

from foundation.accounts.actors import Actor
from foundation.accounts.models import Agent, Workspace
from foundation.core import background
from foundation.core.transactions import write
from runs import hooks
from runs.models import Recount, Run, Summary
from runs.rules.assessing import GRACE, Assessment, RunFacts, assess
from runs.rules.figures import add_days, outcome_figures
from runs.rules.receipts import History, Receipt
from runs.rules.setting_aside import UNDER_WAY, stands_alone
from runs.rules.verdicts import MAILED, VERDICTS
from runs.selectors import visible_run
from runs.selectors.history import facts_of, receipts_of
from runs.services.checks import plan_checks
from runs.services.owner_mail import tell_owner
from runs.services.receipts import mark_due
from runs.services.setting_aside import bring_back, set_aside
from runs.services.storing import move_to_zone
from runs.services.tallying import Tallying

logger = logging.getLogger(__name__)

AT_ONCE = 100
MOST_EVIDENCE = 50
_BEFORE_A_LIST = 3
_AFTER_A_FAULT = timedelta(minutes=5)


def current(run: Run) -> Run:
    """The run with its verdict as of now."""
    if run.due_at is None or run.due_at > timezone.now():
        return run
    _assess_some(Run.objects.filter(pk=run.pk), wait=True)
    return Run.objects.select_related("agent__owner", "summary").get(pk=run.pk)


def look_at(actor: Actor, run_id: str) -> Run:
    """A run as it stands now, even if no sweep has run."""
    hooks.reading(actor.workspace)
    return current(visible_run(actor, run_id))


def catch_up(workspace: Workspace) -> None:
    """Before a list is read. Bounded, so that a backlog delays only the sweep."""
    hooks.reading(workspace)
    assess_due(workspace.id, rounds=_BEFORE_A_LIST)


def assess_due(workspace_id: str | None = None, *, rounds: int | None = None) -> None:
    began, done = timezone.now(), 0
    due = Run.objects.filter(due_at__lte=began).order_by("due_at")
    if workspace_id:
        due = due.filter(workspace_id=workspace_id)
    while done != rounds and not background.stopping.is_set():
        ids = list(due.values_list("pk", flat=True)[:AT_ONCE])
        if not ids or not _assess_some(Run.objects.filter(pk__in=ids), wait=False):
            return
        done += 1


def recount_days() -> None:
    """A few runs at a time, so that fresh verdicts never queue behind a whole workspace's history."""
    while not background.stopping.is_set() and (recount := Recount.objects.first()):
        later = Run.objects.filter(workspace_id=recount.pk, pk__gt=recount.after).order_by("pk")
        ids = list(later.values_list("pk", flat=True)[:AT_ONCE])
        for run_id in ids:
            with write():
                mark_due([run_id])
        _assess_some(Run.objects.filter(pk__in=ids), wait=False)
        with write():
            unchanged = Recount.objects.filter(pk=recount.pk, after=recount.after)
            unchanged.update(after=ids[-1]) if ids else unchanged.delete()


def _assess_some(among: QuerySet[Run], *, wait: bool) -> int:
    with write():
        runs = list(among.select_for_update(skip_locked=not wait, no_key=True))
        now = timezone.now()
        runs = [run for run in runs if run.due_at and run.due_at <= now]
        if runs:
            _assess_locked(runs, now)
    return len(runs)


def _assess_locked(runs: list[Run], now: datetime) -> None:
    agents = Agent.objects.select_related("owner", "workspace").in_bulk({run.agent_id for run in runs})
    stored, receipts = Summary.objects.in_bulk([run.id for run in runs]), receipts_of(runs, whole=False)
    undone = defaultdict(list)
    for run_id, action in chain(*hooks.undone_in([run for run in runs if run.ended == "completed"])):
        undone[run_id].append(action)
    summaries, histories, tallying = [], {}, Tallying()
    for run in runs:
        run.agent, summary = agents[run.agent_id], stored.get(run.id) or Summary(run_id=run.id)
        if summary.zone != run.agent.workspace.time_zone:
            move_to_zone(summary, run.agent.workspace.time_zone)
            if summary.claims_aside:  # they were counted by the days of the old zone
                bring_back(summary)
                receipts[run.id] = receipts_of([run])[run.id]
        try:
            histories[run], assessment = _assess(run, facts_of(run, undone[run.id]), summary, receipts[run.id], now)
            calls, aside = summary.calls_by_tool, summary.claims_aside
            figures = outcome_figures(histories[run], assessment, run.reassigned_at, calls, aside, summary.zone)
        except Exception:
            logger.exception("Run %s could not be assessed.", run.id)
            histories.pop(run, None)
            run.due_at = now + _AFTER_A_FAULT
            continue
        add_days(figures, summary.usage)
        tallying.replace(run, summary.counted, figures)
        summary.counted = figures
        _adopt(run, summary, assessment, now)
        set_aside(run, summary, histories[run], now)
        summaries.append(summary)
    for run in runs:
        run.urgency = VERDICTS[run.verdict].urgency
        run.save(update_fields=["verdict", "finding", "urgency", "due_at"])
    changed = ["evidence", "counted", "told", "usage", "zone", "claims_aside"]
    Summary.objects.bulk_create(summaries, update_conflicts=True, unique_fields=["run"], update_fields=changed)
    plan_checks(histories)
    tallying.save()


def _assess(
    run: Run, facts: RunFacts, summary: Summary, receipts: list[Receipt], now: datetime
) -> tuple[History, Assessment]:
    """From the receipts at hand, or from all of them if those that were set aside could make a difference."""
    history = History([*receipts, *map(Receipt.from_json, summary.signs_of_life)])
    assessment = assess(facts, history, now)
    if not summary.claims_aside or (assessment.verdict in UNDER_WAY and stands_alone(history)):
        return history, assessment
    bring_back(summary)
    return _assess(run, facts, summary, receipts_of([run])[run.id], now)


def _adopt(run: Run, summary: Summary, assessment: Assessment, now: datetime) -> None:
    # When an operator adds deliverables after the finish, their verifier gets its minute from now.
    just_contracted = (run.verdict, assessment.verdict) == ("unverified_complete", "false_success") and all(
        one.firm_at for one in assessment.evidence
    )
    run.verdict, run.finding, run.due_at = assessment.verdict, assessment.finding, assessment.changes_at
    evidence = assessment.evidence[:MOST_EVIDENCE]
    summary.evidence = [{name: value for name, value in one._asdict().items() if name != "firm_at"} for one in evidence]
    occasion = f"{run.verdict}:{run.epoch}"
    if just_contracted:
        run.due_at = now + GRACE
    elif run.verdict in MAILED and assessment.firm and occasion not in summary.told:
        summary.told.append(occasion)
        tell_owner(run, evidence)
