"""One interface for reading a folder or a git commit."""

from crdgate.source.trees.base import Tree
from crdgate.source.trees.folder import FolderTree, find_root
from crdgate.source.trees.git import GitTree
from crdgate.source.trees.listed import MemoryTree

__all__ = ["FolderTree", "GitTree", "MemoryTree", "Tree", "find_root"]
