"""A PreFilter that names nodes: the others cost nothing, and names of absent nodes do no harm."""

import pytest

from e2e.builders import node, pinned_to, pod
from scheduler.framework import OnlyNodes, Remedy
from tests.calls import calls_in_scheduler
from tests.sample_plugins import only, plugin, with_plugins


def naming(name, *names):
    return plugin(name, pre_filter=lambda *_: OnlyNodes(names))


@pytest.fixture(autouse=True)
def three_nodes(cluster):
    cluster.add(*(node(name, cpu="1") for name in "abc"))


def test_filters_see_only_the_nodes_that_every_pre_filter_names(cluster):
    seen = []
    look = plugin("Look", filter=lambda _, nodes: seen.extend(each.name for each in nodes) or ())
    cluster.start(plugins=[naming("One", "a", "b"), naming("Two", "b", "c"), look])
    cluster.add(pod("web"))
    cluster.settle()
    assert seen == ["b"]


def test_the_nodes_left_out_are_counted_under_the_plugins_that_named_others(cluster):
    cluster.start(plugins=[naming("Two", "b", "c"), naming("One", "a", "b")])
    cluster.add(pod("web", cpu="2"))
    cluster.settle()
    assert cluster.why_pending("web") == (
        "0/3 nodes are available: 1 Insufficient cpu, 2 node(s) didn't satisfy plugin(s) [One Two]."
    )


def test_a_node_left_out_is_no_candidate_for_preemption(cluster):
    candidates = []

    def look(_, diagnosis):
        candidates.extend(each.name for each in diagnosis.candidates)
        return Remedy()

    cluster.start(with_plugins(postFilter=only("Look")), plugins=[plugin("Look", post_filter=look)])
    cluster.add(*(pod(f"on-{name}", cpu="1", node=name) for name in "abc"))
    cluster.add(pod("web", cpu="1", affinity=pinned_to("b")))
    cluster.settle()
    assert candidates == ["b"]


def test_a_pinned_decision_does_no_more_work_among_more_nodes(cluster):
    def work(name):
        cluster.settle()
        cluster.add(pod(name, cpu="1m", affinity=pinned_to("a")))
        return calls_in_scheduler(cluster.settle)

    work("warm-up")
    among_few = work("first")
    cluster.add(*(node(f"n{index}") for index in range(300)))
    assert work("second") <= among_few


def test_the_name_of_an_absent_node_hides_no_other(cluster):
    cluster.start(plugins=[naming("Some", "absent", "b", "gone")])
    cluster.add(pod("web"))
    cluster.settle()
    assert cluster.placements() == {"web": "b"}


def test_a_pod_pinned_to_an_absent_node_waits_for_it_and_holds_up_no_other(cluster):
    cluster.add(pod("pinned", affinity=pinned_to("late")), pod("other"))
    cluster.settle()
    assert cluster.pending() == {"pinned"}
    assert cluster.condition("pinned").reason == "Unschedulable"
    assert (
        cluster.why_pending("pinned") == "0/3 nodes are available: 3 node(s) didn't satisfy plugin(s) [NodeAffinity]."
    )
    cluster.add(node("late"))
    cluster.settle()
    assert cluster.placements()["pinned"] == "late"
