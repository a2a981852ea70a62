import yaml

from e2e import builders as b
from e2e.offline.commands import answer, berth, saved
from e2e.waiting import wait_until


def workloads(namespace):
    def limited(name, **limits):
        return {"name": name, "image": b.IMAGE, "resources": {"limits": limits}}

    def of_kind(kind, name, **arguments):
        return b.deployment(name, namespace=namespace, **arguments) | {"kind": kind}

    daemon = of_kind("DaemonSet", "agent", containers=[limited("main", cpu="110m")])
    job = of_kind("Job", "batch", restartPolicy="Never", runtimeClassName=namespace) | {"apiVersion": "batch/v1"}
    del daemon["spec"]["replicas"]
    job["spec"] = {"parallelism": 3, "completions": 2, "template": job["spec"]["template"]}
    sidecar = limited("sidecar", memory="70Mi") | {"restartPolicy": "Always"}
    return [
        of_kind("Deployment", "web", replicas=3, initContainers=[sidecar], priorityClassName=namespace),
        of_kind("StatefulSet", "db", replicas=2, cpu="0.15"),
        daemon,
        job,
    ]


def test_manifests_make_the_pods_that_the_real_controllers_do(control_plane, cluster, scheduler, tmp_path):
    name = cluster.namespace
    limits = [{"type": "Container", "max": {"cpu": "700m"}, "defaultRequest": {"memory": "33Mi"}}]
    rules = [
        {"apiVersion": "v1", "kind": "LimitRange", "metadata": {"name": "limits"}, "spec": {"limits": limits}},
        b.priority_class(name, 7),
        {
            "apiVersion": "node.k8s.io/v1",
            "kind": "RuntimeClass",
            "metadata": {"name": name},
            "handler": "sandbox",
            "overhead": {"podFixed": {"cpu": "13m"}},
        },
    ]
    nodes = [b.node("a", cpu="16"), b.node("b", cpu="16"), b.node("tainted", taints=[b.taint("keep-off")])]
    manifests = saved(tmp_path / "manifests.json", [*rules, *workloads(name)])
    (foreseen,) = answer("simulate", "-f", saved(tmp_path / "nodes.json", nodes), "-f", manifests, "-n", name)["runs"]

    cluster.add(*nodes, *rules, *workloads(name))
    placed = cluster.wait_placed(9, timeout=20)
    outcome = answer("simulate", "--live", "--kubeconfig", control_plane.kubeconfig, "-f", manifests, "-n", name)
    (actual,) = outcome["runs"]
    assert len(foreseen["placed"]) == len(placed) == actual["alreadyBound"]
    assert [each["requested"] for each in foreseen["utilisation"]] == [e["requested"] for e in actual["utilisation"]]
    # Applying the same manifests again changes nothing.
    assert (actual["placed"], outcome["notes"]) == ([], [])


def test_explain_makes_do_with_reading_nodes_and_pods(control_plane, cluster, tmp_path):
    name, api = cluster.namespace, cluster.api
    named = {"metadata": {"name": name}}
    cluster.add(b.node("a"), b.pod("large", cpu="5", scheduler="absent"), named | {"kind": "ServiceAccount"})
    token = api.request("POST", api.path("ServiceAccount", name, "token"), {"spec": {}})["status"]["token"]
    kubeconfig = control_plane.write_kubeconfig(name, token=token)
    settings = yaml.safe_load(kubeconfig.read_text())
    settings["contexts"][0]["context"]["namespace"] = name
    kubeconfig.write_text(yaml.safe_dump(settings))

    refused = berth("explain", "large", "--kubeconfig", kubeconfig)
    assert (refused.returncode, refused.stdout) == (2, "")
    assert "is forbidden" in refused.stderr and "Traceback" not in refused.stderr

    rule = {"apiGroups": [""], "resources": ["nodes", "pods"], "verbs": ["list"]}
    subjects = [{"kind": "ServiceAccount", "name": name, "namespace": name}]
    cluster.add(
        named | {"kind": "ClusterRole", "rules": [rule]},
        named | {"kind": "ClusterRoleBinding", "roleRef": {"kind": "ClusterRole", "name": name}, "subjects": subjects},
    )
    shown = wait_until(
        lambda: berth("explain", "large", "--kubeconfig", kubeconfig),
        lambda result: result.returncode == 1,
        what="the role to take effect",
    ).stdout
    assert "short by 1 cpu" in shown
    assert "You may not list" in shown
    assert "the scheduler 'absent'" in shown
