"""The worker processes: run checks, deliver statuses, sweep."""
