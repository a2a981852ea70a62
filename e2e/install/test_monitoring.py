"""Metrics, alerts and the dashboard, as the chart renders them, against a real Prometheus."""

import json
import re
from pathlib import Path

import pytest
import yaml

from e2e.install import tour
from e2e.install.chart import ROOT, render, run_tool
from e2e.install.prometheus import Prometheus
from e2e.waiting import wait_until

MONITORED = {part: {"enabled": True} for part in ("serviceMonitor", "alerts", "dashboard")}
METRIC = re.compile(r"\b(?:berth|scheduler|rest_client|leader_election|process)_[a-z_]+")


@pytest.fixture(scope="module")
def rendered(helm, tool):
    tool("promtool")
    return render(MONITORED)


@pytest.fixture
def prometheus(site, rendered, tool, tmp_path):
    """It scrapes as the operator would have it: the job is named after the Service that the monitor selects."""
    monitor, service = rendered["ServiceMonitor/berth"]["spec"], rendered["Service/berth"]
    (endpoint,) = monitor["endpoints"]
    assert monitor["selector"]["matchLabels"].items() <= service["metadata"]["labels"].items()
    (port,) = (port for port in service["spec"]["ports"] if port["name"] == endpoint["port"])
    pods = site.release.api.list("Pod", labels=",".join(map("=".join, service["spec"]["selector"].items())))
    assert {pod["spec"]["containers"][0]["ports"][0]["name"] for pod in pods} == {port["targetPort"]}

    ports = [site.kubelet.replicas[pod["metadata"]["name"]].port for pod in pods]
    server = Prometheus(
        tool("prometheus"), tmp_path, job=service["metadata"]["name"], path=endpoint["path"], ports=ports
    )
    site.plane.launch(server).wait_until(lambda: server.query("up") == [1, 1])
    yield server
    server.kill()


def test_prometheus_has_data_for_every_panel_and_every_alert(site, rendered, prometheus, workloads):
    site.release.wait_rolled_out()
    tour.take(workloads)

    dashboard = json.loads(rendered["ConfigMap/berth-dashboard"]["data"]["berth.json"])
    queries = [target["expr"] for panel in dashboard["panels"] for target in panel["targets"]]
    queries = [query.replace("$job", "berth").replace("$__rate_interval", "1m") for query in queries]
    queries += METRIC.findall(json.dumps([dashboard["templating"], rendered["PrometheusRule/berth"]]))
    wait_until(lambda: [query for query in queries if not prometheus.query(query)], [].__eq__, what="data for all")
    assert sorted(prometheus.query("leader_election_master_status")) == [0, 1]

    exposed = [replica.http_get("/metrics")[1] for replica in site.replicas]
    for text in exposed:
        run_tool("promtool", "check", "metrics", stdin=text)
        assert workloads.namespace not in text, "labels must not grow with the cluster"
    names = {name for text in exposed for name in re.findall(r"^# TYPE (\w+)", text, re.MULTILINE)}
    manual = (ROOT / "docs" / "metrics.md").read_text().partition("## Shadow")[0]
    assert set(re.findall(rf"^\| `({METRIC.pattern})`", manual, re.MULTILINE)) <= names


def test_alerts_fire_when_they_should_and_only_then(rendered, tmp_path):
    groups = rendered["PrometheusRule/berth"]["spec"]
    (tmp_path / "alerts.yaml").write_text(yaml.safe_dump(groups))
    cases = Path(__file__).with_name("alert_cases.yaml").read_text()
    (tmp_path / "cases.yaml").write_text(cases)
    run_tool("promtool", "check", "rules", tmp_path / "alerts.yaml")
    run_tool("promtool", "test", "rules", tmp_path / "cases.yaml")
    assert all(f'"{rule["alert"]}"' in cases for group in groups["groups"] for rule in group["rules"])
