"""Gives the same random clusters and pods to Berth and to kube-scheduler, and compares what they make of each pod."""
