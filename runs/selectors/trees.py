from django.db.models import Q, QuerySet

from runs.models import Run


def tree_of(root_id: str) -> QuerySet[Run]:
    return Run.objects.filter(Q(pk=root_id) | Q(root_id=root_id, parent__isnull=False))


def descendants_of(run: Run) -> list[Run]:
    """Parents come before their children."""
    inside, found = {run.id}, []
    for other in Run.objects.filter(root_id=run.root_id, parent__isnull=False, depth__gt=run.depth).order_by("depth"):
        if other.parent_id in inside:
            inside.add(other.id)
            found.append(other)
    return found
