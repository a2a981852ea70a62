from collections import Counter
from pathlib import Path

import pytest
import yaml

from e2e import builders as b
from tests.gpu.builders import node, place, pod, service

PROFILES = Path(__file__).parents[2] / "deploy" / "profiles"
WEB = {"app": "web"}


def start(cluster, name):
    cluster.start(yaml.safe_load((PROFILES / f"{name}.yaml").read_text()))


def crowds(homes):
    assert None not in homes
    return sorted(Counter(homes).values())


def test_spread_is_the_default(cluster):
    default = cluster.config
    start(cluster, "spread")
    assert cluster.config.profiles == default.profiles


@pytest.mark.parametrize(("name", "expected"), [("spread", [2, 2, 2]), ("bin-pack", [2, 4]), ("gpu", [2, 2, 2])])
@pytest.mark.parametrize("shape", [(16, 64), (16, 1)])
def test_replicas_without_gpus(cluster, name, expected, shape):
    start(cluster, name)
    cluster.add(service(WEB), *(node(each, 0) for each in "abc"))
    assert crowds(place(cluster, *(pod(f"web-{index}", 0, *shape, labels=WEB) for index in range(6)))) == expected


def test_bin_pack_honours_a_pods_own_soft_spreading(cluster):
    start(cluster, "bin-pack")
    cluster.add(*(node(each, 0) for each in "abc"))
    own = {"labels": WEB, "topologySpreadConstraints": [b.spread(WEB, b.HOSTNAME, hard=False)]}
    assert crowds(place(cluster, *(pod(f"web-{index}", 0, **own) for index in range(3)))) == [1, 1, 1]


def test_gpu_fills_one_gpu_node_at_a_time_and_only_with_gpu_pods(cluster):
    start(cluster, "gpu")
    cluster.add(node("plain", 0, 8, 32), *(node(each, 4) for each in "abc"))
    assert crowds(place(cluster, *(pod(f"job-{index}", 1) for index in range(6)))) == [2, 4]
    assert place(cluster, pod("web", 0)) == ["plain"]


@pytest.mark.parametrize("point", ["multiPoint", "score"])
@pytest.mark.parametrize(("entry", "weight"), [({}, 3), ({"weight": 1}, 1)])
def test_a_given_weight_replaces_the_plugins_own(cluster, point, entry, weight):
    cluster.start(b.configuration(b.profile(plugins={point: {"enabled": [{"name": "GpuPacking", **entry}]}})))
    assert cluster.config.profiles[0].points["score"]["GpuPacking"] == weight
