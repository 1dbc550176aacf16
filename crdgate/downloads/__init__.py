"""Files, git commits and charts from elsewhere: fetched only when allowed, verified, and cached."""

from crdgate.downloads.client import Downloads
from crdgate.downloads.model import Chart, Checkout, DownloadError, DownloadLimits, NotFetched, NotFound, Unavailable

__all__ = ["Chart", "Checkout", "DownloadError", "DownloadLimits", "Downloads", "NotFetched", "NotFound", "Unavailable"]
