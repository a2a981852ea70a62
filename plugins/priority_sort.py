from scheduler.framework import Pod, QueueSortPlugin


class PrioritySort(QueueSortPlugin):
    """Takes pods by priority, and then the oldest first. A pod that has preempted goes ahead of its equals."""

    def sort_key(self, pod: Pod) -> tuple[int, bool, str]:
        # Its room is open to other schedulers for as long as it waits.
        return -pod.priority, not pod.nominated_node, pod.created
