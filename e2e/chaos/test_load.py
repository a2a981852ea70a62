"""What must not wait behind a backlog, and the limit on Berth's own rate."""

import pytest

from e2e import builders as b
from e2e.chaos import proxy as p
from e2e.chaos.probes import bound_by
from e2e.waiting import wait_until

BACKLOG = 150
QPS = 20


def pod_of(exchange):
    return exchange.request.path.split("/")[-2]


def test_under_a_rate_limit_news_and_urgent_pods_overtake_a_backlog(cluster, proxy, start):
    cluster.add(b.node("a", pods="200"), b.priority_class("urgent", 100), wait=False)
    cluster.api.create_all(b.pod(f"pod-{i}") for i in range(BACKLOG))
    berth = start(clientConnection={"qps": QPS, "burst": QPS})
    wait_until(lambda: bound_by(berth) > QPS, what="the burst to be used up")

    cluster.add(b.pod("urgent", priorityClassName="urgent"), b.pod("too-big", cpu="9", priorityClassName="urgent"))
    bound_before = len(proxy.seen(p.binds))
    cluster.wait_bound("urgent")
    cluster.wait_pending("too-big", "Insufficient cpu")
    binds = proxy.seen(p.binds)
    assert [pod_of(bind) for bind in binds].index("urgent") - bound_before < QPS
    assert len(binds) < BACKLOG
    assert len(binds) <= QPS + QPS * (binds[-1].at - binds[0].at) + 2
    assert proxy.seen(p.events) == []
    assert "Lease" not in berth.log()


@pytest.mark.slow
def test_conditions_are_written_while_every_bind_hangs(cluster, proxy, start):
    cluster.add(b.node("a"), wait=False)
    cluster.api.create_all(b.pod(f"too-big-{i}", cpu="9", labels={"fits": "no"}) for i in range(BACKLOG))
    cluster.api.create_all(b.pod(f"web-{i}") for i in range(20))
    with proxy.inject(p.binds, p.hold) as held:
        start()
        assert cluster.wait_decided(BACKLOG, labels="fits=no") == {}
        held.wait_hit(20)
