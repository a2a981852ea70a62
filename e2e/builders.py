"""API objects as plain JSON dicts. No I/O and no imports, so that unit tests can share them.

Extra keyword arguments are fields in the API's own spelling. A `selector` is either a dict of labels to match or a
whole LabelSelector.
"""

HOSTNAME = "kubernetes.io/hostname"
ZONE = "topology.kubernetes.io/zone"
IMAGE = "registry.example/pause:1"


def _present(**fields):
    return {name: value for name, value in fields.items() if value is not None}


def _metadata(name, namespace=None, labels=None):
    return _present(name=name, namespace=namespace, labels=None if labels is None else dict(labels))


def node(
    name,
    *,
    cpu="4",
    memory="16Gi",
    pods="110",
    labels=None,
    taints=None,
    resources=None,
    unschedulable=False,
    images=None,
):
    """`resources` adds to cpu, memory and pods. `images` maps a name to its size in bytes."""
    amounts = _present(cpu=cpu, memory=memory, pods=pods) | (resources or {})
    if isinstance(images, dict):
        images = [{"names": [image], "sizeBytes": size} for image, size in images.items()]
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": _metadata(name, labels={HOSTNAME: name} | (labels or {})),
        "spec": _present(taints=taints, unschedulable=unschedulable or None),
        "status": _present(capacity=dict(amounts), allocatable=dict(amounts), images=images),
    }


def taint(key, value=None, effect="NoSchedule"):
    return _present(key=key, value=value, effect=effect)


def toleration(key=None, value=None, effect=None):
    return _present(key=key, operator="Exists" if value is None else "Equal", value=value, effect=effect)


def requests(*, cpu=None, memory=None, resources=None):
    """ResourceRequirements. The API server wants an equal limit on whatever can't be overcommitted."""
    amounts = _present(cpu=cpu, memory=memory) | (resources or {})
    limits = {name: amount for name, amount in amounts.items() if "/" in name or name.startswith("hugepages-")}
    return _present(requests=amounts or None, limits=limits or None)


def container(name="main", *, cpu=None, memory=None, resources=None, host_ports=(), sidecar=False, image=IMAGE):
    """A host port is a number, or a dict with `hostPort` and perhaps `protocol` and `hostIP`."""
    ports = [port if isinstance(port, dict) else {"hostPort": port} for port in host_ports]
    return _present(
        name=name,
        image=image,
        resources=requests(cpu=cpu, memory=memory, resources=resources),
        ports=[{"containerPort": port["hostPort"], **port} for port in ports] or None,
        restartPolicy="Always" if sidecar else None,
    )


def pod(
    name,
    *,
    cpu=None,
    memory=None,
    resources=None,
    namespace=None,
    labels=None,
    node=None,
    scheduler="berth",
    pod_requests=None,
    **spec,
):
    """`cpu`, `memory` and `resources` are the one container's requests; `pod_requests` fills `spec.resources`."""
    defaults = _present(
        schedulerName=scheduler,
        nodeName=node,
        containers=[container(cpu=cpu, memory=memory, resources=resources)],
        resources=pod_requests and requests(resources=pod_requests),
    )
    return {"apiVersion": "v1", "kind": "Pod", "metadata": _metadata(name, namespace, labels), "spec": defaults | spec}


def expression(key, operator, *values):
    return _present(key=key, operator=operator, values=list(values) or None)


def label_selector(selector):
    if not selector or "matchLabels" in selector or "matchExpressions" in selector:
        return selector
    return {"matchLabels": dict(selector)}


def node_term(*expressions):
    return {"matchExpressions": list(expressions)}


def node_affinity(*required, preferred=()):
    """For `affinity=`. Any one `node_term` of `required` must match; `preferred` holds (weight, term) pairs."""
    rules = _present(
        requiredDuringSchedulingIgnoredDuringExecution={"nodeSelectorTerms": list(required)} if required else None,
        preferredDuringSchedulingIgnoredDuringExecution=[
            {"weight": weight, "preference": term} for weight, term in preferred
        ]
        or None,
    )
    return {"nodeAffinity": rules}


def pinned_to(name):
    """For `affinity=`: what the DaemonSet controller writes."""
    return node_affinity({"matchFields": [expression("metadata.name", "In", name)]})


def pod_term(selector, key=HOSTNAME, **fields):
    return _present(labelSelector=label_selector(selector), topologyKey=key) | fields


def _pod_rules(required, preferred):
    return _present(
        requiredDuringSchedulingIgnoredDuringExecution=list(required) or None,
        preferredDuringSchedulingIgnoredDuringExecution=[
            {"weight": weight, "podAffinityTerm": term} for weight, term in preferred
        ]
        or None,
    )


def pod_affinity(*required, preferred=()):
    """For `affinity=`, from `pod_term`s and (weight, term) pairs. Join it to other affinities with `|`."""
    return {"podAffinity": _pod_rules(required, preferred)}


def pod_anti_affinity(*required, preferred=()):
    """For `affinity=`, from `pod_term`s and (weight, term) pairs. Join it to other affinities with `|`."""
    return {"podAntiAffinity": _pod_rules(required, preferred)}


def spread(selector, key=ZONE, *, max_skew=1, hard=True, **fields):
    """One item of `topologySpreadConstraints=`."""
    when = "DoNotSchedule" if hard else "ScheduleAnyway"
    return pod_term(selector, key, maxSkew=max_skew, whenUnsatisfiable=when, **fields)


def deployment(name, *, replicas=1, namespace=None, labels=None, **pod_arguments):
    """Its pods are labelled `app=<name>` unless `labels` is given; other arguments are `pod`'s."""
    labels = labels or {"app": name}
    return {
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": _metadata(name, namespace),
        "spec": {
            "replicas": replicas,
            "selector": {"matchLabels": dict(labels)},
            "template": {"metadata": {"labels": dict(labels)}, "spec": pod(name, **pod_arguments)["spec"]},
        },
    }


def namespace(name, *, labels=None):
    return {"apiVersion": "v1", "kind": "Namespace", "metadata": _metadata(name, labels=labels)}


def priority_class(name, value, *, preempts=True):
    return {
        "apiVersion": "scheduling.k8s.io/v1",
        "kind": "PriorityClass",
        "metadata": _metadata(name),
        "value": value,
        "preemptionPolicy": "PreemptLowerPriority" if preempts else "Never",
    }


def disruption_budget(name, selector, *, namespace=None, status=None, **spec):
    """`spec` takes `minAvailable` or `maxUnavailable`. `status` is for where no disruption controller runs."""
    return _present(
        apiVersion="policy/v1",
        kind="PodDisruptionBudget",
        metadata=_metadata(name, namespace),
        spec=_present(selector=label_selector(selector)) | spec,
        status=status,
    )


def profile(name="berth", **fields):
    return {"schedulerName": name, **fields}


def configuration(*profiles, **fields):
    """A KubeSchedulerConfiguration. With no profiles it has one, `berth`, with the default plugins."""
    return {
        "apiVersion": "kubescheduler.config.k8s.io/v1",
        "kind": "KubeSchedulerConfiguration",
        "profiles": list(profiles) or [profile()],
        **fields,
    }


def claim(name, *, namespace=None, **spec):
    defaults = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    return {
        "apiVersion": "v1",
        "kind": "PersistentVolumeClaim",
        "metadata": _metadata(name, namespace),
        "spec": defaults | spec,
    }


def claimed(*claims):
    """For `volumes=`."""
    return [{"name": name, "persistentVolumeClaim": {"claimName": name}} for name in claims]
