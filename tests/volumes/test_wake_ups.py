"""Whatever happens to storage, no parked pod would fit."""

from random import Random

import pytest

from e2e.builders import HOSTNAME, ZONE, claimed, node, pod
from e2e.volumes import builders as v
from scheduler.core.filtering import Verdict
from tests.objects import key_of, name_of

NODES, CLAIMS, ZONES = list("abc"), list("pqrs"), ["east", "west"]


def any_change(dice):
    host, name, class_name = dice.choice(NODES), dice.choice(CLAIMS), dice.choice(["made", "static"])
    modes = [dice.choice(["ReadWriteOnce", "ReadWriteOncePod"])]
    terms = dice.choice([(), v.on(HOSTNAME, host), v.on(ZONE, dice.choice(ZONES))])
    labels = dice.choice([{}, {ZONE: dice.choice(ZONES)}])
    volume = v.volume(dice.choice(CLAIMS), class_name, terms=terms, labels=labels, accessModes=modes)
    user = {"volumes": claimed(*dice.sample(CLAIMS, dice.choice([1, 1, 2]))), "priority": dice.randrange(3)}
    return dice.choice(
        [
            [node(host, labels={ZONE: dice.choice(ZONES)})],
            [v.csi_node(host, {v.DRIVER: dice.choice([None, 1, 1, 2])})],
            [v.storage_class("made", topology=dice.choice([None, {ZONE: ZONES[:1]}]))],
            [v.storage_class("static", v.NO_PROVISIONER)],
            [v.csi_driver(reports_capacity=dice.random() < 0.5)],
            [v.capacity(host, "made", dice.choice(["1Mi", "9Gi"]), {HOSTNAME: host})],
            [volume],
            [v.claim(name, class_name, accessModes=modes)],
            v.bound_pair(volume),
            [v.attachment(name, host)],
            [pod(f"other-{dice.randrange(2)}", scheduler="other", **user) | {"status": {"nominatedNodeName": host}}],
            *[[pod(f"ours-{dice.randrange(8)}", **user)]] * 3,
        ]
    )


@pytest.mark.parametrize("seed", range(6))
def test_no_parked_pod_would_fit(cluster, seed):
    dice, engine, profile, parked = Random(seed), cluster.engine, cluster.profile(), 0
    for _ in range(150):
        for raw in any_change(dice):
            exists = key_of(name_of(raw), raw["kind"]) in cluster.objects.stored
            if exists:
                cluster.delete(raw)
            if not exists or dice.random() < 0.7:
                cluster.add(raw)
        if dice.random() < 0.2:
            cluster.finish_deletions()
        cluster.advance(0.2)
        for entry, _ in engine.state.queue.parked():
            verdict = Verdict(profile, entry.pod, engine.nodes, engine.nominees_ahead_of(entry.pod))
            assert not len(verdict.feasible), entry.pod.name
            parked += 1
    assert parked > 50
