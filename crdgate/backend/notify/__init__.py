"""What the forges are told: commit statuses and pull request comments."""
