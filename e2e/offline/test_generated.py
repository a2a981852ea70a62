"""On generated clusters, `simulate` and `explain` say what the live Berth then does.

BERTH_OFFLINE_SEEDS=0,1,2 tries other clusters.
"""

import json
import os
import subprocess
from contextlib import contextmanager

import pytest

from e2e import builders as b
from e2e.api import ALL_NAMESPACES
from e2e.cluster import is_decided
from e2e.control_plane import ControlPlane
from e2e.offline.commands import answer, saved
from e2e.parity.case import NAMESPACES, Case, generate
from e2e.parity.stage import UNWANTED_ADMISSION
from e2e.schedulers import Berth
from e2e.waiting import wait_until

SEEDS = [int(seed) for seed in os.environ.get("BERTH_OFFLINE_SEEDS", "1,4").split(",")]
EXPLAINED_PER_CLUSTER = 3
DUMPED = "nodes,namespaces,pods,services,rc,rs,sts,pvc,pv,sc,csinodes,csidrivers,csistoragecapacities,volumeattachments"
CONFIG = b.configuration(
    b.profile(plugins={"multiPoint": {"disabled": [{"name": "DefaultPreemption"}]}}),
    leaderElection={"leaderElect": False},
)


@pytest.fixture(scope="module")
def plane(binaries):
    with ControlPlane(apiserver_flags=[f"--disable-admission-plugins={UNWANTED_ADMISSION}"]) as started:
        for name in NAMESPACES:
            started.api.create_namespace(name)
        yield started


@contextmanager
def cluster_of(api, case):
    """No controller runs, so nothing changes but what Berth and the test do."""
    for each in case.namespaces:
        relabel = [{"op": "replace", "path": "/metadata/labels", "value": each["metadata"]["labels"]}]
        api.patch("Namespace", each["metadata"]["name"], relabel, style="json")
    claims = (item for item in case.objects if item["kind"] == "PersistentVolumeClaim")
    unbound = b.claimed(*(claim["metadata"]["name"] for claim in claims if not claim["spec"].get("volumeName")))
    for pod in case.pending:
        pod["spec"]["schedulerName"] = "berth"
        # Nothing here would bind these claims.
        pod["spec"]["volumes"] = [each for each in pod["spec"].get("volumes", ()) if each not in unbound]
    for item in case.objects:
        if "template" in item.get("spec", {}):
            item["spec"]["replicas"] = 0  # or `simulate` would make the pods that no controller makes here
    for item in case.objects + case.nodes + case.pods:
        kind, name, scoped = item["kind"], item["metadata"]["name"], api.within(item["metadata"].get("namespace"))
        item["metadata"].pop("deletionTimestamp", None)  # offline, a terminating pod ends; here none would
        item["metadata"].pop("finalizers", None)
        scoped.create(item)
        if "status" in item and kind != "Node":
            scoped.patch(kind, name, {"status": item["status"]}, subresource="status")
        if kind == "Node":
            api.patch(kind, name, {"spec": {"taints": item["spec"].get("taints")}})
    try:
        yield
    finally:
        for namespace in NAMESPACES:
            api.delete("Pod", namespace=namespace, gracePeriodSeconds=0)
        api.delete("Node")
        for item in case.objects:
            metadata = item["metadata"]
            api.delete(
                item["kind"], metadata["name"], namespace=metadata.get("namespace"), propagationPolicy="Background"
            )


def key_of(pod):
    return f"{pod['metadata']['namespace']}/{pod['metadata']['name']}"


def backlog(api):
    return api.list("Pod", namespace=ALL_NAMESPACES, fields="spec.schedulerName=berth")


def placements(pods):
    return {key_of(pod): pod["spec"].get("nodeName") for pod in pods if is_decided(pod)}


def apply(api, suggestion):
    kind, body = suggestion["kind"], suggestion["body"]
    namespace, _, name = suggestion["name"].rpartition("/")
    scoped = api.within(namespace)
    match suggestion["action"]:
        case "patch":
            scoped.patch(kind, name, body)
        case "delete":
            scoped.delete(kind, name, gracePeriodSeconds=0)
        case "create":
            api.create(body)
            api.patch(kind, name, {"spec": {"taints": body["spec"]["taints"]}})  # as the node controller would
        case "recreate":
            old = scoped.get(kind, name)
            scoped.delete(kind, name, gracePeriodSeconds=0)
            scoped.create(_merged(_manifest_of(old), body))


def _manifest_of(pod):
    metadata = {field: pod["metadata"].get(field) for field in ("name", "namespace", "labels", "ownerReferences")}
    # The API server has merged these into the selectors, and refuses to do so twice.
    merged = dict.fromkeys(["matchLabelKeys", "mismatchLabelKeys"])
    spec = json.loads(json.dumps(pod["spec"]), object_hook=lambda fields: _merged(fields, merged))
    return {"kind": "Pod", "metadata": metadata, "spec": spec}


def _merged(old, patch):
    if not isinstance(patch, dict):
        return patch
    new = (old or {}) | {field: _merged((old or {}).get(field), value) for field, value in patch.items()}
    return {field: value for field, value in new.items() if value is not None}


@pytest.mark.parametrize("seed", SEEDS)
def test_berth_does_what_simulate_and_explain_said(plane, tmp_path, seed):
    api, config = plane.api, saved(tmp_path / "config.json", CONFIG)
    with cluster_of(api, generate(seed)):
        run, expected = _simulate_a_dump(plane, tmp_path, config, seed, ("yaml", "json")[SEEDS.index(seed) % 2])
        with Berth(plane, CONFIG, flags=["--seed", str(seed)]):
            _wait_for(api, expected)

            # One at a time, since another pending pod could take the room that a change makes.
            pending = [pod for pod in backlog(api) if "nodeName" not in pod["spec"]]
            for pod in pending:
                api.delete("Pod", pod["metadata"]["name"], namespace=pod["metadata"]["namespace"])
            tried = [
                _follow_a_suggestion(plane, config, pod, seed + turn)
                for turn, pod in enumerate(pending[:EXPLAINED_PER_CLUSTER])
            ]
    print(f"{len(run['placed'])} placed, {len(pending)} pending, followed: {tried}")
    assert (run["placed"] and any(tried)) or "BERTH_OFFLINE_SEEDS" in os.environ, "this cluster tests too little"


def test_a_backlog_of_several_pages_is_taken_in_the_same_order(plane, tmp_path):
    api, config = plane.api, saved(tmp_path / "config.json", CONFIG)
    nodes = [b.node(f"node-{n}", cpu="32", labels={b.ZONE: f"zone-{n % 3}"}) for n in range(20)]
    with cluster_of(api, Case(0, [], nodes, [], [])):
        # Many are created within one second, and in no particular order.
        api.create_all(
            b.pod(f"pod-{n}", namespace=NAMESPACES[n % 3], cpu=f"{100 + n % 7 * 50}m", priority=n % 2)
            for n in range(550)
        )
        run, expected = _simulate_a_dump(plane, tmp_path, config, 3, "json")
        assert run["fits"]
        with Berth(plane, CONFIG, flags=["--seed", "3"]):
            _wait_for(api, expected)


def _simulate_a_dump(plane, folder, config, seed, style):
    dump = folder / f"dump.{style}"
    kubectl = [plane.binaries / "kubectl", f"--kubeconfig={plane.kubeconfig}", f"--cache-dir={folder}"]
    dump.write_bytes(subprocess.check_output([*kubectl, "get", DUMPED, "-A", "-o", style]))
    (run,) = answer("simulate", "-f", dump, "--config", config, "--seed", seed)["runs"]
    expected = {each["pod"]: each.get("node") for each in run["placed"] + run["pending"]}
    assert len(expected) == len(backlog(plane.api))
    return run, expected


def _wait_for(api, expected):
    wait_until(
        lambda: placements(backlog(api)).items() ^ expected.items(),
        lambda differences: not differences,
        what="the placements that simulate gave",
        timeout=30,
    )


def _follow_a_suggestion(plane, config, pod, turn):
    name, api = pod["metadata"]["name"], plane.api.within(pod["metadata"]["namespace"])
    api.create(_manifest_of(pod))
    decided = wait_until(lambda: api.get("Pod", name), is_decided, what=f"{name} to be tried")
    found = answer("explain", key_of(pod), "--kubeconfig", plane.kubeconfig, "--config", config)
    if "nodeName" in decided["spec"]:  # an earlier change made room for it too
        assert found["verdict"] == "Fits"
        return None
    assert (found["verdict"], found["message"]) == ("Pending", found["reported"])
    if not found["suggestions"]:
        api.delete("Pod", name)
        return None
    suggestion = found["suggestions"][turn % len(found["suggestions"])]
    apply(plane.api, suggestion)
    wait_until(lambda: api.get("Pod", name), lambda now: "nodeName" in now["spec"], what=f"a bind after {suggestion}")
    return suggestion["change"]
