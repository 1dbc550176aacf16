"""The trials of limits.py. Each gives two outcomes: just under its limit, and just over."""
