"""Says what a Kubernetes cluster will really do with your manifests."""

__version__ = "0.1.0"
