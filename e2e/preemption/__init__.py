"""Preemption on a real control plane."""
