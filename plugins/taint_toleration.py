from collections.abc import Iterator

from scheduler.framework import (
    MAX_SCORE,
    PREFER_NO_SCHEDULE,
    Change,
    FilterPlugin,
    Ints,
    NodeView,
    Pod,
    Rejection,
    ScorePlugin,
    Scores,
    Taint,
    match_tolerations,
    scaled_to_max,
    untolerated,
)


class TaintToleration(FilterPlugin, ScorePlugin):
    """Keeps pods off nodes with taints that they don't tolerate, and away from those with `PreferNoSchedule` ones."""

    wakes_on = Change.NODE_TAINTS

    def filter(self, pod: Pod, nodes: NodeView) -> Iterator[Rejection]:
        def barriers(index: int) -> str:
            taints = untolerated(nodes[index].taints, pod.tolerations)
            return "tainted " + ", ".join(str(taint) for taint in taints if taint.effect != PREFER_NO_SCHEDULE)

        if nodes.any_taints:
            yield Rejection(~match_tolerations(nodes, pod), "node(s) had untolerated taint(s)", detail=barriers)

    def score(self, pod: Pod, nodes: NodeView) -> Scores:
        def objections(taints: tuple[Taint, ...]) -> int:
            return len(untolerated((taint for taint in taints if taint.effect == PREFER_NO_SCHEDULE), pod.tolerations))

        def compute() -> Scores:
            counts = nodes.map_taints(objections)
            return counts if counts.any() else MAX_SCORE

        return nodes.derived((TaintToleration, pod.tolerations), compute) if nodes.any_taints else MAX_SCORE

    def normalize(self, scores: Ints) -> Ints:
        return MAX_SCORE - scaled_to_max(scores)
