"""Temporal. Imported only when a Temporal runtime is used, since its SDK is optional."""

from runtimes.temporal.reading import read
from runtimes.temporal.sending import cancel, check, resume

__all__ = ["cancel", "check", "read", "resume"]
