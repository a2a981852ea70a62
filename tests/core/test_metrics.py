import pytest
from prometheus_client import generate_latest
from prometheus_client.parser import text_string_to_metric_families

from e2e.builders import configuration, node, pod, profile, taint
from tests.sample_plugins import NO_PREEMPTION, with_plugins


def by_label(cluster, name, label):
    families = text_string_to_metric_families(generate_latest(cluster.engine.registry).decode())
    return {each.labels[label]: each.value for family in families for each in family.samples if each.name == name}


def test_every_profile_s_results_start_at_zero(cluster):
    cluster.start(configuration(profile("one"), profile("two")))
    for result in ("scheduled", "unschedulable", "error"):
        assert cluster.metric("scheduler_schedule_attempts_total", profile="two", result=result) == 0


def test_attempts_are_counted_by_result_and_pods_by_queue(cluster):
    cluster.add(node("a"), pod("refused"), pod("fine"), pod("huge", cpu="100", nodeSelector={"no": "such"}))
    cluster.add(pod("gated", schedulingGates=[{"name": "gate"}]))
    cluster.start(with_plugins(**NO_PREEMPTION))
    cluster.refuse_next_bind()
    cluster.settle()
    results = {"scheduled": 1, "unschedulable": 1, "error": 1}
    assert by_label(cluster, "scheduler_schedule_attempts_total", "result") == results
    assert by_label(cluster, "scheduler_scheduling_attempt_duration_seconds_count", "result") == results
    queues = {"active": 0, "backoff": 1, "unschedulable": 1, "gated": 1}
    assert by_label(cluster, "scheduler_pending_pods", "queue") == queues
    cluster.delete("refused", "huge", "gated")
    cluster.settle()
    assert by_label(cluster, "scheduler_pending_pods", "queue") == dict.fromkeys(queues, 0)


def test_a_parked_pod_counts_under_each_plugin_that_rejected_it(cluster):
    cluster.add(node("small", cpu="1"), node("tainted", taints=[taint("x")]), pod("one", cpu="2"), pod("two", cpu="2"))
    cluster.settle()
    for name in ("NodeResourcesFit", "TaintToleration"):
        assert cluster.metric("scheduler_unschedulable_pods", plugin=name, profile="berth") == 2
    assert cluster.metric("scheduler_unschedulable_pods", plugin="NodeAffinity", profile="berth") is None


def test_a_pod_s_latency_spans_its_attempts_but_not_its_time_behind_a_gate(cluster):
    cluster.add(pod("web", schedulingGates=[{"name": "gate"}]))
    cluster.advance(100)
    cluster.update(pod("web"))
    cluster.advance(20)
    cluster.add(node("a"))
    cluster.settle()
    assert round(cluster.metric("scheduler_pod_scheduling_sli_duration_seconds_sum", attempts="2")) == 20
    assert cluster.metric("scheduler_pod_scheduling_attempts_sum") == 2


def test_the_cache_size_tells_assumed_pods_from_bound_ones(cluster):
    cluster.add(node("a"), pod("old", node="a"), pod("new"))
    cluster.hold("bind")
    cluster.settle()
    assert by_label(cluster, "scheduler_cache_size", "type") == {"nodes": 1, "pods": 2, "assumed_pods": 1}
    cluster.release()
    cluster.settle()
    assert by_label(cluster, "scheduler_cache_size", "type") == {"nodes": 1, "pods": 2, "assumed_pods": 0}


def test_the_oldest_pending_pod_is_not_a_gated_one(cluster):
    cluster.add(pod("gated", schedulingGates=[{"name": "gate"}]))
    cluster.advance(100)
    assert cluster.metric("berth_oldest_pending_pod_seconds") == 0
    cluster.add(pod("web"))
    cluster.advance(20)
    assert cluster.metric("berth_oldest_pending_pod_seconds") == pytest.approx(20)
