"""Claims, volumes, classes, attach limits, attachments, storage capacity and inline disks.

To steer clear of the listed differences: every node has registered the limited drivers and migrated Portworx; a
resident's claims exist and lead to a known driver; no pending pod wants a leftover attachment's volume; a class without
a provisioner has volumes, none of a limited driver, and is the only one whose volumes name an unbound claim; a claim
with a selected node has no capacity to check; and no affinity has `matchFields`.
"""

from itertools import count

from e2e.builders import HOSTNAME, ZONE, claimed, expression, node_term
from e2e.parity.case import NAMESPACES, NODE_LABELS, RACK
from e2e.parity.selectors import selector
from e2e.volumes import builders as v
from e2e.volumes.builders import DRIVER, EBS_DRIVER

TRACKED_DRIVER = "pools.example.com"
LIMITED = (DRIVER, TRACKED_DRIVER, EBS_DRIVER, "pd.csi.storage.gke.io", "cinder.csi.openstack.org", "pxd.portworx.com")
REGION = "topology.kubernetes.io/region"
BETA_ZONE = "failure-domain.beta.kubernetes.io/zone"
EBS_ZONE = "topology.ebs.csi.aws.com/zone"
ZONES = NODE_LABELS[ZONE]
VOLUME_LABELS = {"speed": ("fast", "slow"), "owner": ("ann", "bob")}
MODES = ("ReadWriteOnce", "ReadOnlyMany", "ReadWriteMany")
HOME = NAMESPACES[0]


def extend(case, dice):
    if not dice.chance(0.3):
        return
    _add_drivers(case, dice)
    _add_classes(case, dice)
    _add_free_volumes(case, dice)
    bound = [_add_bound_claim(case, dice, f"bound-{index}") for index in range(12)]
    unbound = [_add_unbound_claim(case, dice, f"unbound-{index}") for index in range(12)]
    broken = _add_broken_claims(case)
    in_doubt = ["to-make", "volume-gone"]
    case.objects += [
        v.claim("to-make", "made", namespace=HOME),
        v.bound_pair(v.volume("gone", "made"), "volume-gone", namespace=HOME)[1],
    ]

    for pod in case.residents:
        _give(pod, dice, dice.some(bound + in_doubt, 0, 2) if dice.chance(0.7) else [])
    for pod in case.pending:
        claims = dice.some(dice.pick(bound, unbound, unbound, bound + unbound + in_doubt), 0, dice.pick(1, 2, 4))
        _give(pod, dice, claims + dice.some(broken, 1, 1) * dice.chance(0.08))
        if dice.chance(0.01):
            pod["spec"]["volumes"].append(v.ephemeral("made"))
    _add_attachments(case, dice)


def _give(pod, dice, claims):
    disks = [{"name": f"disk-{index}"} | _disk(dice) for index in range(dice.pick(0, 0, 0, 1, 2))]
    pod["spec"]["volumes"] = claimed(*claims) * (pod["metadata"]["namespace"] == HOME) + disks


def _disk(dice):
    name, mode = f"vol-{dice.randint(1, 3)}", {"readOnly": dice.chance(0.5)}
    monitors = dice.some(["10.0.0.1:6789", "10.0.0.2:6789", "10.0.0.3:6789"], 1, 2)
    return dice.pick(
        {"awsElasticBlockStore": {"volumeID": name} | mode},
        {"gcePersistentDisk": {"pdName": name} | mode},
        {"cinder": {"volumeID": name} | mode},
        {"portworxVolume": {"volumeID": name} | mode},
        {"iscsi": {"targetPortal": "10.0.0.9:3260", "iqn": f"iqn.2001-04.com.example:{name}", "lun": 0} | mode},
        {"rbd": {"monitors": monitors, "image": name} | dice.fields(0.2, pool="other") | mode},
    )


def _add_drivers(case, dice):
    for node in case.nodes:
        labels = node["metadata"]["labels"]
        labels |= dice.fields(0.3, **{BETA_ZONE: dice.choice(ZONES), REGION: dice.pick("here", "there")})
        labels |= dice.fields(0.7, **{EBS_ZONE: dice.choice(ZONES)})
        limits = {driver: dice.pick(None, 0, 1, 1, 2, 2, 3, 5) for driver in LIMITED}
        migrated = ["kubernetes.io/portworx-volume"] + ["kubernetes.io/aws-ebs"] * dice.chance(0.6)
        case.objects.append(v.csi_node(node["metadata"]["name"], limits, migrated=migrated))
    case.objects.append(v.csi_driver(TRACKED_DRIVER, reports_capacity=dice.chance(0.9)))
    for index in range(dice.randint(0, 6)):
        where = dice.pick(None, {}, {HOSTNAME: dice.choice(case.node_names)}, *[selector(dice, NODE_LABELS)] * 3)
        largest = dice.fields(0.3, maximumVolumeSize=_size(dice))
        pool = v.capacity(f"pool-{index}", dice.pick("tracked", "tracked", "made"), _size(dice), where, **largest)
        case.objects.append(v.with_metadata(pool, namespace=HOME))


def _add_classes(case, dice):
    def topology():
        keys = [dice.some([ZONE, "disk"], 1) for _ in range(dice.pick(0, 0, 1))] + [[RACK]] * dice.chance(0.2)
        return [{key: dice.some(filter(None, NODE_LABELS[key]), 1, 2) for key in each} for each in keys]

    case.objects += [
        v.storage_class("by-hand", v.NO_PROVISIONER),
        v.storage_class("made", topology=topology()),
        v.storage_class("tracked", TRACKED_DRIVER, topology=topology()),
        v.storage_class("in-tree", "kubernetes.io/aws-ebs"),
        v.storage_class("at-once", waits=False),
    ]


def _size(dice):
    return dice.pick("1Gi", "1Gi", "1G", "5Gi", "10Gi", "20Gi")


def _terms(case, dice):
    def term():
        host, zones = dice.choice(case.node_names), dice.some(ZONES, 1, 2)
        expressions = [
            expression(HOSTNAME, "In", host),
            expression(ZONE, "In", *zones),
            expression(RACK, dice.pick("In", "NotIn"), "r1", "r2"),
            dice.pick(expression("disk", "Exists"), expression("cores", "Gt", "4")),
        ]
        return node_term(*dice.some(expressions, 1, dice.pick(1, 1, 3)))

    return [term() for _ in range(dice.pick(0, 1, 1, 1, 2))]


def _traits(dice):
    return dice.fields(0.08, volumeMode="Block", volumeAttributesClassName="gold")


def _add_free_volumes(case, dice):
    # No two are of one size: kube-scheduler chooses between equals at random.
    extra_mebibytes = count()
    for index in range(dice.randint(1, 20)):
        volume = v.volume(
            f"free-{index}",
            dice.pick("by-hand", "by-hand", "by-hand", "made", "tracked") if index else "by-hand",
            f"{dice.pick(1, 5, 10, 20) * 1024 + next(extra_mebibytes)}Mi",
            source={"csi": {"driver": "shares.example.com", "volumeHandle": f"free-{index}"}},
            terms=_terms(case, dice),
            labels=dice.fields(0.7, **{key: dice.choice(values) for key, values in VOLUME_LABELS.items()}),
            accessModes=dice.pick(MODES[:1], MODES[:2], MODES, MODES[1:]),
            **_traits(dice),
        )
        if dice.chance(0.05):
            volume["metadata"] |= {"deletionTimestamp": "2025-01-01T00:00:00Z", "finalizers": ["example.com/keep"]}
        elif dice.chance(0.1) and volume["spec"]["storageClassName"] == "by-hand":
            volume["spec"] |= {"accessModes": MODES, "claimRef": {"namespace": HOME, "name": f"unbound-{index}"}}
        case.objects.append(volume | {"status": {"phase": "Available" if dice.chance(0.9) else "Released"}})


def _add_bound_claim(case, dice, name):
    source = dice.pick(
        {"csi": {"driver": dice.pick(DRIVER, DRIVER, EBS_DRIVER), "volumeHandle": f"vol-{dice.randint(1, 8)}"}},
        {"csi": {"driver": DRIVER, "volumeHandle": name}},
        {"awsElasticBlockStore": {"volumeID": f"aws://east/vol-{dice.randint(1, 8)}"}},
        {"nfs": {"server": "files.example", "path": "/"}},
    )
    zones = "__".join(dice.some(ZONES, 1, 2))
    volume = v.volume(
        name,
        source=source,
        terms=_terms(case, dice) if dice.chance(0.4) else (),
        labels=dice.fields(0.1, **{ZONE: zones, BETA_ZONE: zones, REGION: "here"}),
        accessModes=["ReadWriteOncePod" if dice.chance(0.1) else "ReadWriteOnce"],
    )
    case.objects += v.bound_pair(volume, namespace=HOME)
    return name


def _add_unbound_claim(case, dice, name):
    class_name = dice.pick("by-hand", "by-hand", "made", "tracked", "tracked", "in-tree")
    spec = _traits(dice) | dice.fields(0.2, selector=selector(dice, VOLUME_LABELS), accessModes=dice.some(MODES, 1, 2))
    # A claim that a volume names goes first, as in Berth it rules nodes out before any capacity is looked at.
    is_named = any(each.get("spec", {}).get("claimRef", {}).get("name") == name for each in case.objects)
    claim = v.claim(name, class_name, "1Mi" if is_named else _size(dice), namespace=HOME, **spec)
    if class_name == "made" and dice.chance(0.2):
        claim["metadata"]["annotations"] = {v.SELECTED_NODE: dice.choice(case.node_names)}
    case.objects.append(claim)
    return name


def _add_broken_claims(case):
    claims = [
        v.claim("immediate", "at-once"),
        v.claim("classless"),
        v.claim("class-gone", "gone"),
        v.claim("half-bound", "made", volumeName="nowhere"),
        v.claim("lost", volumeName="nowhere") | {"status": {"phase": "Lost"}},
        v.with_metadata(
            v.claim("leaving", "made"), deletionTimestamp="2025-01-01T00:00:00Z", finalizers=["example.com/keep"]
        ),
    ]
    case.objects += [v.with_metadata(claim, namespace=HOME) for claim in claims]
    return ["missing", *(claim["metadata"]["name"] for claim in claims)]


def _add_attachments(case, dice):
    sources = {
        each["metadata"]["name"]: each["spec"].get("csi") for each in case.objects if "capacity" in each.get("spec", ())
    }
    in_use = {(volume["name"], pod["spec"]["nodeName"]) for pod in case.residents for volume in pod["spec"]["volumes"]}
    for name, node in sorted(in_use):
        if sources.get(name) and dice.chance(0.4):
            case.objects.append(v.attachment(name, node, sources[name]["driver"]))
    for index in range(dice.randint(0, 3)):
        case.objects += [v.volume(f"left-{index}"), v.attachment(f"left-{index}", dice.choice(case.node_names))]
