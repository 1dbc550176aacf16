"""From git, folders and downloads to Kubernetes objects, each with the way back to its line."""
