"""Files, git commits and charts from elsewhere: fetched only when allowed, verified, and cached."""

from crdgate.source.downloads.access import Chart, Checkout, DownloadLimits
from crdgate.source.downloads.client import Downloads

__all__ = ["Chart", "Checkout", "DownloadLimits", "Downloads", "Unavailable"]
