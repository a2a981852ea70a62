import json

import pytest
import yaml

from e2e import builders as b
from e2e.volumes.builders import local_volume
from scheduler.config.documents import read_manifests
from scheduler.offline import files
from scheduler.offline.templates import PodTemplate
from tests.offline.objects import CLAIM_SPEC, WITH_CLAIMS, default_class, running, served, workload

OBJECTS = [b.node("a", cpu="1"), b.deployment("web", replicas=3, cpu="500m")]
YAML = yaml.safe_dump_all(OBJECTS)
LIST = {"apiVersion": "v1", "kind": "List", "items": OBJECTS}
JSON = json.dumps(LIST, indent=2)
NODE = yaml.safe_dump(b.node("a")) + "---\n"

SAVED = {
    "CRLF": YAML.replace("\n", "\r\n").encode(),
    "byte-order mark": YAML.encode("utf-8-sig"),
    "PowerShell's YAML": YAML.replace("\n", "\r\n").encode("utf-16"),
    "PowerShell's JSON": JSON.replace("\n", "\r\n").encode("utf-16"),
    "JSON with a byte-order mark": JSON.encode("utf-8-sig"),
    "comments and empty documents": f"---\n# Source: chart/é.yaml\n---\n{YAML}\n...\n---\nnull\n---\n".encode(),
    "nulls": YAML.replace(
        "metadata:\n  labels", "metadata:\n  creationTimestamp: null\n  annotations:\n  labels"
    ).encode(),
    "nulls in JSON": JSON.replace('"schedulerName"', '"tolerations": null, "schedulerName"').encode(),
    "unquoted numbers": YAML.replace("500m", "0.5").replace("'1'", "1").encode(),
    "an unquoted time": YAML.replace("  name: a\n", "  name: a\n  creationTimestamp: 2026-01-01T00:00:00Z\n").encode(),
    "a key twice": YAML.replace("  replicas: 3", "  replicas: 1\n  replicas: 3").encode(),
    "a merge key": YAML.replace("  replicas: 3", "  <<: [&base {replicas: 3}, *base]").encode(),
    "unrelated kinds": f"{YAML}---\napiVersion: serving.knative.dev/v1\nkind: Service\nspec: 3\n".encode(),
    "a List in YAML": yaml.safe_dump(LIST).encode(),
    "a misspelt List": json.dumps(LIST | {"kind": "list"}).encode(),
    "a JSON array": json.dumps(OBJECTS).encode(),
    "JSON lines": "\n".join(map(json.dumps, OBJECTS)).encode(),
    "JSON between dashes": "\n---\n".join(map(json.dumps, OBJECTS)).encode(),
    "the API's own lists": json.dumps(
        [
            {"apiVersion": each["apiVersion"], "kind": f"{each['kind']}List", "items": [each | {"kind": None}]}
            for each in OBJECTS
        ]
    ).encode(),
}


@pytest.mark.parametrize("name", SAVED)
def test_a_file_as_people_save_it_gives_the_same_result(berth, name):
    run = berth.simulate(SAVED[name])
    assert (run.nodes_of, list(run.why), run.requested["cpu"]) == ({"web-1": "a", "web-2": "a"}, ["web-3"], 1000)


def test_scalars_are_what_kubectl_would_send():
    text = b"{1: 012, on: yes, a: 12:30, b: 2026-01-01, c: !!str 1, d: '2', e: 1.5, f: [~], g: =}"
    expected = {
        "1": 10,
        "on": True,
        "a": "12:30",
        "b": "2026-01-01",
        "c": "1",
        "d": "2",
        "e": 1.5,
        "f": [None],
        "g": "=",
    }
    assert read_manifests(text, "") == [expected]


def test_folders_and_standard_input(berth, tmp_path):
    folder = tmp_path / "deploy"
    (folder / "nested").mkdir(parents=True)
    (folder / "nested" / "web.YML").write_text(yaml.safe_dump(OBJECTS[1]))
    (folder / "values.yaml").write_text("replicas: 3")
    (folder / "README.md").write_text("{{")
    result = berth("simulate", "-f", folder, "-f", "-", input=NODE)
    assert result.exit_code == 0
    assert "3 pods placed" in result.stdout
    assert "values.yaml holds no Kubernetes objects" in result.stdout


def pod_with(**spec):
    return [b.node("a"), b.pod("p", **spec)]


BROKEN = [
    (pod_with(cpu="1 core"), "Pod default/p: spec.containers[0].resources.requests.cpu: '1 core' is not a quantity"),
    (
        [b.node("a"), served(b.pod("p", node="a", memory="1GB"))],
        "Pod default/p: spec.containers[0].resources.requests.memory",
    ),
    (
        pod_with(containers=[{"name": "c", "resource": {}}]),
        "containers[0].resource: unknown field; did you mean 'resources'?",
    ),
    (pod_with(nodeselector={"a": "b"}), "spec.nodeselector: unknown field; did you mean 'nodeSelector'?"),
    (YAML.replace("replicas:", "replica:").encode(), "web: spec.replica: unknown field; did you mean 'replicas'?"),
    (YAML.replace("  template:", "  template:\n    nodeSelector: {}").encode(), "spec.template.nodeSelector: unknown"),
    ([b.node("a") | {"spec": {"taint": []}}], "Node a: spec.taint: unknown field; did you mean 'taints'?"),
    ([b.node("a") | {"metadata": {"name": "a", "label": {}}}], "Node a: metadata.label: unknown field; did you mean"),
    ([b.node("a"), b.pod("p") | {"tolerations": []}], "Pod p: tolerations: unknown field"),
    (pod_with(containers={"name": "c"}), "Pod default/p: spec.containers: "),
    (pod_with(nodeSelector={"gpu": True}), "spec.nodeSelector.gpu: "),
    (pod_with(tolerations=[{"operator": "exists"}]), "spec.tolerations[0].operator: unknown value 'exists'"),
    (pod_with(priorityClassName="high"), "spec.priorityClassName: the input has no PriorityClass 'high'"),
    (pod_with(labels={"version": 1.0}), "Pod p: metadata.labels.version: "),
    (pod_with(volumes=[{"name": "v", "ephemeral": {"volumeClaimTemplate": {"spec": 3}}}]), "spec.volumes[0].ephemeral"),
    (
        pod_with(containers=[{"resources": {"requests": {"cpu": 2}, "limits": {"cpu": 1}}}]),
        "cpu: is above its limit of 1",
    ),
    ([b.node("a", cpu="many")], "Node a: status.allocatable.cpu: 'many' is not a quantity"),
    ([b.node("a"), b.deployment("web", replicas=-1)], "Deployment default/web: spec.replicas: "),
    ([b.node("a"), b.deployment("web", cpu="x")], "Deployment default/web: spec.template.spec.containers[0].resources"),
    ([b.node("a"), b.pod("p") | {"kind": "pod"}], "items[1]: kind: unknown kind 'pod'; did you mean 'Pod'?"),
    ([b.node("a"), b.pod("p") | {"kind": "Pods."}], "unknown kind 'Pods.'; did you mean 'Pod'?"),
    ([b.node("a"), b.deployment("web") | {"apiVersion": "v1"}], "apiVersion: should be apps/v1 for a Deployment"),
    ([b.node("a") | {"metadata": {}}], "Node in document 1, items[0]: metadata.name: is required"),
    (f"{NODE}metadata: {{name: x}}".encode(), "document 2: kind: is required"),
    (b"NAME   STATUS\nnode-a Ready\n", "document 1: should be a Kubernetes object"),
    (
        b"kind: Pod\nmetadata:\n  name: {{ .Release.Name }}\n",
        "line 3: a key should be text; if this is a template, render",
    ),
    (b"a: 1\n\tb: 2\n", "line 2: "),
    (b"a:\n\tb: 2\n", "line 2: found character that cannot start any token, such as a tab"),
    (JSON[:-3].encode(), "not valid JSON: the file ends too soon"),
    (b"# caf\xe9\n", "line 1: not valid UTF-8"),
    (b"", "holds no objects"),
    (b"[" * 200, "nested more than 100 deep"),
    (b'{"a":' * 200_000, "nested more than 100 deep"),
    (b"a: &a [*a]", "with aliases expanded"),
    (
        ("a0: &a0 [x]\n" + "".join(f"a{n}: &a{n} [{f'*a{n - 1},' * 9}]\n" for n in range(1, 30))).encode(),
        "with aliases expanded",
    ),
    ([b.node("a"), b.deployment("web", replicas=2**31)], "spec.replicas: 2,147,483,648 would make more than the limit"),
    ([b.node("a"), workload("Job", "j", fields={"parallelism": 10**9})], "spec.parallelism: 1,000,000,000 would make"),
]


@pytest.mark.parametrize(("content", "message"), BROKEN, ids=[message[-40:] for _, message in BROKEN])
def test_a_broken_file_is_named_with_its_object_and_field(berth, content, message):
    path = berth.file(content)
    refusal = berth.refusal("simulate", "-f", path)
    assert refusal.startswith(f"berth: {path}: ")
    assert message in refusal


def _mutations(value):
    """The value with one part at a time replaced by something of another type."""
    yield from (other for other in ("x", 3, [], ["x"], {"x": "y"}) if type(other) is not type(value))
    for key, part in value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ():
        for mutated in _mutations(part):
            copy = value.copy()
            copy[key] = mutated
            yield copy


def test_no_misshapen_object_ends_in_a_traceback(berth):
    rich = {
        "cpu": "1",
        "affinity": b.pod_anti_affinity(b.pod_term({"a": "b"}, matchLabelKeys=["app"])),
        "tolerations": [b.toleration("t")],
        "volumes": [{"name": "v", "ephemeral": {"volumeClaimTemplate": {"spec": CLAIM_SPEC}}}],
    }
    objects = [
        b.node("a", taints=[b.taint("t")]),
        running("old", "a", owner=("ReplicaSet", "r"), cpu="1"),
        workload("StatefulSet", "db", fields=WITH_CLAIMS, **rich),
        default_class("local", waits=False),
        local_volume("v", "local", "a"),
        b.disruption_budget("budget", {"app": "db"}, minAvailable="50%"),
    ]
    cases = [[*objects[:n], each, *objects[n + 1 :]] for n, raw in enumerate(objects) for each in _mutations(raw)]
    codes = {berth("simulate", "-f", case, "-o", "json").exit_code for case in cases[::3]}
    assert 2 in codes and codes <= {0, 1, 2}


def test_a_file_past_the_size_limit_is_refused(berth, monkeypatch):
    monkeypatch.setattr(files, "MAX_FILE_BYTES", 100)
    assert "larger than the limit" in berth.refusal("simulate", "-f", OBJECTS)
    assert "standard input: larger than the limit" in berth("simulate", "-f", "-", input=YAML).stderr


def test_too_many_pods_in_all_are_refused_before_any_is_made(berth, monkeypatch):
    monkeypatch.delattr(PodTemplate, "make")
    objects = [b.node("a"), *(b.deployment(name, replicas=300_000) for name in ("one", "two"))]
    assert "default/two: spec.replicas: 300,000 would make more than" in berth.refusal("simulate", "-f", objects)


def test_a_report_does_not_overwrite_an_input(berth, tmp_path):
    (kept := tmp_path / "cluster.json").write_text(text := json.dumps(b.node("a")))
    assert "--report" in berth.refusal("simulate", "-f", kept, "--report", kept)
    assert kept.read_text() == text


def test_missing_input_is_bad_input(berth, tmp_path):
    assert "absent.yaml: No such file" in berth.refusal("simulate", "-f", tmp_path / "absent.yaml")
    assert "the input has no nodes" in berth.refusal("simulate", "-f", [b.pod("p")])
    assert "no such kubeconfig" in berth.refusal("simulate", "--live")
    assert "--report" in berth.refusal("simulate", "-f", OBJECTS, "--report", tmp_path / "absent" / "report.html")


def test_half_a_character_is_replaced_as_by_kubectl(berth):
    odd = "\ud800 \\ud800 \U0001f600"
    objects = [b.node("a", labels={"odd": odd}), b.pod("p\udc00", labels={"odd": odd})]
    run = berth.simulate(objects)
    assert (run.nodes_of, run.nodes[0]["labels"]["odd"]) == ({"p\ufffd": "a"}, "\ufffd \\ud800 \U0001f600")
