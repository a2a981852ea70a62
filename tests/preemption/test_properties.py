"""Seeded clusters. Whether a pod fits is asked of a second engine that can't preempt, with the victims really gone."""

from contextlib import closing
from itertools import combinations
from random import Random

import pytest

from e2e import builders as b
from tests.harness import Cluster
from tests.objects import name_of
from tests.preemption.pods import budget, configured, pending, running

APPS = ("web", "db", "cache")
NO_PREEMPTION = b.configuration(b.profile(plugins={"postFilter": {"disabled": [{"name": "*"}]}}))


def rules(random, share):
    def term():
        return b.pod_term({"app": random.choice(APPS)}, random.choice([b.HOSTNAME, b.HOSTNAME, b.ZONE]))

    choices = {
        "affinity": b.pod_anti_affinity(term()) if random.random() < 0.8 else b.pod_affinity(term()),
        "topologySpreadConstraints": [b.spread({"app": random.choice(APPS)}, random.choice([b.HOSTNAME, b.ZONE]))],
    }
    fields = {name: value for name, value in choices.items() if random.random() < share}
    return fields | {"labels": {"app": random.choice(APPS)}}


def with_port(random, pod):
    if random.random() < 0.15:
        pod["spec"]["containers"][0]["ports"] = [{"containerPort": 80, "hostPort": 80}]
    return pod


def scene(random):
    """Nodes, pods that nearly fill them, and budgets."""
    names = "abcde"[: random.randint(1, 5)]
    nodes = [b.node(name, cpu="8", labels={b.ZONE: random.choice("xy")}) for name in names]
    residents = []
    for node in names:
        free = 8
        while (free := free - (cpu := random.randint(1, 3))) >= 0:
            fields = rules(random, 0.08) | {"age": random.randrange(5), "scheduler": random.choice(["berth", "other"])}
            residents.append(
                with_port(random, running(f"pod-{len(residents)}", node, random.randrange(5), cpu, **fields))
            )
    budgets = [
        budget(app, {"app": app}, allows=random.randrange(3), healthy=len(of_app(residents, app)))
        for app in random.sample(APPS, random.randint(0, 3))
    ]
    return nodes, residents, budgets


def of_app(pods, app):
    return [pod for pod in pods if pod["metadata"]["labels"]["app"] == app]


def preemptor(random, name="preemptor"):
    return with_port(random, pending(name, random.randint(2, 6), random.randint(3, 7), **rules(random, 0.3)))


def fits(pod, node, nodes, residents):
    """Other nodes are full, and not tainted or left out, so that they still count for spread."""
    closed = [
        each if name_of(each) == node else b.node(name_of(each), pods="0", labels=each["metadata"]["labels"])
        for each in nodes
    ]
    with closing(Cluster()) as cluster:
        cluster.start(NO_PREEMPTION)
        cluster.add(*closed, *residents, pod)
        cluster.settle()
        return name_of(pod) in cluster.placements()


def without(pods, gone):
    return [pod for pod in pods if pod not in gone]


def breaks_a_budget(victims, budgets):
    return any(len(of_app(victims, name_of(each))) > each["status"]["disruptionsAllowed"] for each in budgets)


@pytest.mark.parametrize("policy", ["BestEffort", "Strict"])
def test_victims_are_enough_and_none_could_be_spared(policy):
    preempted = refused = 0
    for seed in range(150):
        random = Random(f"{policy} {seed}")
        (nodes, residents, budgets), pod = scene(random), preemptor(random)
        with closing(Cluster()) as cluster:
            cluster.start(configured(budgetPolicy=policy))
            cluster.add(*nodes, *residents, *budgets, pod)
            cluster.settle()
            node, is_bound = cluster.nomination("preemptor"), not cluster.pending()
            victims = [each for each in residents if name_of(each) in cluster.terminating()]
        lower = [each for each in residents if each["spec"]["priority"] < pod["spec"]["priority"]]
        if node:
            preempted += 1
            assert victims and all(each in lower and each["spec"]["nodeName"] == node for each in victims), seed
            assert fits(pod, node, nodes, without(residents, victims)), seed
            for spared in victims:
                assert not fits(pod, node, nodes, [*without(residents, victims), spared]), seed
            assert policy != "Strict" or not breaks_a_budget(victims, budgets), seed
        else:
            assert victims == [], seed
            if policy != "Strict" and not is_bound:
                refused += 1
                for name in map(name_of, nodes):
                    here = [each for each in lower if each["spec"]["nodeName"] == name]
                    assert not fits(pod, name, nodes, without(residents, here)), seed
    assert preempted > 50 and (policy == "Strict" or refused > 10)


def test_budget_that_allows_one_gives_way_only_when_no_choice_of_victims_keeps_it():
    kept = broken = 0
    for seed in range(200):
        random = Random(seed)
        sizes = [random.randint(1, 4) for _ in range(random.randint(2, 6))]
        residents = [
            running(f"pod-{n}", "a", random.randrange(5), cpu, labels={"app": random.choice(["web", "web", "db"])})
            for n, cpu in enumerate(sizes)
        ]
        budgets = [budget("web", {"app": "web"}, allows=1, healthy=len(of_app(residents, "web")))]
        needed = random.randint(1, sum(sizes))
        with closing(Cluster()) as cluster:
            cluster.add(b.node("a", cpu=str(sum(sizes))), *residents, *budgets, pending("preemptor", 9, needed))
            cluster.settle()
            victims = [each for each in residents if name_of(each) in cluster.terminating()]
        possible = any(
            sum(sizes[n] for n in chosen) >= needed and not breaks_a_budget([residents[n] for n in chosen], budgets)
            for count in range(1, len(sizes) + 1)
            for chosen in combinations(range(len(sizes)), count)
        )
        assert victims and breaks_a_budget(victims, budgets) != possible, seed
        kept, broken = kept + possible, broken + (not possible)
    assert min(kept, broken) > 30


def test_burst_of_preemptors_through_faults_evicts_nobody_twice_and_keeps_strict_budgets():
    evictions = 0
    for seed in range(60):
        random = Random(seed)
        nodes, residents, budgets = scene(random)
        policy = random.choice(["BestEffort", "Strict"])
        with closing(Cluster()) as cluster:
            cluster.start(configured(budgetPolicy=policy))
            cluster.add(*nodes, *residents, *budgets)
            cluster.settle()
            for number in range(6):
                cluster.add(pending(f"preemptor-{number}", random.randint(5, 7), random.randint(1, 6)))
                if random.random() < 0.3:
                    cluster.fail_next(random.choice(["status", "patch", "delete", "evict"]), 500)
                cluster.hold(*random.sample(["status", "patch", "delete", "evict", "bound"], random.randrange(3)))
                cluster.advance(random.choice([0.001, 0.1, 2]))
                cluster.release()
            for _ in range(12):
                cluster.advance(11)
                cluster.finish_deletions()

            victims = [each for each in residents if name_of(each) not in cluster.all()]
            evictions += len(victims)
            assert all(len(cluster.events(name_of(each), "Preempted")) == 1 for each in victims), seed
            assert policy != "Strict" or not breaks_a_budget(victims, budgets), seed
            assert not cluster.terminating() and not any(map(cluster.nomination, cluster.pending())), seed
            pods = cluster.all().values()
            for name in map(name_of, nodes):
                assert sum(cpu_of(each) for each in pods if each["spec"].get("nodeName") == name) <= 8, seed
                for waiting in map(cluster.get, cluster.pending() if policy != "Strict" else ()):
                    held = [
                        each
                        for each in pods
                        if each["spec"].get("nodeName") == name
                        and each["spec"]["priority"] >= waiting["spec"]["priority"]
                    ]
                    assert sum(map(cpu_of, [*held, waiting])) > 8, seed
    assert evictions > 150


def cpu_of(pod):
    return int(pod["spec"]["containers"][0]["resources"]["requests"]["cpu"])
