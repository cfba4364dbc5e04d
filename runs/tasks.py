from core.background import periodic
from runs.services import assessment, checks, configuration, schedules, traces


@periodic(2)
def assess_runs() -> None:
    assessment.assess_due(rounds=50)


@periodic(5)
def run_checks() -> None:
    checks.run_due_checks()


@periodic(5)
def watch_schedules() -> None:
    schedules.watch_schedules()


@periodic(60)
def price_earlier_calls() -> None:
    configuration.backfill_prices()


@periodic(3600)
def forget_old_traces() -> None:
    traces.forget_old_traces()
