"""CEL with the Kubernetes libraries. It knows nothing of CRDs."""
