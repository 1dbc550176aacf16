"""Upgrade plans: what new CRDs would do to every repository."""
