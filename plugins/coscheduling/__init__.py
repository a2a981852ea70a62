"""Gangs, as the PodGroup API of kubernetes-sigs/scheduler-plugins describes them."""
