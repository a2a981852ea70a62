"""Node selectors and tolerations, evaluated on a view."""

import numpy as np

from scheduler.cache.columns import Mask
from scheduler.cache.view import NodeView
from scheduler.model.node_selectors import NodeExpression, NodeSelector, NodeSelectorTerm, label_integer
from scheduler.model.pod import Pod
from scheduler.model.taints import first_barrier


def _match_expression(nodes: NodeView, expression: NodeExpression) -> Mask:
    key, operator = expression.key, expression.operator
    if operator in ("Gt", "Lt"):
        bound, sign = int(expression.values[0]), 1 if operator == "Gt" else -1

        def beyond_bound(value: str | None) -> bool:
            number = label_integer(value)
            return number is not None and sign * number > sign * bound

        return nodes.map_label(key, beyond_bound).astype(np.bool_)
    found = nodes.has_label(key, expression.values or None)
    return found if operator in ("In", "Exists") else ~found


def match_term(nodes: NodeView, term: NodeSelectorTerm) -> Mask:
    matches = np.full(len(nodes), term.is_usable)
    if term.is_usable:
        for expression in term.match_expressions:
            matches &= _match_expression(nodes, expression)
        for field in term.match_fields:
            matches &= nodes.has_name(field.values) == (field.operator == "In")
    return matches


def match_selector(nodes: NodeView, selector: NodeSelector) -> Mask:
    matches = np.zeros(len(nodes), np.bool_)
    for term in selector.node_selector_terms:
        matches |= match_term(nodes, term)
    return matches


def match_required_affinity(nodes: NodeView, pod: Pod) -> Mask:
    """The nodes that satisfy both the pod's `nodeSelector` and its required node affinity."""
    required = pod.node_affinity.required

    def compute() -> Mask:
        matches = np.ones(len(nodes), np.bool_) if required is None else match_selector(nodes, required)
        for key, value in pod.node_selector.items():
            matches &= nodes.has_label(key, [value])
        return matches

    return nodes.derived((match_required_affinity, required, *pod.node_selector.items()), compute).copy()


def match_tolerations(nodes: NodeView, pod: Pod) -> Mask:
    """The nodes whose taints let the pod in."""

    def compute() -> Mask:
        return nodes.map_taints(lambda taints: first_barrier(taints, pod.tolerations) is None).astype(np.bool_)

    return nodes.derived((match_tolerations, pod.tolerations), compute).copy()
