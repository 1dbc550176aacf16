"""Small languages inside strings, read as Go and Kubernetes read them. Schemas and CEL both build on these."""
