"""What became of a gang."""

from e2e.gangs.builders import LABEL


def _of(cluster, group):
    return [name for name, raw in cluster.all().items() if raw["metadata"].get("labels", {}).get(LABEL) == group]


def placed(cluster, group):
    """Each bound member's node, once things have settled."""
    cluster.settle()
    placements = cluster.placements()
    return {name: placements[name] for name in _of(cluster, group) if name in placements}


def held(cluster, group):
    """The nodes that its pending members are nominated to, once things have settled."""
    cluster.settle()
    pending = cluster.pending().intersection(_of(cluster, group))
    return sorted(filter(None, map(cluster.nomination, pending)))


def said(cluster, group):
    """The one condition that all its pending members have, once they have had the time to get it."""
    cluster.advance(1.5)
    (condition,) = {cluster.condition(name) for name in cluster.pending().intersection(_of(cluster, group))}
    return condition


def status(cluster, group):
    cluster.advance(2.5)
    return cluster.get(group, kind="PodGroup").get("status")


def enter_phase(cluster, phase, *names):
    for name in names:
        cluster.patch(name, {"status": {"phase": phase}})
