from collections.abc import Iterator

from scheduler.framework import SKIP, Change, FilterPlugin, Holding, NodeView, Pod, Rejection, Skip


class NodePorts(FilterPlugin):
    """Keeps a pod off nodes where one of its host ports is taken. Sidecars' ports count."""

    wakes_on = Change.POD_REMOVED

    def pre_filter(self, pod: Pod, nodes: NodeView) -> Skip | None:
        return None if pod.host_ports else SKIP

    def filter(self, pod: Pod, nodes: NodeView) -> Iterator[Rejection]:
        def holders(index: int) -> str:
            return ", ".join(
                f"host port {port.port}/{port.protocol} is held by {other.key}"
                for other in nodes.pods_on(index)
                for port in pod.host_ports
                if any(rival in other.charges for rival in port.rivals())
            )

        taken = nodes.count(Holding({rival: 1 for port in pod.host_ports for rival in port.rivals()}))
        yield Rejection(taken > 0, "node(s) didn't have free ports for the requested pod ports", True, holders)
