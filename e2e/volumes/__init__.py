"""Scenarios with claims, volumes and attach limits."""
