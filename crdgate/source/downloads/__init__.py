"""Files, git commits and charts from elsewhere: fetched only when allowed, verified, and cached."""

from crdgate.source.downloads.client import Downloads
from crdgate.source.downloads.model import Chart, Checkout, DownloadLimits

__all__ = ["Chart", "Checkout", "DownloadLimits", "Downloads", "Unavailable"]
