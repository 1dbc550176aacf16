"""A folder or a git commit, read alike."""

from crdgate.trees.base import Tree
from crdgate.trees.folder import FolderTree, find_root
from crdgate.trees.git import GitTree
from crdgate.trees.memory import MemoryTree

__all__ = ["FolderTree", "GitTree", "MemoryTree", "Tree", "find_root"]
