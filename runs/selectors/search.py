"""Finding runs. Every filter leads an index, so a page costs the same however many runs there are."""

from django.db.models import Q, QuerySet

from accounts.actors import Actor
from runs.models import Run
from runs.rules.verdicts import VERDICTS
from runs.selectors.access import visible_runs


def find_runs(
    actor: Actor, *, verdict: str | None = None, agent: str | None = None, text: str | None = None, **exact: str | None
) -> QuerySet[Run]:
    """`text` is a whole id, key, correlation id or trigger id. `exact` holds fields of `Run`."""
    runs = visible_runs(actor).select_related("agent", "summary")
    if verdict:
        runs = runs.filter(urgency=VERDICTS[verdict].urgency)
    if agent:
        named = actor.workspace.agents.filter(name=agent).values_list("pk", flat=True)
        runs = runs.filter(agent_id=named.first() or "")
    given = {name: value for name, value in exact.items() if value}
    # As subqueries these reach their own index; beside the workspace, SQLite would walk the whole list instead.
    if text:
        by_each = [Run.objects.filter(**{name: text}).values("pk") for name in ("key", "correlation_id", "trigger_id")]
        runs = runs.filter(pk__in=by_each[0].union(*by_each[1:], Run.objects.filter(pk=text).values("pk")))
    if given.keys() - {"trigger_kind"}:
        return runs.filter(pk__in=Run.objects.filter(Q(**given)).values("pk"))
    return runs.filter(**given)
