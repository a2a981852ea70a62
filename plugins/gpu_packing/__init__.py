"""Keeps GPUs, and any other extended resource, usable."""
