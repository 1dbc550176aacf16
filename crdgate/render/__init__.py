"""Renders files into what a cluster receives: discovery, kustomize, helm, Flux and Argo CD."""
