"""Berth, a Kubernetes secondary scheduler."""
