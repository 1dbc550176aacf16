"""Charts, rendered by the real helm from a scratch copy, without the network."""

from crdgate.render.helm.release import template, template_remote

__all__ = ["template", "template_remote"]
