from e2e.builders import node, pod
from scheduler.core import plugin_timer


def test_oldest_pending_pod_leaves_out_gated_and_bound_pods(cluster):
    cluster.add(node("a", cpu="1"), pod("bound", cpu="1"), pod("gated", schedulingGates=[{"name": "wait"}]))
    cluster.settle()
    cluster.advance(100)
    assert cluster.metric("berth_oldest_pending_pod_seconds") == 0

    cluster.add(pod("waiting", cpu="1"))
    cluster.settle()
    cluster.advance(30)
    assert 30 <= cluster.metric("berth_oldest_pending_pod_seconds") < 100


def test_plugins_are_timed_once_a_period_however_many_pods_come(cluster, monkeypatch):
    def samples(point):
        name = "scheduler_plugin_execution_duration_seconds_count"
        return cluster.metric(name, extension_point=point, plugin="NodeResourcesFit")

    cluster.add(node("a"), node("b"))
    for period in (1, 2):
        monkeypatch.setattr(plugin_timer, "perf_counter", lambda now=period: now)
        cluster.add(*(pod(f"pod-{period}-{index}", cpu="10m") for index in range(20)))
        cluster.settle()
        assert samples("Filter") == samples("Score") == period
