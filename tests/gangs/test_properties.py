"""Competing gangs amid deletions, failing binds, lagging watches and restarts.

Every pod asks for whole CPUs, and for too little memory to matter. A gang's members ask for the same CPUs, or each for
1, 2 or 4. Either way each size divides the larger ones, so placing the largest first tells exactly whether they fit.
"""

from collections import Counter
from itertools import count
from random import Random

import pytest

from e2e.builders import node, pod
from e2e.gangs.builders import LABEL, member, pod_group
from scheduler.core import gangs
from scheduler.model.pod import parse_pod

CPUS = 4
# Longer than a bind stays in doubt, and than every gang's hold one after another.
CALM_SECONDS = 200


def cpus_of(each):
    return each.requests.actual["cpu"] // 1000


def fit(needed, pods, free):
    """Whether so many of the pods fit on nodes with these free CPUs."""
    free = list(free)
    for cpus in reversed(sorted(map(cpus_of, pods))[:needed]):
        free.sort()
        if not free or free[-1] < cpus:
            return False
        free[-1] -= cpus
    return len(pods) >= needed


class Story:
    def __init__(self, cluster, seed, *, faults, unlike, surplus=False):
        self.cluster, self.random, self.faults, self.unlike = cluster, Random(seed), faults, unlike
        self.names = (f"n{index}" for index in count())
        self.groups = {}  # name to (minMember, its members' arguments)
        self.surplus = surplus
        self.shaken = set()  # the groups that have lost a member

    def pods(self):
        return [parse_pod(raw) for raw in self.cluster.all().values()]

    def members(self, group):
        return [each for each in self.pods() if each.labels.get(LABEL) == group]

    def add_node(self):
        if len(self.cluster.all("Node")) < 4:
            self.cluster.add(node(next(self.names), cpu=str(CPUS)))

    def add_gang(self):
        name, size, random = next(self.names), self.random.randint(2, 5), self.random
        self.groups[name] = size, {"cpu": str(random.randint(1, 3)), "priority": random.choice([0, 0, 0, 1])}
        objects = [pod_group(name, size, scheduleTimeoutSeconds=random.choice([0, 3, 10]))]
        if self.surplus:
            objects[0]["spec"]["minResources"] = {"cpu": str(random.randint(4, 16))}
        if self.unlike:  # with a member to spare, the search is not exact
            asks = [(random.choice("1124"), random.choice(["64Mi", "256Mi"])) for _ in range(size)]
            objects += [self.member_of(name, cpu=cpu, memory=memory) for cpu, memory in asks]
        else:
            objects += [self.member_of(name) for _ in range(size + (random.random() < 0.2))]
        random.shuffle(objects)
        for each in objects:
            self.cluster.add(each)
            self.cluster.advance(random.choice([0, 0, 0.01]))

    def member_of(self, group, **own):
        return member(next(self.names), group, **self.groups[group][1] | own)

    def add_pod(self):
        self.cluster.add(pod(next(self.names), cpu=str(self.random.randint(1, 2))))

    def replace_pod(self):
        if pods := self.pods():
            lost = self.random.choice(pods)
            self.cluster.delete(lost.name)
            if group := lost.labels.get(LABEL):
                self.shaken.add(group)
                self.cluster.advance(self.random.choice([0, 0.01, 2]))
                self.cluster.add(self.member_of(group, cpu=str(cpus_of(lost))))

    def end_gang(self, group=None):
        if group := group or self.random.choice([None, *self.groups]):
            self.cluster.delete(*(each.name for each in self.members(group)))
            self.cluster.delete(group, kind="PodGroup")
            del self.groups[group]

    def finish_evictions(self):
        self.shaken.update(each.labels.get(LABEL) for each in self.pods() if each.terminating)
        self.cluster.finish_deletions()

    def fail_bind(self):
        status, lands_after = self.random.choice([(403, None), (500, None), (0, 0), (0, 3)])
        self.cluster.fail_next("bind", status, lands_after=lands_after)

    def lag(self):
        self.cluster.hold(self.random.choice(["bind", "bound", "pending", "PodGroup"]))

    def restart(self):
        if not self.cluster.engine.state.assumed:
            self.cluster.release()
            self.cluster.advance(0)
            self.cluster.start()

    def run(self):
        moves = [self.add_node, self.add_gang, self.add_gang, self.add_pod, self.end_gang, self.finish_evictions]
        if self.faults:
            moves += [self.replace_pod, self.fail_bind, self.fail_bind, self.lag, self.cluster.release, self.restart]
        for _ in range(40):
            self.random.choice(moves)()
            self.cluster.advance(self.random.choice([0, 0.001, 0.05, 1, 4]))
            assert min(self.free().values(), default=0) >= 0
            holders = [gang for gang in self.cluster.engine.state.roster.gangs.values() if gang.gaps]
            assert len(holders) <= 1 and all(len(gang.gaps) <= self.groups[gang.key[1]][0] for gang in holders)
        self.cluster.release()
        self.calm_down()

    def calm_down(self):
        self.cluster.advance(CALM_SECONDS)
        while self.cluster.terminating():
            self.finish_evictions()
            self.cluster.advance(CALM_SECONDS)

    def free(self):
        free = dict.fromkeys(self.cluster.all("Node"), CPUS)
        for each in self.pods():
            if each.node_name:
                free[each.node_name] -= cpus_of(each)
        return free

    def check(self):
        pods, free = self.pods(), self.free()
        bound = Counter(each.labels.get(LABEL) for each in pods if each.node_name)
        pending = Counter(each.labels.get(LABEL) for each in pods if not each.node_name)
        for each in pods:
            if not each.node_name:
                assert each.condition and not each.nominated_node, each.name
                group = each.labels.get(LABEL)
                needed = max(self.groups[group][0] - bound[group], 1) if group else 1
                peers = [peer for peer in self.members(group) if not peer.node_name] if group else [each]
                assert not fit(needed, peers, free.values()), f"{each.name} waits although there is room"
        for group, (size, _) in self.groups.items():
            assert self.faults or group in self.shaken or not 0 < bound[group] < size, f"{group} is partly placed"
        roster = self.cluster.engine.state.roster
        books = {name: (len(gang.placed), len(gang.waiting)) for (_, name), gang in roster.gangs.items()}
        assert books == {group: (bound[group], pending[group]) for group in bound + pending if group}

    def drain(self):
        """Each gang ends once it runs, or if it never can. There is no deadlock if that ends them all."""
        self.cluster.delete(*(each.name for each in self.pods() if LABEL not in each.labels))
        while self.groups:
            self.calm_down()
            self.check()
            pods, nodes = self.pods(), len(self.cluster.all("Node"))
            bound = Counter(each.labels[LABEL] for each in pods if each.node_name)
            over = [
                group
                for group, (size, _) in self.groups.items()
                if bound[group] >= size or not fit(size, self.members(group), [CPUS] * nodes)
            ]
            # A gang whose member was deleted can lose that room to another, and is its own controller's to restart.
            over = over or [group for group in self.groups if group in self.shaken and bound[group]]
            assert over, f"deadlock: {bound}"
            for group in over:
                self.end_gang(group)


@pytest.mark.parametrize("faults", [False, True], ids=["calm", "faults"])
@pytest.mark.parametrize(("seed", "unlike"), [(seed, seed >= 30) for seed in range(45)])
def test_no_deadlock_and_no_gang_waits_while_there_is_room(cluster, monkeypatch, seed, unlike, faults):
    if seed % 3 == 0:
        monkeypatch.setattr(gangs, "SLICE_SECONDS", -1)
    story = Story(cluster, seed, faults=faults, unlike=unlike)
    story.run()
    story.check()
    assert not cluster.engine.state.cluster.nominees
    story.drain()


@pytest.mark.parametrize("seed", range(10))
def test_no_room_stays_held_for_min_resources(cluster, monkeypatch, seed):
    if seed % 3 == 0:
        monkeypatch.setattr(gangs, "SLICE_SECONDS", -1)
    story = Story(cluster, seed, faults=True, unlike=False, surplus=True)
    story.run()
    assert not cluster.engine.state.cluster.nominees
    singles = [each for each in story.pods() if not each.node_name and LABEL not in each.labels]
    assert not any(fit(1, [each], story.free().values()) for each in singles)
