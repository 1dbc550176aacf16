"""The queue in SQL: what runs next, who holds it, and when it is tried again."""
