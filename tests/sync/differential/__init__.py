"""Random pairs of objects, applied to a real API server server-side and with `kubectl apply`, and to crdgate."""
