"""Which node and which victims."""

import pytest

from e2e import builders as b
from scheduler.config.documents import InputError
from tests.preemption.pods import HIGH, LOW, MID, WEB, budget, configured, nodes, outcome, pending, running

THEIRS = {"scheduler": "default-scheduler"}

# (priority, other fields) of the pods on the node that wins and on the one that loses; the preemptor needs a whole node
CHOICES = {
    "no violation before a low top priority": ([(MID, {})], [(LOW, {"labels": WEB})]),
    "fewer violations": ([(MID, {"labels": WEB})], [(LOW, {"labels": WEB})] * 2),
    "low top priority before few victims": ([(LOW, {})] * 3, [(MID, {})]),
    "few victims before a low plain sum": ([(MID, {})], [(MID, {}), (-MID, {})]),
    "low sum": ([(MID, {}), (LOW, {})], [(MID, {}), (LOW + 1, {})]),
    "few victims at the lowest priority there is": ([(-(2**31), {})], [(-(2**31), {})] * 2),
    "own pods before a late start": ([(LOW, {"age": 50})], [(LOW, THEIRS)]),
    "low priority before own pods": ([(LOW, THEIRS)], [(MID, {})]),
    "late start of the top victims": ([(MID, {"age": 5}), (LOW, {"age": 99})], [(MID, {"age": 9}), (LOW, {})]),
}


@pytest.mark.parametrize("names", ["ab", "ba"])
@pytest.mark.parametrize(("better", "worse"), CHOICES.values(), ids=CHOICES)
def test_node_choice(cluster, better, worse, names):
    cluster.add(*nodes("ab"), budget("web", WEB, allows=0, healthy=0))
    for node, pods in zip(names, (better, worse), strict=True):
        cluster.add(*(running(f"{node}{n}", node, priority, 1, **fields) for n, (priority, fields) in enumerate(pods)))
    cluster.add(pending("preemptor", HIGH, 4))
    assert outcome(cluster) == (names[0], {f"{names[0]}{n}" for n in range(len(better))})


@pytest.mark.parametrize(
    ("spared", "victim"),
    [({"priority": MID}, {"age": 9}), ({"age": 9}, {}), (THEIRS, {"age": 9})],
    ids=["higher priority", "earlier start", "another scheduler's"],
)
def test_who_is_put_back_first(cluster, spared, victim):
    pods = {"victim": victim, "spared": spared}
    cluster.add(*nodes("a"), *(running(name, "a", cpu=2, **{"priority": LOW} | each) for name, each in pods.items()))
    cluster.add(pending("preemptor", HIGH, 2))
    assert outcome(cluster) == ("a", {"victim"})


def test_every_node_is_examined(cluster):
    names = [f"node-{n}" for n in range(300)]
    cluster.add(*nodes(names), *(running(name, name, MID - (name == "node-217"), 4) for name in names))
    cluster.add(pending("preemptor", HIGH, 4))
    assert outcome(cluster) == ("node-217", {"node-217"})


def test_node_that_pre_filter_left_out_is_no_candidate(cluster):
    cluster.add(*nodes("ab"), running("low", "a", LOW, 4), running("mid", "b", MID, 4))
    cluster.add(pending("preemptor", HIGH, 4, affinity=b.pinned_to("b")))
    assert outcome(cluster) == ("b", {"mid"})


def test_two_nodes_of_a_zone_do_not_count_on_each_others_victims(cluster):
    cluster.add(*(b.node(name, labels={b.ZONE: "east"}) for name in "ab"))
    cluster.add(running("one", "a", LOW, 1, labels=WEB), running("two", "b", LOW, 1, labels=WEB))
    cluster.add(pending("preemptor", HIGH, 1, affinity=b.pod_anti_affinity(b.pod_term(WEB, b.ZONE))))
    assert outcome(cluster) == ("", set())


def test_pod_that_is_leaving_anyway_is_preferred_and_left_alone(cluster):
    cluster.add(*nodes("ab"), running("low", "a", 1, 4), running("leaving", "b", MID, 2), running("stays", "b", LOW, 2))
    cluster.terminate("leaving")
    cluster.add(pending("preemptor", HIGH, 2))
    assert outcome(cluster) == ("b", {"leaving"})
    assert (cluster.requests("patch", "delete"), cluster.events("leaving")) == ([], [])


def test_static_pod_is_no_victim(cluster):
    mirror = running("static", "a", LOW, 4)
    mirror["metadata"]["annotations"] = {"kubernetes.io/config.mirror": "hash"}
    cluster.add(*nodes("ab"), mirror, running("mid", "b", MID, 4), pending("preemptor", HIGH, 4))
    assert outcome(cluster) == ("b", {"mid"})


def test_kube_schedulers_sampling_arguments_are_accepted_and_a_misspelt_policy_is_not(cluster):
    cluster.start(configured(minCandidateNodesPercentage=1, minCandidateNodesAbsolute=1))
    with pytest.raises(InputError, match=r"args\.budgetPolicy: unknown value 'strict'; did you mean 'Strict'"):
        cluster.start(configured(budgetPolicy="strict"))
