"""Drains one backlog with each contender in turn, and compares them."""
