"""Every change to a run."""

from runs.services.lifecycle import assign, cancel_run, create_run, end_run
from runs.services.locking import lock_root, lock_run
from runs.services.receipts import write_receipt

__all__ = ["assign", "cancel_run", "create_run", "end_run", "lock_root", "lock_run", "write_receipt"]
