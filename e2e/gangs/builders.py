"""PodGroups and their members as plain JSON dicts, in the manner of `e2e.builders`. Unit tests share them."""

from e2e import builders

LABEL = "scheduling.x-k8s.io/pod-group"
GPU = "nvidia.com/gpu"


def pod_group(name, min_member, **spec):
    return {
        "apiVersion": "scheduling.x-k8s.io/v1alpha1",
        "kind": "PodGroup",
        "metadata": {"name": name},
        "spec": {"minMember": min_member, **spec},
    }


def member(name, group, *, labels=None, cpu="1", **arguments):
    return builders.pod(name, labels={LABEL: group} | (labels or {}), cpu=cpu, **arguments)


def members(group, count, **arguments):
    """Named `<group>-0` and so on."""
    return [member(f"{group}-{index}", group, **arguments) for index in range(count)]


def gang(name, size, *, spec=None, **arguments):
    """A PodGroup and all the members that it needs."""
    return [pod_group(name, size, **spec or {}), *members(name, size, **arguments)]


def indexed_job(name, size, **arguments):
    """Its pods are in the PodGroup of the same name."""
    pod = member(name, name, restartPolicy="Never", **arguments)
    template = {"metadata": {"labels": pod["metadata"]["labels"]}, "spec": pod["spec"]}
    spec = {"completionMode": "Indexed", "completions": size, "parallelism": size, "template": template}
    return {"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": name}, "spec": spec}
