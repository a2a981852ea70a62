"""Schedules a small workload on a local control plane, and shows where each pod went and why any did not."""

import signal
from contextlib import ExitStack
from typing import Annotated, Literal

import typer
from rich.console import Console
from rich.markup import escape
from rich.padding import Padding
from rich.table import Table

from e2e import builders as b
from e2e.audit import audit
from e2e.binaries import BinariesUnavailable, find_binaries
from e2e.builders import ZONE
from e2e.cluster import Cluster
from e2e.control_plane import ControlPlane
from e2e.process import interruptible
from e2e.schedulers import SCHEDULERS
from e2e.simulator import NodeSimulator, condition

GPU = "example.com/gpu"
NODES = [
    b.node("east-1", labels={ZONE: "east"}),
    b.node("east-2", labels={ZONE: "east", "disk": "ssd"}),
    b.node("west-1", labels={ZONE: "west"}),
    b.node("west-gpu", cpu="8", labels={ZONE: "west"}, resources={GPU: "1"}, taints=[b.taint("gpu", "only")]),
]


def _app(name, replicas, wish, **pod_arguments):
    return wish, b.deployment(name, replicas=replicas, **pod_arguments)


WORKLOAD = [
    _app("web", 4, "to spread over zones", cpu="500m", topologySpreadConstraints=[b.spread({"app": "web"})]),
    _app("db", 1, "an SSD", cpu="1", memory="4Gi", nodeSelector={"disk": "ssd"}),
    _app("cache", 1, "to be beside db", cpu="250m", affinity=b.pod_affinity(b.pod_term({"app": "db"}))),
    _app("train", 2, "a GPU", cpu="2", resources={GPU: "1"}, tolerations=[b.toleration("gpu")]),
    _app("giant", 1, "64 CPUs", cpu="64"),
]
RESCUER = b.node("west-big", cpu="96", memory="384Gi", labels={ZONE: "west"})

console = Console(highlight=False)


def show_nodes():
    table = Table("Node", "Zone", "CPUs", "Special", title="Simulated nodes", title_justify="left")
    for node in NODES:
        labels, amounts = node["metadata"]["labels"], node["status"]["allocatable"]
        special = [f"disk={labels['disk']}"] if "disk" in labels else []
        special += [f"{amounts[GPU]} GPU"] if GPU in amounts else []
        special += [f"taint {taint['key']}={taint['value']}" for taint in node["spec"].get("taints", ())]
        table.add_row(node["metadata"]["name"], labels[ZONE], amounts["cpu"], ", ".join(special))
    console.print("", table)


def show_pods(cluster):
    table = Table("Pod", "Wants", "Node", title="Pods with schedulerName: berth", title_justify="left")
    reasons = {}
    for wish, deployment in WORKLOAD:
        for pod in cluster.api.list("Pod", labels=f"app={deployment['metadata']['name']}"):
            name, node = pod["metadata"]["name"], pod["spec"].get("nodeName")
            table.add_row(name, wish, f"[green]{node}" if node else "[yellow]Pending")
            if not node:
                reasons[name] = condition(pod, "PodScheduled")["message"]
    console.print("", table)
    for name, reason in reasons.items():
        console.print(f"[yellow]{name} is Pending:", Padding.indent(escape(reason), 2), "", sep="\n")


def tell_story(cluster):
    cluster.add(*NODES)
    show_nodes()
    cluster.add(*(deployment for _, deployment in WORKLOAD))
    cluster.wait_decided(sum(deployment["spec"]["replicas"] for _, deployment in WORKLOAD), timeout=30)
    # This one is refused at first if it arrives before db.
    cluster.wait_bound(_only_pod(cluster, "cache"), timeout=30)
    show_pods(cluster)
    if violations := audit(cluster.api):
        console.print("[red]Some placements are wrong:", *violations, sep="\n")
        raise typer.Exit(1)
    console.print("An independent audit finds every placement valid.")

    console.print(f"\nNow {RESCUER['metadata']['name']} joins, with {RESCUER['status']['capacity']['cpu']} CPUs.")
    cluster.add(RESCUER)
    giant = _only_pod(cluster, "giant")
    console.print(f"{giant} wakes, and goes to [green]{cluster.wait_bound(giant, timeout=30)}[/].")


def _only_pod(cluster, app):
    (name,) = cluster.placements(labels=f"app={app}", pending=True)
    return name


def stay_up(plane, scheduler):
    kubectl = plane.binaries / "kubectl"
    console.print(
        "\n[bold]The cluster stays up until you press Ctrl-C.[/] In another terminal:\n",
        f"  export KUBECONFIG={plane.kubeconfig}",
        f"  {kubectl if kubectl.exists() else 'kubectl'} get pods -o wide",
        f"  tail -f {scheduler.log_path}",
        f"\nThe scheduler serves /metrics on port {scheduler.port}. Give your own pods schedulerName: berth.",
        sep="\n",
        soft_wrap=True,
    )
    while True:
        signal.pause()


def main(
    stay: Annotated[bool, typer.Option(help="Leave the cluster up until Ctrl-C.")] = False,
    scheduler: Annotated[Literal["berth", "kube-scheduler"], typer.Option(help="Who places the pods.")] = "berth",
):
    """Schedule a small workload on a local control plane with simulated nodes."""
    try:
        with interruptible(), ExitStack() as stack:
            find_binaries()
            with console.status("Starting etcd, kube-apiserver and kube-controller-manager"):
                plane = stack.enter_context(ControlPlane(controllers=True))
                simulator = stack.enter_context(NodeSimulator(plane.api))
            console.print(f"Kubernetes {plane.api.request('GET', '/version')['gitVersion']} is up at {plane.server}.")
            with console.status(f"Starting {scheduler}"):
                running = stack.enter_context(SCHEDULERS[scheduler](plane))
            console.print(f"{scheduler} is ready.")
            tell_story(Cluster(plane.api, simulator, namespace="default"))
            if stay:
                stay_up(plane, running)
    except BinariesUnavailable as error:
        raise SystemExit(str(error)) from None
    except KeyboardInterrupt:
        pass
    console.print("\nThe cluster is stopped and its files are removed.")


if __name__ == "__main__":
    typer.run(main)
