"""GitHub: github.com, Enterprise Server and data residency, with a token or as an App."""
