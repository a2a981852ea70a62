"""Beside other schedulers and operators."""

from e2e import builders as b
from e2e.chaos.probes import metric
from e2e.waiting import wait_until

KOPF_FINALIZER = "kopf.zalando.org/KopfFinalizerMarker"


def test_room_is_held_briefly_for_pinned_pods_and_collisions_are_counted(cluster, start):
    berth = start()
    for name in ("comes", "never-comes"):
        cluster.add(b.pod(name, cpu="1", scheduler="default-scheduler", affinity=b.pinned_to("joining")))
    cluster.add(*(b.pod(f"web-{i}", cpu="1", labels={"app": "web"}) for i in range(4)))
    cluster.wait_decided(4)
    cluster.add(b.node("joining", cpu="4"), wait=False)
    cluster.wait_placed(2)
    cluster.api.bind("comes", "joining")
    assert len(cluster.placements(labels="app=web")) == 2
    cluster.wait_placed(3, labels="app=web", timeout=10)
    assert metric(berth, "berth_collisions_total") == 0

    cluster.api.bind("never-comes", "joining")
    wait_until(lambda: metric(berth, "berth_collisions_total") == 1, what="the collision to be counted")


def test_another_operators_finalizer_and_annotations_are_left_alone(cluster, proxy, start):
    guarded = b.pod("guarded", scheduler="another")
    guarded["metadata"]["finalizers"] = [KOPF_FINALIZER]
    cluster.add(guarded, b.node("a"), wait=False)
    try:
        start()
        cluster.api.delete("Pod", "guarded")
        cluster.add(b.pod("web"))
        cluster.wait_event("web", "Scheduled")
        assert proxy.seen(lambda exchange: "guarded" in exchange.request.path) == []
        assert cluster.pod("guarded")["metadata"]["finalizers"] == [KOPF_FINALIZER]
    finally:
        cluster.api.patch("Pod", "guarded", {"metadata": {"finalizers": None}})
