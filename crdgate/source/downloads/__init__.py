"""Downloads of files, git commits, charts and OCI artifacts: made only when allowed, verified, and cached."""

from crdgate.source.downloads.access import DownloadLimits
from crdgate.source.downloads.client import Downloads

__all__ = ["DownloadLimits", "Downloads"]
