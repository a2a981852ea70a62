"""Which nodes fit and, where none does, how many were rejected for each reason."""

import re


def compare(berth, kube, coverage):
    coverage[("unschedulable", "one node fits", "several nodes fit")[min(len(kube.feasible), 2)]] += 1
    if berth.feasible != kube.feasible:
        yield f"feasible nodes: Berth {sorted(berth.feasible)}, kube-scheduler {sorted(kube.feasible)}"
    ours, theirs = _before_post_filter(berth.message), _before_post_filter(kube.message)
    if ours != theirs:
        yield f"reasons: Berth {ours!r}, kube-scheduler {theirs!r}"
    reasons = theirs.partition(": ")[2].split(", ") if theirs else []
    coverage.update({"reason: " + re.sub(r'^\d+ | "[^"]*"', "", reason) for reason in reasons})


def _before_post_filter(message):
    return message.partition(". ")[0].removesuffix(".")
