"""What the web and worker processes share."""
