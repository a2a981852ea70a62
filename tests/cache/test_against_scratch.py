"""After any sequence of adds, updates, deletes and relists, the cache says what a new one would."""

from collections import Counter

import pytest

from e2e.builders import HOSTNAME, label_selector
from scheduler.cache.cluster import Cluster
from scheduler.cache.view import NodeView, nominees_ahead_of
from scheduler.framework import NAMESPACE, Holding, LabelSelector, Matching, NodeFunction, PodQuery
from scheduler.model.node import parse_node
from scheduler.model.pod import parse_pod
from tests.churn import WATCHES, Churn
from tests.generators import KEYS, Dice


def from_scratch(cluster):
    cache = Cluster()
    for name, raw in cluster.all("Namespace").items():
        cache.store(NAMESPACE).put(("", name), NAMESPACE.parse(raw))
    for raw in cluster.all("Node").values():
        cache.set_node(parse_node(raw))
    for pod in map(parse_pod, cluster.all().values()):
        if pod.node_name and not pod.finished:
            cache.set_resident(pod)
        elif pod.nominated_node and not pod.finished:
            cache.set_nominee(pod, pod.nominated_node)
    return cache


def digest(node, pods):
    return hash((node.cordoned, frozenset((pod.uid, str(pod.labels), pod.terminating) for pod in pods)))


class Questions:
    def __init__(self, dice):
        selectors = [LabelSelector.model_validate(label_selector(dice.selector())).selector for _ in range(4)]
        scopes = [None, frozenset(["default"]), frozenset(["default", "other"])]
        self.matches = [(PodQuery(dice.choice(scopes), each), dice.random() < 0.5) for each in selectors]
        self.probe = parse_pod(dice.pod("probe") | {"metadata": {"name": "probe", "uid": "", "labels": {"app": "web"}}})

    def put_to(self, cache, function):
        """All that a view can tell, by node name."""
        nodes = NodeView(cache)
        columns = {
            "node": list(nodes),
            "cordoned": nodes.cordoned,
            "hash": nodes.name_hashes,
            "taints": nodes.map_taints(len),
            "image": nodes.image_bytes("big:1"),
            "function": nodes.evaluate(function),
            "pods": [{pod.uid: pod for pod in nodes.pods_on(index)} for index in range(len(nodes))],
            **{("allocatable", name): nodes.allocatable(name) for name in ("cpu", "pods", "example.com/gpu")},
            **{key: nodes.map_label(key, hash) for key in KEYS},
            **{("charge", key): nodes.count(Holding({key: 1})) for key in cache.charged.sums},
            **{each: nodes.count(Matching(each[0], with_terminating=each[1])) for each in self.matches},
        }
        names = [node.name for node in nodes]
        answers = {label: dict(zip(names, column, strict=True)) for label, column in columns.items()}
        for label, pods in [("residents", nodes.residents()), ("nominees", nominees_ahead_of(cache, self.probe))]:
            facts = zip(pods, pods.rows, pods.priorities, pods.start_seconds, strict=True) if pods else ()
            answers[label] = {pod.uid: (names[row], *rest) for pod, row, *rest in facts}
        return answers | {"terms": Counter(nodes.terms_matching(self.probe)), "any taints": nodes.any_taints}


def assert_counts_add_up(answers, questions):
    """Guards against a mistake that an old cache and a new one would share."""
    for name, pods in answers["pods"].items():
        assert answers[HOSTNAME][name] == hash(name)
        for key, amount in sum((Counter(pod.charges) for pod in pods.values()), Counter()).items():
            assert answers["charge", key][name] == amount
        for query, with_terminating in questions.matches:
            counted = [pod for pod in pods.values() if with_terminating or not pod.terminating]
            assert answers[query, with_terminating][name] == sum(query.matches(p.namespace, p.labels) for p in counted)


@pytest.mark.parametrize("seed", range(25))
def test_the_cache_equals_one_built_from_scratch(cluster, seed):
    dice = Dice(seed)
    churn, questions, function = Churn(cluster, dice, scheduler="other"), Questions(dice), NodeFunction(digest)
    cache = cluster.engine.state.cluster
    for _ in range(25):
        for _ in range(dice.randrange(1, 12)):
            dice.choices([churn.step, churn.disturb_watches, cache.sweep, cluster.settle], [10, 3, 1, 3])[0]()
        cluster.release(*dice.sample(WATCHES, len(WATCHES)))
        cluster.settle()
        answers = questions.put_to(cache, function)
        assert answers == questions.put_to(from_scratch(cluster), NodeFunction(digest))
        assert_counts_add_up(answers, questions)
