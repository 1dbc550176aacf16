"""A folder or a git commit, read alike."""

from crdgate.trees.base import Dangling, LeavesTree, TooLarge, Tree, TreeError, Unreadable
from crdgate.trees.folder import FolderTree, find_root
from crdgate.trees.git import GitTree
from crdgate.trees.memory import MemoryTree

__all__ = [
    "Dangling",
    "FolderTree",
    "GitTree",
    "LeavesTree",
    "MemoryTree",
    "TooLarge",
    "Tree",
    "TreeError",
    "Unreadable",
    "find_root",
]
