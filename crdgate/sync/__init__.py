"""What Flux, Argo CD and Helm do with a change: how they apply it, what they delete, and in which order."""
