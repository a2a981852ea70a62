"""A ReadWriteOncePod claim is freed by evicting the pod that has it."""

import time

import pytest

from e2e import builders as b
from e2e.preemption.story import HIGH, LOW, pod
from e2e.volumes import builders as storage
from e2e.waiting import wait_until

pytestmark = pytest.mark.usefixtures("scheduler")


def add_exclusive_claim(cluster, name):
    volume, exclusive = f"{cluster.namespace}-{name}", {"accessModes": ["ReadWriteOncePod"]}
    cluster.add(storage.volume(volume, **exclusive), storage.claim(name, volumeName=volume, **exclusive))

    def nudged():
        # If the controller met the claim before its volume, it would otherwise wait for its next sweep.
        nudge = {"metadata": {"annotations": {"nudged": str(time.monotonic())}}}
        time.sleep(0.1)
        return cluster.api.patch("PersistentVolumeClaim", name, nudge)["status"]["phase"]

    wait_until(nudged, "Bound".__eq__, what=f"claim {name} to be bound", timeout=30)


@pytest.mark.parametrize(
    "holders",
    [{"victim": ["one"]}, {"first": ["one"], "second": ["two"]}, {"victim": ["one", "two"]}],
    ids=["one pod", "two pods", "one pod with two claims"],
)
def test_holders_of_the_claims_are_evicted(cluster, holders):
    claims = [claim for held in holders.values() for claim in held]
    cluster.add(b.node("a"))
    for claim in claims:
        add_exclusive_claim(cluster, claim)
    cluster.run(pod("bystander", LOW), *(pod(name, LOW, volumes=b.claimed(*held)) for name, held in holders.items()))
    cluster.add(pod("preemptor", HIGH, volumes=b.claimed(*claims)))
    cluster.expect_preemption("preemptor", "a", *holders)
