"""A short workload that has Berth make every kind of request that it can. A new permission needs a stop here."""

from e2e import builders as b
from e2e.volumes import builders as storage
from e2e.waiting import wait_until

STRICT = {"name": "DefaultPreemption", "args": {"budgetPolicy": "Strict"}}
CONFIG = b.configuration(b.profile("berth"), b.profile("strict", pluginConfig=[STRICT]))


def prepare(api):
    """Comes well before `take`, since admission learns of these through a cache."""
    api.create(b.priority_class("urgent", 100))
    rule = {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods/binding"]}
    policy = {
        "matchConstraints": {"resourceRules": [rule]},
        "validations": [{"expression": "request.name != 'barred'"}],
    }
    binding = {"policyName": "barred", "validationActions": ["Deny"]}
    for plural, spec in {"validatingadmissionpolicies": policy, "validatingadmissionpolicybindings": binding}.items():
        item = {"metadata": {"name": "barred"}, "spec": spec}
        api.request("POST", f"/apis/admissionregistration.k8s.io/v1/{plural}", item)


def take(cluster):
    """It leaves one pod Pending."""
    cluster.add(b.node("a", cpu="4"), b.node("b", cpu="1"))
    for stop in (_repeat_a_refusal, _claim_volumes, _preempt, _start_a_gang, _have_a_bind_refused):
        stop(cluster)


def _repeat_a_refusal(cluster):
    cluster.add(b.pod("filler", cpu="1"), b.pod("giant", cpu="100"))
    cluster.wait_bound("filler")
    cluster.wait_event("giant", "FailedScheduling", "2 Insufficient cpu")
    cluster.api.delete("Pod", "filler")
    wait_until(lambda: cluster.events("giant"), lambda events: "series" in events[-1], what="a series")


def _claim_volumes(cluster):
    cluster.add(storage.storage_class("local", storage.NO_PROVISIONER), storage.storage_class("network"))
    cluster.add(storage.local_volume(cluster.namespace, "local", "a"))
    for name in ("local", "network"):
        cluster.add(storage.claim(name, name), b.pod(name, volumes=b.claimed(name)))
    cluster.wait_bound("local")
    wait_until(
        lambda: cluster.api.get("PersistentVolumeClaim", "network")["metadata"].get("annotations", {}),
        lambda annotations: storage.SELECTED_NODE in annotations,
        what="a node to be selected",
    )
    cluster.api.delete("Pod", "network")


def _preempt(cluster):
    for scheduler in ("berth", "strict"):
        cluster.add(b.pod(f"{scheduler}-victim", cpu="4"))
        cluster.wait_running(f"{scheduler}-victim")
        cluster.add(b.pod(f"{scheduler}-urgent", cpu="4", priorityClassName="urgent", scheduler=scheduler))
        cluster.wait_bound(f"{scheduler}-urgent")
        cluster.api.delete("Pod", f"{scheduler}-urgent", gracePeriodSeconds=0)


def _start_a_gang(cluster):
    group = {"apiVersion": "scheduling.x-k8s.io/v1alpha1", "kind": "PodGroup", "metadata": {"name": "gang"}}
    cluster.add(group | {"spec": {"minMember": 1}}, b.pod("member", labels={"scheduling.x-k8s.io/pod-group": "gang"}))
    cluster.wait_bound("member")
    wait_until(lambda: cluster.api.get("PodGroup", "gang").get("status"), what="the gang's status")


def _have_a_bind_refused(cluster):
    cluster.add(b.pod("barred"))
    cluster.wait_pending("barred", reason="SchedulerError")
    cluster.api.delete("Pod", "barred")
