from collections.abc import Iterator

from scheduler.framework import Change, FilterPlugin, NodeView, Pod, Rejection


class NodeName(FilterPlugin):
    """Keeps a pod that has a `nodeName` off every other node."""

    wakes_on = Change.NONE

    def filter(self, pod: Pod, nodes: NodeView) -> Iterator[Rejection]:
        if pod.node_name:
            yield Rejection(~nodes.has_name([pod.node_name]), "node(s) didn't match the requested node name")
