"""A scheduler that starts with a backlog, or with a configuration."""

from e2e.builders import configuration, node, pod, priority_class, profile


def test_backlog_is_served_by_priority(cluster, run_scheduler):
    cluster.add(node("a", cpu="2"))
    for name, value in [("low", 1), ("top", 1000), ("lower", -1), ("high", 100)]:
        # With preemption, a wrong order would be repaired and go unnoticed.
        cluster.add(priority_class(name, value, preempts=False), pod(name, cpu="1", priorityClassName=name))
    run_scheduler()
    assert cluster.wait_decided(4) == {"top": "a", "high": "a"}


def test_pods_bound_before_the_start_count(cluster, run_scheduler):
    cluster.add(node("a", cpu="4"), pod("waiting", cpu="3"), pod("running", cpu="3", node="a"))
    run_scheduler()
    cluster.wait_pending("waiting", "1 Insufficient cpu")


def test_each_profile_places_its_own_pods_in_its_own_way(cluster, run_scheduler):
    packing = profile(
        "packer",
        pluginConfig=[{"name": "NodeResourcesFit", "args": {"scoringStrategy": {"type": "MostAllocated"}}}],
    )
    reckless = profile(
        "reckless", plugins={"filter": {"disabled": [{"name": "NodeUnschedulable"}, {"name": "TaintToleration"}]}}
    )
    cluster.add(
        node("busy"),
        node("idle"),
        node("cordoned", unschedulable=True, labels={"repair": "yes"}),
        pod("resident", cpu="2", memory="8Gi", node="busy"),
        pod("spread-out", cpu="250m", memory="1Gi"),
        pod("packed", cpu="250m", memory="1Gi", scheduler="packer"),
        pod("careful", nodeSelector={"repair": "yes"}),
        pod("intruder", nodeSelector={"repair": "yes"}, scheduler="reckless"),
    )
    run_scheduler(configuration(profile("berth"), packing, reckless))
    assert cluster.wait_decided(5) == {
        "resident": "busy",
        "spread-out": "idle",
        "packed": "busy",
        "intruder": "cordoned",
    }
    assert cluster.wait_event("packed", "Scheduled")["reportingController"] == "packer"
