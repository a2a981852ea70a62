from collections.abc import Iterator

import numpy as np

from scheduler.framework import Change, FilterPlugin, NodeView, Pod, Rejection, Taint, untolerated

CORDON = Taint("node.kubernetes.io/unschedulable", "", "NoSchedule")


class NodeUnschedulable(FilterPlugin):
    """Keeps pods off cordoned nodes, unless they tolerate the cordon."""

    wakes_on = Change.NODE_TAINTS

    def filter(self, pod: Pod, nodes: NodeView) -> Iterator[Rejection]:
        if np.count_nonzero(nodes.cordoned) and untolerated([CORDON], pod.tolerations):
            yield Rejection(nodes.cordoned, "node(s) were unschedulable", detail=lambda _: "cordoned")
