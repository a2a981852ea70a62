"""An API server that restarts, throttles, fails, refuses, or doesn't answer, and objects that change under a write."""

import pytest

from e2e import builders as b
from e2e.api import ApiError
from e2e.chaos import proxy as p
from e2e.chaos.accounts import account
from e2e.chaos.burst import NODES, open_node, plain_pod
from e2e.chaos.probes import metric, wait_not_ready
from e2e.waiting import wait_until

slow = pytest.mark.slow
FLOW_CONTROL = "/apis/flowcontrol.apiserver.k8s.io/v1"
ADMISSION = "/apis/admissionregistration.k8s.io/v1"


@pytest.fixture
def install(plane):
    """Creates a cluster-wide object at a path, for the length of the test."""
    paths = []

    def create(path, name, **fields):
        plane.api.request("POST", path, {"metadata": {"name": name}, **fields})
        paths.append(f"{path}/{name}")

    yield create
    for path in reversed(paths):
        plane.api.request("DELETE", path)


def is_refused(cluster, name):
    binding = {"metadata": {"name": name}, "target": {"name": "anywhere"}}
    try:
        cluster.api.request("POST", cluster.api.path("Pod", name, "binding") + "?dryRun=All", binding)
    except ApiError as error:
        return "not on my nodes" in str(error)
    return False


@slow
def test_api_server_restarts(plane, start, burst):
    berth = start(lease={"leaseDuration": "3s", "renewDeadline": "2s", "retryPeriod": "500ms"})
    with burst.halfway():
        plane.apiserver.kill()
    wait_not_ready(berth, "lease: can't reach")
    plane.restart_apiserver()
    burst.check(berth)


def test_lost_replies_and_server_errors(cluster, proxy, start, burst):
    berth = start()
    with burst.halfway():
        faults = [
            proxy.inject(p.binds, p.lose_reply, times=10),
            proxy.inject(p.binds, p.answer(500), after=10, times=10),
            proxy.inject(p.binds, p.drop, after=10, times=5),
            proxy.inject(lambda exchange: exchange.request.method == "DELETE", p.lose_reply, times=1),
            proxy.inject(lambda exchange: exchange.request.method == "PATCH", p.answer(503), times=5),
            proxy.inject(p.events, p.lose_reply, times=5),
        ]
    burst.check(berth)
    for fault in faults:
        fault.wait_hit(fault.times)
    # Each pod that Berth bound is announced once, also where the answer to its bind or to its Event was lost.
    bound = sorted(name for name in cluster.placements() if not name.startswith("resident"))
    wait_until(
        lambda: sorted(event["regarding"]["name"] for event in cluster.api.list("Event", fields="reason=Scheduled")),
        lambda announced: announced == bound,
        what="one Event for each bind",
    )


@slow
def test_bind_that_a_gateway_answered_is_sent_again(cluster, proxy, start):
    cluster.add(b.node("a"), b.pod("web"), wait=False)
    swallowed = proxy.inject(p.binds, p.answer(200, text="<html>"), times=1)
    start()
    assert (cluster.wait_bound("web", timeout=20), swallowed.hits) == ("a", 1)


@slow
def test_every_request_fails_for_a_while(proxy, start, burst):
    berth = start()
    with burst.halfway():
        outage = proxy.inject(p.anything, p.answer(503))
    with outage:
        outage.wait_hit(100)
    burst.check(berth)


def test_retry_after_is_obeyed(proxy, start, burst):
    berth = start()
    with burst.halfway():
        throttle = proxy.inject(p.writes, p.answer(429, headers={"Retry-After": "2"}), times=20)
        held = {exchange.request.path: exchange for exchange in proxy.seen(p.binds) if exchange.status is None}
    burst.check(berth)
    assert throttle.hits == 20
    throttled = {path: first for path, first in held.items() if first.status is None}
    retries = [each for each in proxy.seen(p.binds) if each.request.path in throttled and each.status == 201]
    assert retries
    assert all(retry.at - throttled[retry.request.path].at >= 2 for retry in retries)
    assert metric(berth, "scheduler_schedule_attempts_total", result="error") == 0


@slow
def test_priority_and_fairness_is_saturated(plane, cluster, proxy, start, burst, install):
    user = {"kind": "Group", "group": {"name": f"system:serviceaccounts:{cluster.namespace}"}}
    rule = {"apiGroups": [""], "resources": ["pods/binding", "pods/status"], "verbs": ["*"], "namespaces": ["*"]}
    one_seat = {"nominalConcurrencyShares": 1, "borrowingLimitPercent": 0, "limitResponse": {"type": "Reject"}}
    install(f"{FLOW_CONTROL}/prioritylevelconfigurations", "narrow", spec={"type": "Limited", "limited": one_seat})
    schema = {"priorityLevelConfiguration": {"name": "narrow"}, "matchingPrecedence": 50}
    install(
        f"{FLOW_CONTROL}/flowschemas",
        "narrow",
        spec=schema | {"rules": [{"subjects": [user], "resourceRules": [rule]}]},
    )
    berth = start(kubeconfig=plane.write_kubeconfig("narrow", token=account(cluster), server=proxy.server))
    with burst.halfway():
        pass
    burst.check(berth, timeout=90)
    assert metric(berth, "rest_client_requests_total", code="429") > 0
    assert "Lost the Lease" not in berth.log()


def test_admission_policy_refuses_some_binds(cluster, start, burst, install):
    rule = {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods/binding"]}
    check = {"expression": "!object.metadata.name.startsWith('banned')", "message": "not on my nodes"}
    policy = {"matchConstraints": {"resourceRules": [rule]}, "validations": [check]}
    install(f"{ADMISSION}/validatingadmissionpolicies", "ban", spec=policy)
    binding = {"policyName": "ban", "validationActions": ["Deny"]}
    install(f"{ADMISSION}/validatingadmissionpolicybindings", "ban", spec=binding)
    cluster.add(plain_pod("banned"))
    wait_until(lambda: is_refused(cluster, "banned"), what="the policy to take effect")
    berth = start()
    with burst.halfway():
        pass
    # Its room goes to another pod, after which it fits nowhere.
    burst.check(berth)
    assert "not on my nodes" in berth.log()
    assert "banned" not in cluster.placements()


def test_pods_and_nodes_are_deleted_and_created_again_in_flight(cluster, proxy, start, burst):
    berth = start()
    with burst.halfway():
        in_flight = [each.request.path.split("/")[-2] for each in proxy.seen(p.binds)]
        # The last ones are held for sure. An early one may be unanswered too, but on its way to landing.
        deleted, *replaced = [name for name in in_flight if name.startswith("plain")][-4:]
        for name in (deleted, *replaced):
            cluster.api.delete("Pod", name)
        cluster.add(*(b.pod(name, cpu="100") for name in replaced))
        for index in range(NODES - 3, NODES):
            cluster.api.delete("Node", f"open-{index}")
        cluster.add(open_node(f"open-{NODES - 1}"), wait=False)
    burst.check(berth)
    assert not cluster.placements().keys() & set(replaced)
