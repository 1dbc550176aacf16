"""Reads git commits, folders and downloads into Kubernetes objects that know their source lines."""
