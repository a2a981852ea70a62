from random import Random

import numpy as np
import pytest

from e2e import builders as b
from plugins.gpu_packing import demand
from scheduler.config.documents import InputError
from scheduler.framework import SKIP
from scheduler.model.pod import parse_pod
from tests.gpu.builders import GPU, node, packing, place, pod, service

WEB = {"app": "web"}
FPGA = "example.com/fpga"


@pytest.fixture
def cluster(cluster):
    cluster.start(packing())
    return cluster


def plugin_of(cluster):
    cluster.settle()
    return cluster.engine.profiles["berth"].plugins["GpuPacking"]


def parsed(cluster, raw):
    cluster.add(raw | {"spec": raw["spec"] | {"schedulerName": "another"}})
    return parse_pod(cluster.get(raw["metadata"]["name"]))


@pytest.mark.parametrize("resource", [GPU, FPGA])
@pytest.mark.parametrize("packs", [True, False])
def test_whole_nodes_stay_free_before_any_large_pod_is_seen(cluster, resource, packs):
    cluster.start(packing() if packs else None)
    cluster.add(*(node(name, 4, resource=resource) for name in "abc"))
    place(cluster, *(pod(f"small-{index}", 1, resource=resource) for index in range(4)))
    place(cluster, *(pod(f"large-{index}", 4, resource=resource) for index in range(2)))
    assert cluster.pending() == (set() if packs else {"large-0", "large-1"})


def test_replicas_are_packed_in_spite_of_default_spreading(cluster):
    cluster.add(service(WEB), *(node(name, 8) for name in "abc"))
    assert len(set(place(cluster, *(pod(f"web-{index}", 1, labels=WEB) for index in range(8))))) == 1


def test_whole_nodes_stay_free_beside_daemons(cluster):
    cluster.add(*(node(name, 4) for name in "abc"), *(pod(f"daemon-{name}", 0, 2, 4, node=name) for name in "abc"))
    assert len(set(place(cluster, *(pod(f"small-{index}", 1) for index in range(4))))) == 1


def test_the_rare_large_node_is_used_last(cluster):
    cluster.add(node("large", 8, 128, 1024), *(node(f"usual-{index}", 8) for index in range(3)))
    assert "large" not in place(cluster, *(pod(f"job-{index}", 8, 32, 128) for index in range(3)))


@pytest.mark.parametrize(("cpu", "memory"), [(28, 16), (4, 120)])
def test_a_greedy_pod_goes_where_it_strands_no_gpu(cluster, cpu, memory):
    cluster.add(node("many-left", 8, 40, 160), node("one-left", 8, 64, 256))
    cluster.add(pod("a", 1, node="many-left"), *(pod(f"b-{index}", 1, node="one-left") for index in range(7)))
    assert place(cluster, pod("greedy", 1, cpu, memory)) == ["one-left"]


@pytest.mark.parametrize(("usual", "home"), [((16, 8), "memory-rich"), ((2, 100), "cpu-rich")])
def test_the_room_that_the_clusters_pods_need_is_kept(cluster, usual, home):
    cluster.add(node("cpu-rich", 1, 32, 32), node("memory-rich", 1, 8, 256), node("full", 4, 64, 512))
    cluster.add(*(pod(f"usual-{index}", 1, *usual, node="full", scheduler="another") for index in range(4)))
    assert place(cluster, pod("modest", 1, 1, 1)) == [home]


def test_shapes_are_forgotten_when_their_pods_are_replaced(cluster):
    cluster.add(node("cpu-rich", 1, 32, 32), node("memory-rich", 1, 8, 256), node("full", 1, 64, 512))
    cluster.add(pod("old", 1, 16, 8, node="full"))
    assert place(cluster, pod("first", 1, 1, 1)) == ["memory-rich"]
    cluster.delete("old", "first")
    cluster.add(pod("new", 1, 2, 100, node="full"))
    cluster.advance(demand.MAX_AGE_SECONDS)
    assert place(cluster, pod("second", 1, 1, 1)) == ["cpu-rich"]


@pytest.mark.parametrize("taken", [0, 8])
def test_pods_without_gpus_keep_off_gpu_nodes_until_nothing_else_fits(cluster, taken):
    cluster.add(service(WEB), node("gpus", 8, 128, 512), node("plain", 0, 16, 64), pod("job", taken, node="gpus"))
    assert place(cluster, *(pod(f"web-{index}", 0, labels=WEB) for index in range(5))) == ["plain"] * 4 + ["gpus"]


def test_a_pod_without_gpus_that_must_use_a_gpu_node_takes_the_one_with_none_free(cluster):
    cluster.add(node("free", 4), node("taken", 4), *(pod(f"job-{index}", 1, node="taken") for index in range(4)))
    assert place(cluster, pod("batch", 0, 40)) == ["taken"]


def test_a_gpu_pod_keeps_off_other_devices(cluster):
    both = b.node("both", cpu="64", memory="256Gi", resources={GPU: "4", FPGA: "2"})
    cluster.add(both, node("gpus", 4), pod("first", 1, node="both"))
    assert place(cluster, pod("second", 1)) == ["gpus"]


def test_a_resource_that_nobody_uses_leaves_pods_spread(cluster):
    cluster.add(*(node(name, 1000, resource="example.com/kvm") for name in "abc"))
    assert len(set(place(cluster, *(pod(f"web-{index}", 0, 16) for index in range(3))))) == 3


def test_only_the_named_resources_count(cluster):
    cluster.start(packing(resources=[GPU]))
    cluster.add(node("fpgas", 2, resource=FPGA), node("gpus", 2, 128, 512), node("plain", 0, 8, 32))
    assert place(cluster, pod("web", 0)) == ["fpgas"]


@pytest.mark.parametrize("name", ["cpu", "hugepages-2Mi", "nvidia.com/g p u"])
def test_other_resources_are_refused(cluster, name):
    with pytest.raises(InputError, match=r"pluginConfig\[0\]\.args\.resources"):
        cluster.start(packing(resources=[name]))


@pytest.mark.parametrize(
    "wish",
    [
        {"affinity": b.node_affinity(preferred=[(1, b.node_term(b.expression(b.HOSTNAME, "In", "empty")))])},
        {"affinity": b.pod_anti_affinity(preferred=[(1, b.pod_term(WEB))])},
        {"topologySpreadConstraints": [b.spread(WEB, b.HOSTNAME, hard=False)]},
    ],
)
def test_a_pods_own_preferences_come_first(cluster, wish):
    cluster.add(node("begun", 8), node("empty", 8), pod("first", 1, node="begun", labels=WEB))
    assert place(cluster, pod("plain", 1), pod("choosy", 1, labels=WEB, **wish)) == ["begun", "empty"]


def test_prefer_no_schedule_comes_first(cluster):
    cluster.add(node("begun", 8, 512, 2048, taints=[b.taint("old", effect="PreferNoSchedule")]), node("empty", 8, 8))
    cluster.add(pod("first", 7, node="begun"))
    tolerant = pod("tolerant", 1, tolerations=[b.toleration("old")])
    assert place(cluster, tolerant) == ["begun"]
    cluster.delete(tolerant)
    assert place(cluster, pod("plain", 1)) == ["empty"]


def test_the_plugin_is_skipped_while_no_node_has_devices(cluster):
    cluster.add(node("plain", 0))
    plugin, probe = plugin_of(cluster), parsed(cluster, pod("probe", 0))
    assert plugin.pre_score(probe, cluster.engine.nodes) is SKIP
    assert plugin.score(probe, cluster.engine.nodes).tolist() == [100]
    cluster.add(node("gpus", 1))
    cluster.settle()
    assert plugin.score(probe, cluster.engine.nodes).tolist() == [100, 0]
    cluster.delete("gpus", kind="Node")
    cluster.settle()
    assert plugin.pre_score(probe, cluster.engine.nodes) is SKIP


@pytest.mark.filterwarnings("error")
def test_odd_amounts_get_valid_scores(cluster):
    cluster.add(node("huge", 10**18, 10**12, 10**9), node("overcommitted", 1, 1, 1), node("lost-its-gpus", 0))
    cluster.add(b.node("bare", cpu=None, memory=None, resources={GPU: "2"}))
    cluster.add(pod("a", 4, node="overcommitted"), pod("b", 2, node="lost-its-gpus"), pod("c", 1, 0, 0, node="huge"))
    assert None not in place(cluster, pod("only-gpus", 1, 0, 0), pod("nothing", 0, 0, 0), pod("vast", 10**9))


def test_learning_is_bounded_and_seldom(cluster, monkeypatch):
    monkeypatch.setattr(demand, "MAX_SAMPLED_PODS", 100)
    cluster.add(*(node(f"node-{index}", 100 + index, 10**5, 10**5) for index in range(30)))
    cluster.add(*(pod(f"old-{index}", 1 + index % 7, 1 + index, node=f"node-{index % 30}") for index in range(200)))
    lessons, typical = [], demand._typical

    def recorded(shapes, limit):
        shapes = list(shapes)
        kept, shares = typical(shapes, limit)
        lessons.append((len(shapes), kept.shape[1]))
        return kept, shares

    monkeypatch.setattr(demand, "_typical", recorded)
    assert None not in place(cluster, *(pod(f"new-{index}", 1) for index in range(20)))
    assert lessons == [(100, demand.MAX_POD_SHAPES), (30, demand.MAX_NODE_SHAPES)]


@pytest.mark.parametrize("seed", range(5))
def test_judging_equal_nodes_once_changes_nothing(seed):
    free = np.random.default_rng(seed).integers(0, 3, (3, 40)).astype(np.float32)
    distinct, places = demand._distinct(free)
    assert (distinct[:, places] == free).all()
    assert distinct.shape == np.unique(free, axis=1).shape


@pytest.mark.parametrize("seed", range(2))
def test_a_mixed_stream_leaves_far_fewer_gpus_idle_than_by_default(cluster, seed):
    """Its sizes are unlike those of the benchmark's trace."""
    sizes = [(6, 72, 288)] * 16 + [(3, 18, 96)] * 8 + [(3, 90, 360)] * 8 + [(0, 48, 192)] * 4
    shapes = [(1, 4, 16)] * 8 + [(1, 10, 40)] * 5 + [(1, 24, 64)] * 2 + [(3, 30, 120), (6, 50, 200), (0, 16, 64)]
    cluster.add(*(node(f"node-{index}", *size) for index, size in enumerate(sizes)))
    total, random, stream = sum(size[0] for size in sizes), Random(seed), []
    while sum(shape[0] for shape in stream) < total:
        stream.append(random.choice(shapes))

    def idle(configuration):
        cluster.start(configuration)
        pods = [pod(f"pod-{index:03}", *shape) for index, shape in enumerate(stream)]
        homes = place(cluster, *pods)
        cluster.delete(*pods)
        return total - sum(shape[0] for shape, home in zip(stream, homes, strict=True) if home)

    assert idle(packing()) < idle(None) / 2
