"""Commit statuses and pull request comments, and the outbox that sends them."""
