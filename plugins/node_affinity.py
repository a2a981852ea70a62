from collections.abc import Iterator

import numpy as np
from pydantic import field_validator

from scheduler.framework import (
    SKIP,
    Arguments,
    Change,
    FilterPlugin,
    Ints,
    NodeAffinityRules,
    NodeView,
    OnlyNodes,
    Pod,
    Rejection,
    ScorePlugin,
    Skip,
    match_required_affinity,
    match_selector,
    match_term,
    qualified_name,
    scaled_to_max,
)


class NodeAffinity(FilterPlugin, ScorePlugin):
    """Honours `nodeSelector` and node affinity. `addedAffinity` applies to every pod of the profile as well."""

    class Args(Arguments):
        added_affinity: NodeAffinityRules = NodeAffinityRules()

        @field_validator("added_affinity")
        @classmethod
        def _refuse_malformed(cls, rules: NodeAffinityRules) -> NodeAffinityRules:
            required = rules.required.node_selector_terms if rules.required else ()
            for term in (*required, *(each.preference for each in rules.preferred)):
                for expression in term.requirements:
                    qualified_name(expression.key)
                    if not expression.is_well_formed():
                        raise ValueError(f"{expression.key!r} {expression.operator} can't take {[*expression.values]}")
            return rules

    args: Args
    wakes_on = Change.NODE_LABELS

    def pre_filter(self, pod: Pod, nodes: NodeView) -> Skip | Rejection | OnlyNodes | None:
        if pod.node_affinity.required is None:
            return None if pod.node_selector or self.args.added_affinity.required else SKIP
        names = pod.node_affinity.required.named_nodes()
        if names is None:
            return None
        return OnlyNodes(names) if names else Rejection(True, "pod affinity terms conflict")

    def filter(self, pod: Pod, nodes: NodeView) -> Iterator[Rejection]:
        if enforced := self.args.added_affinity.required:
            yield Rejection(~match_selector(nodes, enforced), "node(s) didn't match scheduler-enforced node affinity")
        reason = "node(s) didn't match Pod's node affinity/selector"
        yield Rejection(~match_required_affinity(nodes, pod), reason, detail=lambda i: _mismatch(pod, nodes, i))

    def pre_score(self, pod: Pod, nodes: NodeView) -> Skip | None:
        return None if pod.node_affinity.preferred or self.args.added_affinity.preferred else SKIP

    def score(self, pod: Pod, nodes: NodeView) -> Ints:
        scores = np.zeros(len(nodes), np.int64)
        for each in (*self.args.added_affinity.preferred, *pod.node_affinity.preferred):
            scores += each.weight * match_term(nodes, each.preference)
        return scores

    def normalize(self, scores: Ints) -> Ints:
        return scaled_to_max(scores)


def _mismatch(pod: Pod, nodes: NodeView, index: int) -> str:
    """The labels that the selector misses, and those that the required affinity looks at."""
    labels, required = nodes[index].labels, pod.node_affinity.required

    def label(key: str) -> str:
        return f"{key}={labels[key]}" if key in labels else f"no label {key}"

    misses = [f"has {label(k)}, needs {k}={value}" for k, value in pod.node_selector.items() if labels.get(k) != value]
    if required and not match_selector(nodes, required)[index]:
        keys = dict.fromkeys(each.key for term in required.node_selector_terms for each in term.match_expressions)
        misses.append("outside the required node affinity" + (f" (has {', '.join(map(label, keys))})" if keys else ""))
    return "; ".join(misses)
