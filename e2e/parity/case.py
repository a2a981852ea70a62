"""One seed's cluster, and the pods that are judged against it."""

from dataclasses import dataclass, field

from e2e.builders import HOSTNAME, ZONE, namespace, node, pod
from e2e.parity import generators
from e2e.parity.dice import Dice
from e2e.parity.discovery import modules_of

PODS_PER_CASE = 40
PROFILE_NAMES = [f"profile-{index}" for index in range(30)]

# Few names and values, so that selectors often match.
NAMESPACES = ("red", "green", "blue")
NAMESPACE_LABELS = {"team": ("ours", "theirs"), "stage": ("test", "live")}
RACK = "example.com/rack"
NODE_LABELS = {
    # No zone is named "": kube-scheduler's default spread puts nodes without a zone in it (a listed difference).
    ZONE: ("east", "west", "north"),
    RACK: ("r1", "r2", "r3", "r4", ""),
    "disk": ("ssd", "hdd"),
    "cores": ("4", "8", "016", "64", "many"),
}
POD_LABELS = {"app": ("web", "db", "cache"), "tier": ("front", "back", ""), "revision": ("1", "2")}


@dataclass
class Case:
    """Plain API objects. A `status` is written after creation, and a `deletionTimestamp` makes an object terminating.

    No controller or kubelet runs, and admission adds nothing: a pod states its own `priority` and `overhead`.
    """

    seed: int
    namespaces: list
    nodes: list
    residents: list  # bound pods
    pending: list  # each is judged alone
    objects: list = field(default_factory=list)  # of any other kind

    @property
    def pods(self):
        return self.residents + self.pending

    @property
    def node_names(self):
        return [each["metadata"]["name"] for each in self.nodes]


def generate(seed):
    case = _bare_case(seed)
    for module in modules_of(generators):
        module.extend(case, Dice(f"{seed} {module.__name__}"))
    return case


def _bare_case(seed):
    dice = Dice(seed)

    def labels(vocabulary, share):
        return dice.fields(share, **{key: dice.choice(values) for key, values in vocabulary.items()})

    # Skew comes into play only where one workload has pods in most domains.
    dominance, workload = dice.pick(0, 0.4, 0.8), labels(POD_LABELS, 1)

    def any_pod(name, **arguments):
        if dice.chance(dominance):
            return pod(name, namespace=NAMESPACES[0], labels=workload, **arguments)
        home = dice.pick(NAMESPACES[0], NAMESPACES[0], *NAMESPACES)
        return pod(name, namespace=home, labels=labels(POD_LABELS, 0.8), **arguments)

    names = [f"node-{index}" for index in range(dice.pick(1, 3, 5, 6, 8, 8, 10, 10, 12, 12, 16, 20))]
    labelled = dice.pick(1, 0.9, 0.7)
    nodes = [node(name, labels=labels(NODE_LABELS, labelled)) for name in names]
    for each in nodes:
        if dice.chance(0.1):
            # Nothing makes this label unique, or even present.
            del each["metadata"]["labels"][HOSTNAME]
            each["metadata"]["labels"] |= dice.fields(0.6, **{HOSTNAME: names[0]})
    return Case(
        seed=seed,
        namespaces=[namespace(name, labels=labels(NAMESPACE_LABELS, 0.7)) for name in NAMESPACES],
        nodes=nodes,
        residents=[
            any_pod(f"resident-{index}", node="absent" if dice.chance(0.03) else dice.choice(names), scheduler="other")
            for index in range(dice.randint(0, 3 * len(names)))
        ],
        pending=[any_pod(f"pod-{index}", scheduler=dice.choice(PROFILE_NAMES)) for index in range(PODS_PER_CASE)],
    )
