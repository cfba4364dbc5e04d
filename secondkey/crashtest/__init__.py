"""`secondkey crashtest`: real processes under faults, against a destination that does not deduplicate."""
