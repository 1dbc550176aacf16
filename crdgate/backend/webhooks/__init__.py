"""How the service learns of a push: from a webhook, by polling, or when a repository is added."""
