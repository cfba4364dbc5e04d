"""Conductor and Agentspan. Their agents know nothing of Secondkey, which proposes, claims and reports for them."""

from runtimes.conductor.answering import cancel, check, resume
from runtimes.conductor.reading import read

__all__ = ["cancel", "check", "read", "resume"]
