"""Shapes of the policy API."""

from policies.rules.format import PolicyShape

__all__ = ["PolicyShape"]
