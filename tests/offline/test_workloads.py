from collections import Counter

import pytest

from e2e import builders as b
from e2e.volumes.builders import DRIVER, local_volume
from tests.offline.objects import CLAIM_SPEC, WITH_CLAIMS, default_class, running, served, workload

NODES = [b.node("a", labels={b.ZONE: "east"}), b.node("b", labels={b.ZONE: "west"})]


def web_pod(name, node, cpu="1"):
    labels = {"app": "web", "pod-template-hash": "abc"}
    tolerations = [
        b.toleration(f"node.kubernetes.io/{key}", effect="NoExecute") | {"tolerationSeconds": 300}
        for key in ("not-ready", "unreachable")
    ]
    return running(name, node, owner=("ReplicaSet", "web-abc"), labels=labels, cpu=cpu, tolerations=tolerations)


WEB_PODS = [web_pod("web-abc-x", "a"), web_pod("web-abc-y", "b")]


def test_a_deployment_is_spread_by_default(berth):
    nodes = [b.node("large", cpu="64", memory="1Ti"), b.node("small")]
    run = berth.simulate([*nodes, b.deployment("web", replicas=4, cpu="100m")])
    assert Counter(run.nodes_of.values()) == {"large": 2, "small": 2}


def test_a_dump_of_everything_counts_each_pod_once(berth):
    replica_set = served(workload("ReplicaSet", "web-abc", replicas=2, cpu="1"))
    replica_set["metadata"]["ownerReferences"] = [{"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"}]
    run = berth.simulate([*NODES, *WEB_PODS, replica_set, served(b.deployment("web", replicas=3, cpu="1"))])
    assert (run.alreadyBound, len(run.placed), run.requested["cpu"]) == (2, 1, 3000)


@pytest.mark.parametrize("with_deployment", [False, True])
@pytest.mark.parametrize(
    ("replicas", "cpu", "kept", "placed"), [(2, "1000m", 2, 0), (5, "1", 2, 3), (1, "1", 1, 0), (2, "2", 0, 2)]
)
def test_a_manifest_is_applied_over_the_dump(berth, with_deployment, replicas, cpu, kept, placed):
    dump = [*NODES, *WEB_PODS, *[served(b.deployment("web", replicas=2, cpu="1"))] * with_deployment]
    run = berth.simulate([b.deployment("web", replicas=replicas, cpu=cpu)], "-f", dump)
    assert (run.alreadyBound, len(run.placed)) == (kept, placed)


@pytest.mark.parametrize("deployment", [[], [served(b.deployment("web", replicas=2, cpu="1"))]])
def test_a_manifest_that_adds_a_claim_replaces_the_pods(berth, deployment):
    volumes = [{"name": "data", "persistentVolumeClaim": {"claimName": "absent"}}]
    run = berth.simulate([*NODES, *WEB_PODS, *deployment, b.deployment("web", replicas=2, cpu="1", volumes=volumes)])
    assert list(run.why) == ["web-1", "web-2"]


def test_a_stateful_set_keeps_the_pods_that_have_their_own_claims(berth):
    volumes = [{"name": "data", "persistentVolumeClaim": {"claimName": "data-db-0"}}]
    spec = {"volumes": volumes, "tolerations": WEB_PODS[0]["spec"]["tolerations"]}
    pod = running("db-0", "a", owner=("StatefulSet", "db"), labels={"app": "db"}, **spec)
    run = berth.simulate([*NODES, pod, workload("StatefulSet", "db", fields=WITH_CLAIMS)])
    assert (run.alreadyBound, run.placed) == (1, [])


def test_a_manifest_without_replicas_keeps_the_autoscalers(berth):
    dump = [*NODES, *WEB_PODS, served(b.deployment("web", replicas=2, cpu="1"))]
    assert len(berth.simulate([*dump, b.deployment("web", replicas=None, cpu="2")]).placed) == 2


def test_a_daemon_set_covers_the_nodes_that_it_may_run_on(berth):
    nodes = [
        b.node("plain"),
        b.node("cordoned", unschedulable=True),
        b.node("full", cpu="100m"),
        b.node("tainted", taints=[b.taint("gpu")]),
        b.node("windows", labels={"kubernetes.io/os": "windows"}),
    ]
    run = berth.simulate([*nodes, workload("DaemonSet", "agent", cpu="1", nodeSelector={"kubernetes.io/os": "linux"})])
    assert run.nodes_of == {"agent-plain": "plain", "agent-cordoned": "cordoned"}
    assert list(run.why) == ["agent-full"]


@pytest.mark.parametrize(
    ("fields", "status", "pods"),
    [
        ({}, None, 1),
        ({"parallelism": 5, "completions": 3}, None, 3),
        ({"parallelism": 5, "suspend": True}, None, 0),
        ({"parallelism": 5, "completions": 6}, {"succeeded": 4}, 2),
        ({}, {"conditions": [{"type": "Failed", "status": "True"}]}, 0),
    ],
)
def test_a_job_has_the_pods_that_run_at_once(berth, fields, status, pods):
    job = workload("Job", "job", fields=fields)
    assert len(berth.simulate([*NODES, served(job, **status) if status else job]).placed) == pods


def test_workloads_of_one_name_keep_their_pods_apart(berth):
    objects = [
        b.deployment("x", replicas=2),
        workload("StatefulSet", "x", replicas=2),
        workload("Job", "x"),
        b.pod("x-2"),
    ]
    assert len(berth.simulate([*NODES, *objects]).nodes_of) == 6


def test_finished_pods_hold_nothing_and_terminating_ones_leave(berth):
    done = served(b.pod("done", node="a", cpu="4"), phase="Succeeded")
    leaving = running("leaving", "b", cpu="4")
    leaving["metadata"]["deletionTimestamp"] = "2026-01-01T00:00:30Z"
    run = berth.simulate([*NODES, done, leaving, b.pod("first", cpu="4"), b.pod("second", cpu="4")])
    assert run.nodes_of == {"first": "a", "second": "b"}


def test_a_pod_copied_in_a_dump_counts_too(berth):
    first = running("first", "a", cpu="1")
    run = berth.simulate([*NODES, first, first | {"metadata": first["metadata"] | {"name": "second"}}])
    assert run.requested["cpu"] == 2000


def test_match_label_keys_keep_revisions_apart_only_from_themselves(berth):
    old = running("old", "a", labels={"app": "web", "pod-template-hash": "old"})
    apart = b.pod_anti_affinity(b.pod_term({"app": "web"}, matchLabelKeys=["pod-template-hash"]))
    run = berth.simulate([*NODES, old, b.deployment("web", replicas=3, affinity=apart)])
    assert (sorted(run.nodes_of.values()), len(run.pending)) == (["a", "b"], 1)


def test_host_network_takes_the_containers_ports(berth):
    containers = [{"name": "proxy", "ports": [{"containerPort": 80}]}]
    run = berth.simulate([*NODES, b.deployment("proxy", replicas=3, hostNetwork=True, containers=containers)])
    assert "free ports" in run.why["proxy-3"]


def test_priority_comes_from_the_class_or_from_a_pod_that_has_it(berth):
    witness = running("witness", "a", priorityClassName="gold", priority=50)
    pods = [b.pod(name, cpu="4", priorityClassName=name) for name in ("bronze", "silver", "gold")]
    run = berth.simulate([*NODES, witness, b.priority_class("bronze", 1), b.priority_class("silver", 10), *pods])
    assert list(run.nodes_of) == ["gold", "silver"]


def test_the_namespace_option_and_the_label_that_names_a_namespace(berth):
    peer = running("peer", "b", namespace="shop", labels={"app": "db"})
    scope = {"matchLabels": {"kubernetes.io/metadata.name": "shop"}}
    near = b.pod("near", affinity=b.pod_affinity(b.pod_term({"app": "db"}, namespaceSelector=scope)))
    assert berth.simulate([*NODES, peer, near], "-n", "team").nodes_of == {"team/near": "b"}


def test_a_stateful_set_gets_local_volumes_while_they_last(berth):
    storage = [
        default_class("local", provisioner="kubernetes.io/no-provisioner"),
        *(local_volume(n, "local", "b") for n in "xy"),
    ]
    run = berth.simulate([*NODES, *storage, workload("StatefulSet", "db", replicas=3, fields=WITH_CLAIMS)])
    assert run.nodes_of == {"db-0": "b", "db-1": "b"}
    assert "didn't find available persistent volumes" in run.why["db-2"]


@pytest.mark.parametrize("waits", [True, False])
def test_provisioned_volumes_count_against_attach_limits(berth, waits):
    drivers = {"drivers": [{"name": DRIVER, "allocatable": {"count": 2}}]}
    csi_node = {"apiVersion": "storage.k8s.io/v1", "kind": "CSINode", "metadata": {"name": "a"}, "spec": drivers}
    scratch = [{"name": "scratch", "ephemeral": {"volumeClaimTemplate": {"spec": CLAIM_SPEC}}}]
    objects = [NODES[0], csi_node, default_class("fast", waits=waits), b.deployment("web", replicas=3, volumes=scratch)]
    run = berth.simulate(objects)
    assert (len(run.placed), "exceed max volume count" in run.why["web-3"]) == (2, True)


def test_a_provisioned_volume_stays_in_its_zone(berth):
    claim = {"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": "shared"}, "spec": CLAIM_SPEC}
    volumes = [{"name": "v", "persistentVolumeClaim": {"claimName": "shared"}}]
    run = berth.simulate(
        [*NODES, default_class("fast"), claim, b.deployment("web", replicas=2, cpu="3", volumes=volumes)]
    )
    assert "PersistentVolume's node affinity" in run.why["web-2"]


def test_without_any_storage_class_claims_are_assumed_to_bind(berth):
    run = berth.simulate([*NODES, workload("StatefulSet", "db", replicas=2, fields=WITH_CLAIMS)])
    assert run.fits
    assert "no StorageClass" in run.notes
