"""Builds kustomizations with the real kustomize, and traces each field back to the line that set it."""

from crdgate.render.kustomize.builder import build
from crdgate.render.kustomize.planner import Scan, scan

__all__ = ["Scan", "build", "scan"]
