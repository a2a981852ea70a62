from e2e import builders as b

GPU = "nvidia.com/gpu"


def packing(**args):
    plugins = {"multiPoint": {"enabled": [{"name": "GpuPacking"}]}}
    return b.configuration(b.profile(plugins=plugins, pluginConfig=[{"name": "GpuPacking", "args": args}]))


def _amounts(gpus, cpu, memory, resource):
    return {"cpu": str(cpu), "memory": f"{memory}Gi", "resources": {resource: str(gpus)} if gpus else None}


def node(name, gpus, cpu=64, memory=256, *, resource=GPU, **fields):
    return b.node(name, **_amounts(gpus, cpu, memory, resource), **fields)


def pod(name, gpus, cpu=4, memory=16, *, resource=GPU, **fields):
    return b.pod(name, **_amounts(gpus, cpu, memory, resource), **fields)


def place(cluster, *pods):
    """Adds the pods one at a time, and returns their nodes."""
    for each in pods:
        cluster.add(each)
        cluster.settle()
    return [cluster.placements().get(each["metadata"]["name"]) for each in pods]


def service(labels):
    """It makes the default profile spread the pods that have the labels."""
    return {"apiVersion": "v1", "kind": "Service", "metadata": {"name": "service"}, "spec": {"selector": labels}}
