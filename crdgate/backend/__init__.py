"""The code that the web and worker processes share."""
