from scheduler.framework import Pod, QueueSortPlugin


class PrioritySort(QueueSortPlugin):
    """Takes pods by priority, and then the oldest first."""

    def sort_key(self, pod: Pod) -> tuple[int, str]:
        return -pod.priority, pod.created
