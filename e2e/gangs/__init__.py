"""Gangs, against a real API server."""
