"""The pipeline, in `pipeline`, and the scenarios that it runs."""
