"""After any history of changes, and on any view, the plugins' books give what a plain recount gives."""

from random import Random

import numpy as np
import pytest

from e2e.audit.selectors import accepts
from e2e.builders import HOSTNAME, ZONE, claimed, expression, node, node_term, pod
from e2e.volumes import builders as v
from plugins.volumes.catalog import NONE, Catalog, Item
from plugins.volumes.node_volume_limits import OVER_LIMIT, NodeVolumeLimits
from scheduler.cache.cluster import Cluster
from scheduler.cache.view import NodeView, nominees_ahead_of
from scheduler.framework import NodeSelector
from scheduler.model.node import parse_node
from scheduler.model.pod import parse_pod
from tests.objects import key_of, name_of

NODES, CLAIMS, VOLUMES, DISKS = list("abcd"), list("pqrstu"), list("12345"), ["vol-1", "vol-2", "vol-3"]
DRIVERS = [v.DRIVER, v.EBS_DRIVER]


def any_pod(dice, name, **arguments):
    disks = map(v.ebs, dice.sample(DISKS, dice.choice([0, 0, 1])))
    return pod(
        name, scheduler="other", volumes=[*claimed(*dice.sample(CLAIMS, dice.randint(0, 2))), *disks], **arguments
    )


def any_object(dice):
    host, name, class_name = dice.choice(NODES), dice.choice(VOLUMES), dice.choice(["x", "y"])
    source = dice.choice(
        [{"csi": {"driver": dice.choice(DRIVERS), "volumeHandle": dice.choice(DISKS)}}] * 3 + [{"nfs": {}}]
    )
    return dice.choice(
        [
            node(host),
            v.csi_node(host, {driver: dice.choice([None, 0, 1, 2, 2, 3]) for driver in DRIVERS}),
            v.volume(name, class_name, source=source),
            v.claim(dice.choice(CLAIMS), class_name, volumeName=dice.choice([name, name, ""])),
            v.storage_class(class_name, dice.choice([*DRIVERS, v.NO_PROVISIONER])),
            v.attachment(name, host, dice.choice(DRIVERS)),
            any_pod(dice, f"resident-{dice.randrange(10)}", node=host),
            any_pod(dice, f"nominee-{dice.randrange(2)}") | {"status": {"nominatedNodeName": host}},
        ]
    )


class Recount:
    """Works from the API objects alone."""

    def __init__(self, cluster):
        self.get, self.all = cluster.get, cluster.all

    def volume(self, name):
        """(driver, identity), where None is any driver."""
        csi = self.get(name, kind="PersistentVolume")["spec"].get("csi")
        return [(csi["driver"], (csi["driver"], csi["volumeHandle"]))] if csi else []

    def claim(self, name):
        if not (claim := self.get(name, kind="PersistentVolumeClaim")):
            return [(None, name)]
        volume_name, class_name = claim["spec"]["volumeName"], claim["spec"]["storageClassName"]
        if self.get(volume_name, kind="PersistentVolume"):
            return self.volume(volume_name)
        drivers = [(self.get(class_name, kind="StorageClass") or {}).get("provisioner")]
        if drivers == [v.NO_PROVISIONER]:
            members = [
                n for n, raw in self.all("PersistentVolume").items() if raw["spec"]["storageClassName"] == class_name
            ]
            drivers = [driver for member in members for driver, _ in self.volume(member)] if members else [None]
        return [(driver, volume_name or name) for driver in drivers]

    def used(self, driver, pods):
        needs = []
        for volume in (volume for each in pods for volume in each["spec"]["volumes"]):
            inline = [(v.EBS_DRIVER, (v.EBS_DRIVER, volume["name"]))]
            needs += self.claim(volume["name"]) if "persistentVolumeClaim" in volume else inline
        return {identity for each, identity in needs if each in (driver, None)}

    def is_over(self, new, host, pods):
        residents = [each for each in self.all().values() if each["spec"].get("nodeName") == host]
        csi_node = self.get(host, kind="CSINode") or {"spec": {"drivers": []}}
        for driver, limit in [
            (d["name"], d["allocatable"]["count"]) for d in csi_node["spec"]["drivers"] if "allocatable" in d
        ]:
            attached = set()
            for spec in (each["spec"] for each in self.all("VolumeAttachment").values()):
                if (spec["nodeName"], spec["attacher"]) == (host, driver):
                    name = spec["source"]["persistentVolumeName"]
                    known = self.get(name, kind="PersistentVolume") and self.volume(name)
                    attached.add(known[0][1] if known else name)
            there = self.used(driver, pods) | (attached - self.used(driver, residents))
            if (adding := self.used(driver, [new]) - there) and len(there | adding) > limit:
                return True
            staying, wanted = self.used(driver, pods), self.used(driver, [new])
            awaited = any(each["spec"]["volumes"] and not each["spec"].get("nodeName") for each in pods)
            if awaited and wanted - staying and len(staying | wanted) > limit:
                return True
        return False


@pytest.mark.parametrize("seed", range(20))
def test_attach_limits_equal_a_recount(cluster, seed):
    dice, recount, verdicts = Random(seed), Recount(cluster), set()
    plugin = NodeVolumeLimits(None, cluster.engine)
    for _ in range(250):
        raw = any_object(dice)
        exists = key_of(name_of(raw), raw["kind"]) in cluster.objects.stored
        if exists and (raw["kind"] == "Pod" or dice.random() < 0.25):
            cluster.delete(raw)
        else:
            (cluster.update if exists else cluster.add)(raw)
        cluster.objects.deliver()

        new = any_pod(dice, "new")
        parsed = parse_pod(v.with_metadata(new, uid="new"))
        view = cluster.engine.nodes
        view = view.where(np.array([dice.random() < 0.9 for _ in view], np.bool_))
        if dice.random() < 0.5:
            view = view.sharing(nominees_ahead_of(cluster.engine.state.cluster, parsed))
        if dice.random() < 0.5:
            residents = view.residents()
            view = view.without(residents[np.array([dice.random() < 0.5 for _ in residents], np.bool_)])
        (over,) = (each.nodes for each in plugin.filter(parsed, view) if each.reason == OVER_LIMIT)
        expected = [
            recount.is_over(new, host.name, [cluster.get(each.name) for each in view.pods_on(index)])
            for index, host in enumerate(view)
        ]
        assert over.tolist() == expected
        verdicts.update(expected)
    assert verdicts == {True, False}


def any_selector(dice):
    def term():
        expressions = [
            expression(HOSTNAME, "In", *dice.sample(NODES, dice.randint(1, 2))),
            expression(ZONE, dice.choice(["In", "NotIn"]), *dice.sample(["east", "west", "north"], dice.randint(1, 2))),
            expression("disk", dice.choice(["Exists", "DoesNotExist"])),
        ]
        fields = [expression("metadata.name", dice.choice(["In", "NotIn"]), dice.choice(NODES))] * (dice.random() < 0.2)
        return node_term(*dice.sample(expressions, dice.randint(0, 3))) | {"matchFields": fields}

    return None if dice.random() < 0.1 else {"nodeSelectorTerms": [term() for _ in range(dice.randint(1, 2))]}


@pytest.mark.parametrize("seed", range(5))
def test_catalog_gives_each_node_the_smallest_items_that_a_search_finds(seed):
    dice, cache, catalog = Random(seed), Cluster(), Catalog()
    nodes, items, found = {}, {}, 0
    for step in range(400):
        name, key = dice.choice(NODES), dice.randrange(12)
        if dice.random() < 0.05:
            nodes.pop(name, None)
            cache.remove_node(name)
        elif dice.random() < 0.2:
            nodes[name] = node(name, labels={ZONE: dice.choice(["east", "west"]), dice.choice(["disk", "other"]): ""})
            cache.set_node(parse_node(nodes[name]))
        elif dice.random() < 0.2:
            items.pop(key, None)
            catalog.put(key, None)
        else:
            fresh = dice.randrange(10) * 1000 + step, any_selector(dice), dice.choice("xy")
            size, selector, feature = items[key][:3] if key in items and dice.random() < 0.3 else fresh
            items[key] = size, selector, feature, (withheld := dice.random() < 0.2)
            item = Item(size, selector and NodeSelector.model_validate(selector), [feature])
            catalog.put(key, item, withheld=withheld)

        view, answers, taken = NodeView(cache), [], {name: set() for name in nodes}
        for _ in range(3):
            least, wanted = dice.randrange(5000), dice.choice(["x", "y", "xy"])
            answers.append(catalog.smallest(view, catalog.at_least(least) & catalog.having(*wanted), answers[:]))
            for host, rank in zip(view, answers[-1].tolist(), strict=True):
                suiting = [
                    (size, key)
                    for key, (size, selector, feature, withheld) in items.items()
                    if size >= least and feature in wanted and not withheld and key not in taken[host.name]
                    if accepts(({}, selector), nodes[host.name])
                ]
                expected = min(suiting)[1] if suiting else None
                assert (None if rank == NONE else catalog.key_at(rank)) == expected
                taken[host.name].add(expected)
                found += bool(suiting)
    assert found > 500
