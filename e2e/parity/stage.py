"""One control plane on which both schedulers judge the very same pods, and can change nothing.

They may only read, so every bind is refused and a cluster stays as it was made. Pods come one at a time, each after
both schedulers have given back the room of the last.
"""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from itertools import count

from e2e.control_plane import ControlPlane
from e2e.parity.case import NAMESPACES
from e2e.parity.judges import BerthJudge, KubeJudge
from e2e.schedulers import Berth, KubeScheduler

# These add fields and finalizers, or refuse objects whose companions are missing.
UNWANTED_ADMISSION = "DefaultTolerationSeconds,Priority,RuntimeClass,ServiceAccount,StorageObjectInUseProtection"


@contextmanager
def open_stage():
    with ControlPlane(apiserver_flags=[f"--disable-admission-plugins={UNWANTED_ADMISSION}"]) as plane:
        yield Stage(plane)


class Stage:
    def __init__(self, plane):
        self._plane = plane
        self._api = plane.api
        self._serials = count()
        self._kubeconfig = _reader_kubeconfig(plane)
        for name in NAMESPACES:
            self._api.create_namespace(name)

    @contextmanager
    def schedulers(self, config, judges=(BerthJudge, KubeJudge)):
        with ExitStack() as stack:
            both = [
                kind(self._plane, config, debug=True, kubeconfig=self._kubeconfig) for kind in (Berth, KubeScheduler)
            ]
            for scheduler in both:
                scheduler.start(wait=False)
                stack.callback(scheduler.log_path.unlink)
                stack.callback(scheduler.kill)
            berth, kube = ((each, stack.enter_context(each.log_path.open(errors="replace"))) for each in both)
            self._berth, self._kube = judges[0](*berth), judges[1](*kube)
            for scheduler in both:
                scheduler.wait_until(scheduler.ready)
            yield

    @contextmanager
    def cluster(self, case):
        for each in case.namespaces:
            relabel = [{"op": "replace", "path": "/metadata/labels", "value": each["metadata"]["labels"]}]
            self._api.patch("Namespace", each["metadata"]["name"], relabel, style="json")
        items = case.objects + case.nodes + case.residents
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(self._create, items))
            self._kube.wait_for_nodes(case.node_names)
            yield
            list(pool.map(self._delete, reversed(items)))

    def judge(self, pod):
        """Berth's judgement and kube-scheduler's."""
        name = f"{pod['metadata']['name']}-try-{next(self._serials)}"
        pod = pod | {"metadata": pod["metadata"] | {"name": name}}
        self._api.create(pod)
        judgements = self._berth.judgement(pod), self._kube.judgement(pod)
        self._delete(pod)
        return judgements

    def _create(self, item):
        kind, name, api = item["kind"], item["metadata"]["name"], self._api.within(item["metadata"].get("namespace"))
        api.create(item)
        if "status" in item and kind != "Node":
            api.patch(kind, name, {"status": item["status"]}, subresource="status")
        if "deletionTimestamp" in item["metadata"]:
            api.delete(kind, name)

    def _delete(self, item):
        kind, name, api = item["kind"], item["metadata"]["name"], self._api.within(item["metadata"].get("namespace"))
        if item["metadata"].get("finalizers"):
            api.patch(kind, name, {"metadata": {"finalizers": None}})
        api.delete(kind, name, gracePeriodSeconds=0, propagationPolicy="Background")


def _reader_kubeconfig(plane):
    api, named = plane.api, {"metadata": {"name": "reader"}}
    rule = {"apiGroups": ["*"], "resources": ["*"], "verbs": ["get", "list", "watch"]}
    grant = {
        "roleRef": {"kind": "ClusterRole", "name": "reader"},
        "subjects": [{"kind": "ServiceAccount", "name": "reader", "namespace": api.namespace}],
    }
    api.create(named | {"kind": "ServiceAccount"})
    api.create(named | {"kind": "ClusterRole", "rules": [rule]})
    api.create(named | {"kind": "ClusterRoleBinding"} | grant)
    issued = api.request("POST", api.path("ServiceAccount", "reader", "token"), {"spec": {"expirationSeconds": 86400}})
    return plane.write_kubeconfig("reader", token=issued["status"]["token"])
