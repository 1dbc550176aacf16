"""Charts, rendered by the real helm from a scratch copy, without the network.

Nothing is imported here: threads load its modules on first use, and would wait for each other's import locks.
"""
