"""The workers' mirrors, and where they are fetched from."""
