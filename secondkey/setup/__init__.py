"""The set-up file: a workspace with its people, runtimes, agents and policy."""

from secondkey.setup.applying import apply_setup
from secondkey.setup.shape import json_schema

__all__ = ["apply_setup", "json_schema"]
