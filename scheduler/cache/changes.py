"""What an update changed, in the terms that plugins use to say what could help a pod they rejected."""

from enum import Flag, auto

from scheduler.model.node import Node
from scheduler.model.pod import Pod


class Change(Flag):
    NONE = 0
    NODE_ADDED = auto()
    NODE_REMOVED = auto()
    NODE_LABELS = auto()
    NODE_TAINTS = auto()  # also a cordon
    NODE_ALLOCATABLE = auto()
    NODE_OTHER = auto()  # annotations or images
    # These are about pods that hold room: bound, assumed or nominated.
    POD_ADDED = auto()
    POD_REMOVED = auto()
    POD_LABELS = auto()
    POD_TERMINATING = auto()
    POD_REQUESTS = auto()
    POD_OTHER = auto()  # annotations, controller, images or tolerations
    POD_STATUS = auto()  # it has started, or its readiness has changed


ANY_CHANGE = ~Change.NONE


def node_change(old: Node, new: Node) -> Change:
    if old == new:  # a heartbeat
        return Change.NONE
    return _where(
        (Change.NODE_LABELS, old.labels != new.labels),
        (Change.NODE_TAINTS, old.taints != new.taints or old.cordoned != new.cordoned),
        (Change.NODE_ALLOCATABLE, old.allocatable != new.allocatable),
        (Change.NODE_OTHER, old.annotations != new.annotations or old.image_bytes != new.image_bytes),
    )


def pod_change(old: Pod, new: Pod) -> Change:
    if old.node_name != new.node_name or old.priority != new.priority:  # only a gang's stand-in changes its priority
        return Change.POD_REMOVED | Change.POD_ADDED
    return _where(
        (Change.POD_LABELS, old.labels != new.labels),
        (Change.POD_TERMINATING, old.terminating != new.terminating),
        (Change.POD_REQUESTS, old.charges != new.charges),
        (Change.POD_OTHER, old.annotations != new.annotations or old.controller != new.controller),
        (Change.POD_OTHER, old.images != new.images or old.tolerations != new.tolerations),
        (Change.POD_STATUS, old.ready != new.ready or old.started != new.started),
    )


def _where(*cases: tuple[Change, bool]) -> Change:
    change = Change.NONE
    for flag, happened in cases:
        if happened:
            change |= flag
    return change
