"""The service under a burst of pushes, and under faults. Everything runs on loopback: `python -m benchmarks.load`."""
