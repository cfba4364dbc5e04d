"""Finding runs. Every filter leads an index, so a page costs the same however many runs there are."""

from collections.abc import Iterable
from typing import NamedTuple

from django.db import connection
from django.db.models import OuterRef, Q, QuerySet, Subquery
from django.db.models.lookups import IsNull

from foundation.accounts.actors import Actor
from foundation.core.encryption import keyed_hash
from foundation.core.errors import Invalid
from runs import hooks
from runs.models import Run, Words
from runs.rules.verdicts import VERDICTS
from runs.rules.words import digests, sought_in
from runs.selectors.access import visible_runs

MOST_WORDS = 32
FIRST_STRETCH = 1000
"""How far down the list the first page looks when every word is common. Later pages look to its end."""

_COMMON = 900
"""A word in this many rows is common: a page of its runs is found sooner by going down the list than by the index."""
_MOST_LOOKED_UP = 8
_RUNS_WITH_WORD = {
    "sqlite": (
        "SELECT run_id FROM runs_words WHERE id IN "
        "(SELECT rowid FROM runs_words_index WHERE runs_words_index MATCH '\"' || %s || '\"' LIMIT %s)"
    ),
    # The limit, or seeing that the word is common, would tempt the planner to read the table for early matches.
    # Materializing hides the one, and the inner SELECT the other.
    "postgresql": (
        "WITH found AS MATERIALIZED (SELECT run_id FROM runs_words "
        "WHERE array_to_tsvector(string_to_array(digests, ' ')) @@ (SELECT %s::tsquery)) "
        "SELECT run_id FROM found LIMIT %s"
    ),
}


class Search(NamedTuple):
    runs: QuerySet[Run]
    walked: QuerySet[Run] | None = None
    """The runs that must be tried one by one, if the index cannot narrow the search."""

    def end_of_first_stretch(self, *order: str) -> Run | None:
        """The last run that a first page in this order looks at. None if it looks at all."""
        if self.walked is None:
            return None
        edge = self.walked.order_by(*order).only("urgency")[FIRST_STRETCH - 1 : FIRST_STRETCH + 1]
        return edge[0] if len(edge) > 1 else None


def search_runs(
    actor: Actor, *, verdict: str | None = None, agent: str | None = None, text: str | None = None, **exact: str | None
) -> Search:
    """`text` is a whole id, key, correlation id or trigger id, or words that the run holds. `exact` holds fields."""
    runs = visible_runs(actor).filter(**{name: value for name, value in exact.items() if value})
    if verdict:
        runs = runs.filter(urgency=VERDICTS[verdict].urgency)
    if agent:
        runs = runs.filter(agent__name=agent)
    matching, walks = _matching(actor, text) if text else (Q(), False)
    return Search(runs.filter(matching).select_related("agent", "summary"), runs if walks else None)


def find_runs(actor: Actor, **filters: str | None) -> QuerySet[Run]:
    return search_runs(actor, **filters).runs


def stopped_early() -> str:
    return f"These words are common, so this page looks only at the first {FIRST_STRETCH:,} runs of the list."


def named(text: str) -> Q:
    return Q(pk=text) | Q(key=text) | Q(correlation_id=text) | Q(trigger_id=text)


def digests_of(workspace_id: str, words: Iterable[str]) -> list[str]:
    """They differ by workspace, so one workspace's words never lead to another's rows."""
    return digests(bytes.fromhex(keyed_hash(workspace_id, "search")), words)


def _matching(actor: Actor, text: str) -> tuple[Q, bool]:
    """The condition, and whether a first page may stop early. It may not before a run that the text names."""
    sought = digests_of(actor.workspace_id, sought_in(text))
    if not sought:
        return named(text), False
    if len(sought) > MOST_WORDS:
        if not visible_runs(actor).filter(named(text)).exists():
            raise Invalid(f"A search takes at most {MOST_WORDS} words.", pointer="/q")
        return named(text), False
    holds_all = Q(*(_holds(actor, digest) for digest in sought))
    for digest in sought[:_MOST_LOOKED_UP]:
        candidates = _runs_with(digest)
        if len(candidates) < _COMMON:
            # Asked without the workspace, whose index SQLite would otherwise prefer to the ids.
            found = Run.objects.filter(holds_all, pk__in=set(candidates)).values("pk")
            return Q(pk__in=Run.objects.filter(named(text)).values("pk").union(found)), False
    # First without the workspace, for the same reason.
    names_a_run = Run.objects.filter(named(text)).exists() and visible_runs(actor).filter(named(text)).exists()
    return (named(text) | holds_all, False) if names_a_run else (holds_all, len(sought) <= _MOST_LOOKED_UP)


def _runs_with(digest: str) -> list[str]:
    """A run's id for each row with this word, up to `_COMMON`. Plain SQL, since the ORM cannot ask SQLite's FTS5."""
    with connection.cursor() as cursor:
        cursor.execute(_RUNS_WITH_WORD[connection.vendor], [digest, _COMMON])
        return [run_id for (run_id,) in cursor.fetchall()]


def _holds(actor: Actor, digest: str) -> Q:
    """Seeing a run is not seeing each of its requests, so the words of the others must not give themselves away."""
    seen = [_has_a_row(requests.filter(pk=OuterRef("approval_id"))) for requests in hooks.visible_requests(actor)]
    rows = Words.objects.filter(Q(Q(approval_id=""), *seen, _connector=Q.OR), run=OuterRef("pk"))
    return _has_a_row(rows.filter(digests__contains=digest))


def _has_a_row(rows: QuerySet[Words]) -> Q:
    """Not `Exists`, which PostgreSQL may answer by reading the whole of the inner table first."""
    return Q(IsNull(Subquery(rows.values("pk")[:1]), False))
