"""The job queue in SQL: scheduling, leases and retries."""
