"""Every filter says of a view with shared and trial pods what it would say if the cluster really were so."""

import numpy as np
import pytest

from scheduler.cache.view import NodeView, nominees_ahead_of
from scheduler.framework import ZONE, Domains, Requested, cluster_total
from scheduler.model.pod import parse_pod
from tests.generators import NAMESPACES, NODES, Dice

READ_OTHER_PODS = {"NodePorts", "NodeResourcesFit", "PodTopologySpread", "InterPodAffinity"}


def fill(cluster, dice):
    cluster.delete(*(raw for kind in ("Pod", "Node", "Namespace") for raw in cluster.all(kind).values()))
    cluster.add(*map(dice.node, NODES), *map(dice.namespace, NAMESPACES))
    cluster.add(*(dice.pod(f"r{index}", node=dice.choice(NODES)) for index in range(dice.choice([3, 10, 40]))))
    cluster.terminate(dice.choice(list(cluster.all())))
    for index in range(4):
        status = {"nominatedNodeName": dice.choice(NODES)}
        cluster.add(dice.pod(f"nominee{index}", scheduler="other") | {"status": status})
    cluster.settle()


def verdicts(profile, pod, nodes):
    """Each filter's reasons, for each node."""
    found = [{plugin.name: set() for plugin in profile.filter} for _ in range(len(nodes))]
    for plugin in profile.filter:
        for rejection in plugin.filter(pod, nodes):
            for index in np.broadcast_to(rejection.nodes, len(nodes)).nonzero()[0]:
                found[index][plugin.name].add(rejection.reason)
    return found


def really(cache, added, removed, name, ask):
    for pod in added:
        cache.set_resident(pod)
    for pod in removed:
        cache.remove_resident(pod.uid)
    answer = ask(NodeView(cache).named([name]))
    for pod in removed:
        cache.set_resident(pod)
    for pod in added:
        cache.remove_resident(pod.uid)
        cache.set_nominee(pod, pod.node_name)
    return answer


@pytest.mark.parametrize(("shares", "tries"), [(True, False), (False, True), (True, True)])
def test_a_what_if_equals_the_real_thing(cluster, shares, tries):
    dice, cache, profile = Dice(f"{shares}{tries}"), cluster.engine.state.cluster, cluster.profile()
    swayed = set()
    for _ in range(25):
        fill(cluster, dice)
        pods = [parse_pod(dice.pod("new") | {"metadata": metadata}) for metadata in newcomers(dice)]

        def ask(nodes, pods=pods):
            zones = Domains(nodes, ZONE, Requested("cpu", padded=True))
            totals = np.broadcast_arrays(
                zones.counts, zones.total, zones.minimum(), cluster_total(nodes, Requested("pods"))
            )
            uids = [{each.uid for each in nodes.pods_on(index)} for index in range(len(nodes))]
            return list(
                zip(np.transpose(totals).tolist(), uids, *(verdicts(profile, pod, nodes) for pod in pods), strict=True)
            )

        plain = cluster.engine.nodes.named(dice.sample(NODES, 4)) if dice.random() < 0.5 else cluster.engine.nodes
        shared = nominees_ahead_of(cache, pods[0]) if shares else None
        residents = cluster.engine.nodes.residents()
        victims = residents[np.array([tries and dice.random() < 0.6 for _ in residents])]
        before, what_if = ask(plain), ask(plain.sharing(shared).without(victims))
        added, removed = list(shared or ()), list(victims)
        for name, old, new in zip([each.name for each in plain], before, what_if, strict=True):
            assert [new] == really(cache, added, [pod for pod in removed if pod.node_name == name], name, ask)
            swayed |= {key for was, now in zip(old[2:], new[2:], strict=True) for key in was if was[key] != now[key]}
    assert swayed >= READ_OTHER_PODS


def newcomers(dice):
    return [{"name": "new", "uid": "new", "labels": dice.labels()} for _ in range(10)]


def test_a_set_that_pods_leave_step_by_step_equals_one_made_at_once(cluster):
    dice = Dice(0)
    for _ in range(10):
        fill(cluster, dice)
        chained = direct = cluster.engine.nodes.residents()
        while len(direct):
            goes = np.array([dice.random() < 0.3 for _ in direct])
            chained, direct = chained.less(direct[goes]), direct[~goes]
            tally = Requested(dice.choice(["cpu", "memory", "pods"]))
            assert chained.per_node(tally).tolist() == direct.per_node(tally).tolist()
            assert (len(chained), list(chained)) == (len(direct), list(direct))
