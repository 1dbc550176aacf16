"""What the API server does with an object: one module a step, and their order in `custom`."""
