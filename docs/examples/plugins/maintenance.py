"""Keeps a pod off nodes whose maintenance starts before it would finish."""

from datetime import UTC, datetime

from scheduler.framework import Arguments, Node, Pod, node_filter


class Args(Arguments):
    default_minutes: float = 60  # for a pod that doesn't say how long it runs


@node_filter
def finish_before_maintenance(pod: Pod, node: Node, args: Args) -> str | None:
    if "example.com/maintenance-at" not in node.annotations:
        return None
    try:
        left = datetime.fromisoformat(node.annotations["example.com/maintenance-at"]) - datetime.now(UTC)
    except (ValueError, TypeError):  # one node's typing mistake must not stop every pod
        return "node(s) had a maintenance time unlike 2030-01-31T22:00:00Z"
    minutes = float(pod.annotations.get("example.com/runs-for-minutes", args.default_minutes))
    return "node(s) had maintenance too soon" if left.total_seconds() < minutes * 60 else None
