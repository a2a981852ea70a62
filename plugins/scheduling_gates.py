from scheduler.framework import Change, Pod, PreEnqueuePlugin


class SchedulingGates(PreEnqueuePlugin):
    """Leaves a pod alone until its `schedulingGates` are all removed."""

    wakes_on = Change.NONE

    def pre_enqueue(self, pod: Pod) -> str | None:
        return f"waiting for scheduling gates: [{' '.join(pod.gates)}]" if pod.gates else None
