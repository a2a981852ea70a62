"""Two replicas and one Lease. The leader is behind the fault proxy, and the standby is not."""

import signal
import time

import pytest

from e2e import builders as b
from e2e.chaos import proxy as p
from e2e.chaos.probes import bound_by, leads, metric, not_ready, wait_not_ready, wait_ready
from e2e.waiting import wait_until

slow = pytest.mark.slow
LEASE_SECONDS = 4
SHORT = {"leaseDuration": f"{LEASE_SECONDS}s", "renewDeadline": "3s", "retryPeriod": "500ms"}
# `make chaos` holds Berth to the times in docs/operations.md. `make test` may share its machine, and allows for that.
PROMISED_SECONDS, LENIENT_SECONDS = 3, 10
VOLUME = {"capacity": {"storage": "1Gi"}, "accessModes": ["ReadWriteOnce"], "hostPath": {"path": "/data"}}


@pytest.fixture
def pair(plane, start):
    def start_pair(lease=SHORT):
        leader = start(lease=lease)
        standby = start(lease=lease, kubeconfig=plane.scheduler_kubeconfig)
        assert (leads(leader), leads(standby)) == (True, False)
        assert "Standing by" in standby.log()
        return leader, standby

    return start_pair


def seconds_until_it_binds(standby, since):
    wait_until(lambda: bound_by(standby), what="the standby to bind a pod", timeout=30)
    print(f"The standby's first bind came after {(seconds := time.monotonic() - since):.2f} s")
    return seconds


@pytest.mark.parametrize("limit", [LENIENT_SECONDS, pytest.param(PROMISED_SECONDS, marks=slow)])
def test_sigterm_drains_and_hands_over(cluster, proxy, pair, burst, limit):
    leader, standby = pair(lease={})
    with burst.halfway():
        leader.signal(signal.SIGTERM)
        wait_not_ready(leader, "stopping")
        assert (leads(leader), bound_by(standby)) == (True, 0)
    assert seconds_until_it_binds(standby, time.monotonic()) < limit
    assert leader.wait() == 0
    announced = {event["regarding"]["name"] for event in cluster.api.list("Event", fields="reason=Scheduled")}
    assert {exchange.request.path.split("/")[-2] for exchange in proxy.seen(p.binds)} <= announced
    burst.check(standby)


@pytest.mark.parametrize(
    ("lease", "limit"), [(SHORT, LEASE_SECONDS + LENIENT_SECONDS), pytest.param({}, 15 + PROMISED_SECONDS, marks=slow)]
)
def test_killed_leader_is_replaced(pair, burst, lease, limit):
    leader, standby = pair(lease)
    with burst.halfway():
        leader.kill()
    assert seconds_until_it_binds(standby, time.monotonic()) < limit
    burst.check(standby)


@slow
def test_frozen_leader_writes_nothing_when_it_wakes_and_can_lead_again(cluster, proxy, pair, burst):
    leader, standby = pair()
    with burst.halfway():
        # A write that has passed its check is under way, so the freeze must not fall between the two.
        wait_until(
            lambda: burst.held.hits == metric(leader, "scheduler_cache_size", type="assumed_pods") > 24,
            what="every decision's bind to be held",
        )
        leader.signal(signal.SIGSTOP)
    burst.check(standby)
    woken_at = time.monotonic()
    leader.signal(signal.SIGCONT)
    wait_until(lambda: not leads(leader), what="the old leader to stand down")
    burst.check(leader)
    assert proxy.seen(p.writes, since=woken_at) == []
    assert metric(leader, "scheduler_cache_size", type="assumed_pods") == 0

    standby.stop()
    cluster.add(b.node("late", cpu="5", labels={"pool": "open"}), wait=False)
    wait_until(lambda: leads(leader), what="the old leader to lead again")
    burst.check(leader)
    assert not any("leader" in event["note"] for event in cluster.api.list("Event"))


@slow
def test_leader_whose_renewals_hang_stops_before_its_lease_ends(cluster, proxy, pair, burst):
    leader, standby = pair()
    with burst.halfway():
        proxy.inject(p.leases, p.hold)
        wait_until(lambda: not leads(leader), what="the leader to stand down")
        stopped_at = time.monotonic()
    assert "lease: can't reach" in not_ready(leader)
    burst.check(standby)
    assert proxy.seen(p.writes, since=stopped_at) == []
    records = leader.records() + standby.records()
    changes = sorted(
        (each["timestamp"], each["event"][:4]) for each in records if each["event"][:4] in ("Beca", "Lost")
    )
    assert [change for _, change in changes] == ["Beca", "Lost", "Beca"]


@slow
def test_leader_whose_watches_stay_down_makes_way(proxy, pair, burst):
    leader, standby = pair()
    with burst.halfway():
        proxy.inject(p.watches, p.drop)
        proxy.cut(p.watches)
    wait_until(lambda: leads(standby), what="the standby to lead", timeout=3 * LEASE_SECONDS + LENIENT_SECONDS)
    assert not leads(leader)
    burst.check(standby)


@slow
def test_standby_with_a_silent_watch_catches_up_before_it_decides(plane, cluster, proxy, start):
    cluster.add(b.node("a"), wait=False)
    leader = start(kubeconfig=plane.scheduler_kubeconfig)
    standby = start()
    proxy.silence(p.watches)
    cluster.add(b.pod("first", cpu="4"))
    cluster.wait_bound("first")
    leader.stop()
    cluster.add(b.pod("second", cpu="4"))
    cluster.wait_pending("second", "Insufficient cpu")
    assert leads(standby)


@slow
def test_plans_of_a_lost_term_are_dropped(cluster, proxy, start):
    """One pod waits for its volume, and another for its victim, when the Lease lapses."""
    delayed = {"provisioner": "disks.example.com", "volumeBindingMode": "WaitForFirstConsumer"}
    cluster.add(b.node("a"), b.priority_class("urgent", 100), b.pod("victim", cpu="4", node="a"), wait=False)
    cluster.add({"kind": "StorageClass", "metadata": {"name": "delayed"}, **delayed})
    cluster.hold("victim")
    berth = start(lease=SHORT)
    cluster.add(b.claim("data", storageClassName="delayed"), b.pod("database", volumes=b.claimed("data")))
    cluster.add(b.pod("urgent", cpu="4", priorityClassName="urgent"))
    cluster.wait_pod("victim", lambda pod: "deletionTimestamp" in pod["metadata"], what="to be evicted")
    assert metric(berth, "scheduler_cache_size", type="assumed_pods") == 1

    with proxy.inject(p.leases, p.drop):
        wait_until(lambda: not leads(berth), what="the leader to stand down")
        lost_at = time.monotonic()
        assert metric(berth, "scheduler_cache_size", type="assumed_pods") == 0
        cluster.release("victim")
        cluster.wait_gone("victim")
        cluster.add(b.pod("opportunist", cpu="4"))
        wait_until(lambda: metric(berth, "scheduler_pending_pods") == 3, what="the new pod to be seen")
        assert proxy.seen(p.writes, since=lost_at) == []
    wait_ready(berth)
    assert cluster.wait_bound("urgent") == "a"
    cluster.wait_pending("opportunist", "Insufficient cpu")

    cluster.add({"kind": "PersistentVolume", "metadata": {"name": cluster.namespace}, "spec": VOLUME})
    bound = {"metadata": {"annotations": {"pv.kubernetes.io/bind-completed": "yes"}}}
    cluster.api.patch("PersistentVolumeClaim", "data", bound | {"spec": {"volumeName": cluster.namespace}})
    assert cluster.wait_bound("database") == "a"


@slow
def test_lease_is_left_to_expire_while_a_bind_is_unanswered(cluster, proxy, start):
    cluster.add(b.node("a"), b.pod("web"), wait=False)
    with proxy.inject(p.binds, p.hold) as held:
        berth = start()
        held.wait_hit()
        assert berth.stop(timeout=30) == 0
    assert cluster.api.get("Lease", "berth")["spec"]["holderIdentity"]
