from collections.abc import Iterable

from django.db.models import OuterRef, Q, QuerySet

from runs.models import Run


def tree_of(root_id: str | OuterRef) -> QuerySet[Run]:
    return Run.objects.filter(Q(pk=root_id) | Q(root_id=root_id, parent__isnull=False))


def descendants_of(run: Run) -> list[Run]:
    """Parents come before their children."""
    inside, found = {run.id}, []
    for other in Run.objects.filter(root_id=run.root_id, parent__isnull=False, depth__gt=run.depth).order_by("depth"):
        if other.parent_id in inside:
            inside.add(other.id)
            found.append(other)
    return found


def answering_for(runs: Iterable[Run]) -> dict[str, set[str]]:
    """For the id of each of these runs and of each run below them, those of them whose work it is part of."""
    found = {run.id: {run.id} for run in runs}
    level = list(found)
    while children := dict(Run.objects.filter(parent__in=level).values_list("pk", "parent_id")):
        for child, parent in children.items():
            found.setdefault(child, set()).update(found[parent])
        level = list(children)
    return found


def ids_above(run: Run) -> list[str]:
    """From its parent up to its root."""
    found: list[str] = []
    above: str | None = run.parent_id
    while above:
        found.append(above)
        above = None if above == run.root_id else Run.objects.values_list("parent_id", flat=True).get(pk=above)
    return found
