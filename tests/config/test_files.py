"""A file as people save it reads like a clean one, and a broken or oversized one is refused by name."""

import json

import pytest
import yaml

from scheduler.config.documents import InputError
from scheduler.config.load import configure

CLEAN = """\
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
clientConnection:
  qps: 1000
  kubeconfig: /etc/zürich
profiles:
- schedulerName: packer
  pluginConfig:
  - name: NodeResourcesFit
    args:
      scoringStrategy: {type: MostAllocated}
"""
AS_JSON = json.dumps(yaml.safe_load(CLEAN), indent="\t", ensure_ascii=False)

SAVED = {
    "CRLF": CLEAN.replace("\n", "\r\n").encode(),
    "a byte-order mark": CLEAN.encode("utf-8-sig"),
    "PowerShell's UTF-16": CLEAN.replace("\n", "\r\n").encode("utf-16"),
    "no last newline": CLEAN.rstrip().encode(),
    "comments and trailing spaces": CLEAN.replace("\n", "  # note \n\n").encode(),
    "empty documents": f"---\n# Source: a chart\n---\n{CLEAN}---\n".encode(),
    "indented": "".join(f"    {line}\n" for line in CLEAN.splitlines()).encode(),
    "nulls": f"{CLEAN}  plugins:\nextenders: null\nleaderElection: ~\n".encode(),
    "an exponent": CLEAN.replace("1000", "1e3").encode(),
    "a merge key": CLEAN.replace(
        "{type: MostAllocated}", "{<<: &base {type: LeastAllocated}, type: MostAllocated}"
    ).encode(),
    "JSON with tabs": AS_JSON.encode(),
    "JSON with a byte-order mark": AS_JSON.encode("utf-8-sig"),
    "JSON in UTF-16": AS_JSON.encode("utf-16"),
    "JSON on one line": json.dumps(yaml.safe_load(CLEAN), separators=(",", ":"), ensure_ascii=False).encode(),
    "JSON with escapes": json.dumps(yaml.safe_load(CLEAN)).replace("/", "\\/").encode(),
}
ALIASES = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40))
BROKEN = {
    "empty": (b"", "holds 0 documents"),
    "two documents": (f"{CLEAN}---\n{CLEAN}".encode(), "holds 2 documents"),
    "a list": (b"- a\n", "should be a mapping"),
    "a tab": (CLEAN.replace("  qps", "\tqps").encode(), "line 4: "),
    "a key given twice": (f"{CLEAN}profiles: []\n".encode(), "line 12: 'profiles' is given twice"),
    "a typo": (CLEAN.replace("qps", "qsp").encode(), "clientConnection.qsp: unknown field; did you mean 'qps'?"),
    "a Python tag": (b"kind: !!python/name:os.getcwd", "line 1: "),
    "not text": (b"\x89PNG\x00\xff", ""),
    "too large": (b"#" * (2**20 + 1), "1 MiB"),
    "too deep": (b"[" * 100_000, "nest"),
    "too deep for JSON": (b'{"a":' * 50_000 + b"1" + b"}" * 50_000, "nest"),
    "too many aliases": (ALIASES.encode(), "aliases expanded"),
    "an alias inside itself": (b"a: &a [*a]", "aliases expanded"),
}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "berth.yaml"


def load(path, data):
    path.write_bytes(data)
    return configure(path)


@pytest.mark.parametrize("data", SAVED.values(), ids=SAVED)
def test_a_file_as_people_save_it_reads_like_a_clean_one(path, data):
    config = load(path, data)
    assert config == load(path, CLEAN.encode())
    assert config.profiles[0].plugins["NodeResourcesFit"][1].scoring_strategy.type == "MostAllocated"


@pytest.mark.parametrize(("data", "cause"), BROKEN.values(), ids=BROKEN)
def test_a_broken_file_is_refused_in_one_line_that_names_it(path, data, cause):
    with pytest.raises(InputError) as caught:
        load(path, data)
    [line] = str(caught.value).splitlines()
    assert line.startswith(f"{path}: ")
    assert cause in line


@pytest.mark.parametrize("text", ["/etc/\U0001f6a2", "C:\\\U0001f6a2", r"C:\ud83d\udea2"], ids=ascii)
def test_json_s_surrogate_pairs_are_read_as_json_reads_them(path, text):
    document = yaml.safe_load(CLEAN) | {"clientConnection": {"kubeconfig": text}}
    assert load(path, json.dumps(document).encode()).settings.client_connection.kubeconfig == text


def test_each_fault_has_its_own_line(path):
    with pytest.raises(InputError) as caught:
        load(path, f"{CLEAN}parallelism: 0\npodMaxBackoffSeconds: soon\n".encode())
    fields = [line.split(": ")[:2] for line in str(caught.value).splitlines()]
    assert sorted(fields) == [[str(path), "parallelism"], [str(path), "podMaxBackoffSeconds"]]


def test_a_missing_file_and_a_folder_are_named(path):
    with pytest.raises(InputError, match=r"berth\.yaml: No such file"):
        configure(path)
    path.mkdir()
    with pytest.raises(InputError, match=r"berth\.yaml: Is a directory"):
        configure(path)
