"""Reads. Those that serve a person or an agent take the actor, so that scoping cannot be forgotten."""

from runs.selectors.access import role_in, visible_run, visible_runs
from runs.selectors.trees import descendants_of, tree_of
from runs.selectors.usage import measure

__all__ = ["descendants_of", "measure", "role_in", "tree_of", "visible_run", "visible_runs"]
