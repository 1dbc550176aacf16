"""GitHub: github.com, Enterprise Server and data residency, with a token or as an App."""

from crdgate.backend.forges.github.forge import GitHub

__all__ = ["GitHub"]
