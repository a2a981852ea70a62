"""`simulate` and `explain` run the same engine, so they only have to give it the whole gang."""

from e2e.builders import node, pod
from e2e.gangs.builders import gang, indexed_job, member, pod_group
from tests.offline.objects import served

FITS_TWO = "gang fits 2 of 3: Insufficient cpu"


def test_simulate_places_a_job_whole_or_not_at_all(berth):
    objects = [node("a"), pod_group("train", 3), indexed_job("train", 3, cpu="2"), pod("ordinary", cpu="1")]
    run = berth.simulate(objects)
    assert run.nodes_of == {"ordinary": "a"} and len(run.why) == 3
    assert all(message.startswith("gang fits") for message in run.why.values())
    assert not berth.simulate([node("b"), *objects]).why


def test_simulate_says_that_a_group_is_missing(berth):
    assert berth.simulate([node("a"), member("p", "g")]).why == {"p": "PodGroup default/g not found"}


def test_explain_judges_the_gang_and_suggests_only_what_lets_it_all_fit(berth):
    group, *pods = gang("g", 3, cpu="2")
    found = berth.explain("g-0", [node("a"), group, *map(served, pods)])
    assert (found["verdict"], found["message"]) == ("Pending", FITS_TWO)
    assert [each["change"] for each in found["suggestions"]] == ["Add a node like a"]


def test_explain_counts_a_member_that_has_succeeded(berth):
    objects = [node("a"), pod_group("g", 2), served(member("new", "g"))]
    assert berth.explain("new", objects)["verdict"] == "Pending"
    done = served(member("old", "g", node="a"), phase="Succeeded")
    assert berth.explain("new", [*objects, done])["verdict"] == "Fits"


def test_explain_makes_all_the_pods_of_a_workload_that_is_a_gang(berth):
    manifests = [pod_group("train", 3), indexed_job("train", 3, cpu="2")]
    assert berth.json("explain", "-f", manifests, "--from", [node("a")])["message"] == FITS_TWO
    assert berth.json("explain", "-f", manifests, "--from", [node("a"), node("b")])["verdict"] == "Fits"
