"""From what a cluster would say to what fails a commit: pairing old with new, and baselines."""
