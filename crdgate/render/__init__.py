"""From files to what a cluster receives: discovery, kustomize, helm, Flux and Argo CD."""
