"""A user's plugins, as an installed package would have them. Only the scheduler under test imports this."""

import numpy as np

from scheduler.framework import FilterPlugin, PreBindPlugin, Rejection


class Tokens(FilterPlugin):
    """Each node has one token, and every pod on it takes one. A pod's `tokens` label says how it is turned away."""

    def pre_filter(self, pod, nodes):
        return self._reject(pod, nodes) if pod.labels.get("tokens") == "in-pre-filter" else None

    def filter(self, pod, nodes):
        if pod.labels.get("tokens") != "in-pre-filter":
            yield self._reject(pod, nodes)

    def _reject(self, pod, nodes):
        spent = np.array([len(nodes.pods_on(index)) >= 1 for index in range(len(nodes))], bool)
        return Rejection(spent, "node(s) had no token", eviction_helps=pod.labels.get("tokens") != "for-good")


class FailingPreBind(PreBindPlugin):
    async def pre_bind(self, pod, node_name):
        return "told to fail" if "fails" in pod.labels else None
