"""The runs of branches and pull requests: their baselines, verdicts and reports."""
