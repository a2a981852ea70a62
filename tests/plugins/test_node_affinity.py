import pytest

from e2e.builders import expression, node, node_affinity, node_term, pinned_to, pod
from tests.calls import calls_in_scheduler
from tests.plugins.asking import fitting, scores, verdict
from tests.sample_plugins import only, with_args, with_plugins


def size(operator, *values):
    return node_term(expression("size", operator, *values))


def name(operator, *values):
    return {"matchFields": [expression("metadata.name", operator, *values)]}


@pytest.fixture(autouse=True)
def sized_nodes(cluster):
    cluster.add(
        *(node(name, labels={"size": size}) for name, size in [("a", "2"), ("b", "10"), ("c", "big")]), node("d")
    )


MALFORMED = {
    "no requirement": {},
    "In without values": size("In"),
    "NotIn without values": size("NotIn"),
    "a value that no label can have": size("NotIn", "not valid!"),
    "Exists with values": size("Exists", "2"),
    "Gt with a word": size("Gt", "big"),
    "Gt with two values": size("Gt", "1", "2"),
    "Lt beyond 64 bits": size("Lt", "9" * 30),
    "a field with two values": name("NotIn", "x", "y"),
}
RULES = {
    "none": ({}, "abcd"),
    "a selector": ({"nodeSelector": {"size": "10"}}, "b"),
    "a selector with an empty value": ({"nodeSelector": {"size": ""}}, ""),
    "In": ({"affinity": node_affinity(size("In", "2", "big", "unused"))}, "ac"),
    "NotIn": ({"affinity": node_affinity(size("NotIn", "2"))}, "bcd"),
    "Exists": ({"affinity": node_affinity(size("Exists"))}, "abc"),
    "DoesNotExist": ({"affinity": node_affinity(size("DoesNotExist"))}, "d"),
    "Gt": ({"affinity": node_affinity(size("Gt", "2"))}, "b"),
    "Lt": ({"affinity": node_affinity(size("Lt", "10"))}, "a"),
    "a name": ({"affinity": pinned_to("c")}, "c"),
    "all but a name": ({"affinity": node_affinity(name("NotIn", "c"))}, "abd"),
    "either of two names": ({"affinity": node_affinity(name("In", "a"), name("In", "absent"))}, "a"),
    "a name or a label": ({"affinity": node_affinity(name("In", "d"), size("In", "2"))}, "ad"),
    "a name and a label": ({"affinity": node_affinity(name("In", "d") | size("In", "2"))}, ""),
    "a selector and affinity": ({"nodeSelector": {"size": "2"}, "affinity": node_affinity(size("Gt", "2"))}, ""),
    **{f"{why}, alone": ({"affinity": node_affinity(term)}, "") for why, term in MALFORMED.items()},
    **{
        f"{why}, and a sound term": ({"affinity": node_affinity(term, size("In", "2"))}, "a")
        for why, term in MALFORMED.items()
    },
}


@pytest.mark.parametrize(("spec", "fits"), RULES.values(), ids=RULES)
def test_required_rules_hold_with_and_without_pre_filter(cluster, spec, fits):
    assert fitting(cluster, pod("web", **spec)) == fits
    cluster.start(with_plugins(preFilter=only()))
    assert fitting(cluster, pod("web", **spec)) == fits


def test_rules_are_not_worked_through_again_for_each_node(cluster):
    web = pod("web", nodeSelector={"size": "10"}, affinity=node_affinity(size("Gt", "2"), size("In", "big")))

    def work_after(indexes):
        cluster.add(*(node(f"n{index}", labels={"size": "10"}) for index in indexes))
        verdict(cluster, web)
        return calls_in_scheduler(lambda: verdict(cluster, web))

    among_few = work_after(range(10))
    assert work_after(range(10, 300)) <= among_few


def test_two_names_in_one_term_conflict(cluster):
    both = {"matchFields": [expression("metadata.name", "In", each) for each in "ab"]}
    message = verdict(cluster, pod("web", affinity=node_affinity(both))).message()
    assert message == "0/4 nodes are available: pod affinity terms conflict."


def test_preferences_add_up_and_a_malformed_one_counts_for_nothing(cluster):
    preferred = [(10, size("Exists")), (30, size("Gt", "2")), (100, size("Gt", "big"))]
    assert scores(cluster, pod("web", affinity=node_affinity(preferred=preferred)), "NodeAffinity") == [25, 100, 25, 0]


def test_added_affinity_binds_every_pod_of_the_profile(cluster):
    added = node_affinity(size("Exists"), preferred=[(1, size("In", "big"))])["nodeAffinity"]
    cluster.start(with_args("NodeAffinity", {"addedAffinity": added}))
    assert fitting(cluster, pod("web")) == "abc"
    assert scores(cluster, pod("web"), "NodeAffinity") == [0, 0, 100, 0]
    assert verdict(cluster, pod("web", nodeSelector={"size": "0"})).reasons() == {
        "node(s) didn't match scheduler-enforced node affinity": 1,
        "node(s) didn't match Pod's node affinity/selector": 3,
    }
