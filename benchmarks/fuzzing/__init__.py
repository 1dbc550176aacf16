"""The targets of fuzz.py. Each raises when an input breaks one of its promises."""
