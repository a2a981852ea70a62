"""Prefers the nodes where a CPU costs least, from a price list by instance type."""

from scheduler.framework import CPU, Arguments, Node, Pod, node_score


class Args(Arguments):
    hourly_prices: dict[str, float] = {}
    default_price: float = 1


@node_score(per_template=True, relative=True)
def prefer_cheap(pod: Pod, node: Node, args: Args) -> float:
    price = args.hourly_prices.get(node.labels.get("node.kubernetes.io/instance-type", ""), args.default_price)
    return -price / node.allocatable.get(CPU, 1)
