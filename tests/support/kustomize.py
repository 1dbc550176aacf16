"""Builds kustomizations that are held in memory."""

from crdgate.core.kube_version import KubeVersion
from crdgate.core.limits import DEFAULT_LIMITS
from crdgate.render.kustomize import build
from crdgate.render.model import Context
from crdgate.source.downloads import Downloads
from crdgate.source.inputs import Input, Reader
from crdgate.source.trees import MemoryTree

QUEUE = "apiVersion: shop.example.com/v1\nkind: Queue\nmetadata: {name: orders}\nspec:\n  region: west\n"


def context_of(files, downloads=None):
    """`files` is a tree, or {path: text}."""
    tree = MemoryTree({name: text.encode() for name, text in files.items()}) if isinstance(files, dict) else files
    return Context(Input(tree), Reader(DEFAULT_LIMITS), KubeVersion(), downloads or Downloads())


def built(files, folder="app", downloads=None, **options):
    context = context_of(files, downloads)
    return build(context.repository, folder, context, entry=folder, **options)
