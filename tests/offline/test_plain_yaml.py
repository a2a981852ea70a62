"""The shortcut for kubectl's YAML answers as the real parser does, or not at all."""

from random import Random

import pytest
import yaml

from e2e.bench import offline_cluster
from scheduler.config.documents import InputError, read_manifests
from scheduler.offline.plain_yaml import read_plain_yaml

WORDS = ["a", "name", "f:spec", 'k:{"name":"x"}', ".", "y", "Null", "false", "example.com/some-key", "1", "<<", "é"]
SCALARS = [
    *WORDS,
    None,
    True,
    7,
    1.5,
    "",
    "0x1F",
    "12:30:45",
    "a: b",
    "ends:",
    "# no",
    "two\nlines\n",
    " x\n\n",
    "w " * 60,
]
LINES = [
    "",
    "# a note",
    "- x",
    "-",
    "---",
    "...",
    "a: &x [1]",
    "b: *x",
    "<<: {a: 1}",
    'c: "open',
    'shut"',
    "d: |+",
    "e:",
]
LINES += [
    "f: [",
    "]",
    "word",
    "a: null",
    "? g",
    ": h",
    "\ti: 1",
    "j: longer-word # k",
    "- - l",
    "- m: n",
    "o: >-",
    "p: q\r",
]


def value(random, depth):
    kind = random.choice(["scalar", "list", "dict", "dict"]) if depth else "scalar"
    if kind == "scalar":
        return random.choice(SCALARS)
    parts = [value(random, depth - 1) for _ in range(random.randrange(4))]
    return parts if kind == "list" else {random.choice(WORDS): each for each in parts}


@pytest.mark.parametrize("seed", range(4))
def test_it_never_differs_from_the_real_parser(seed):
    random, answered = Random(seed), 0
    for _ in range(500):
        document = {"items": value(random, 4), "kind": value(random, 2)}
        lines = yaml.dump(document, Dumper=yaml.CSafeDumper, allow_unicode=True).splitlines()
        for _ in range(random.randrange(3)):
            lines.insert(
                random.randint(1, len(lines)), " " * random.choice([0, 0, 1, 2, 2, 4, 6]) + random.choice(LINES)
            )
        data = "\n".join([*lines, ""]).encode()
        try:
            expected = read_manifests(data, "file")
        except InputError:
            expected = None
        answer = read_plain_yaml(data)
        assert answer is None or repr(answer) == repr(expected), data.decode()
        answered += answer is not None
    assert answered > 100


def test_it_takes_a_dump_and_shares_what_replicas_have_in_common():
    objects = list(offline_cluster.objects(offline_cluster.Size(nodes=1, pods=2, services=1), realistic=True))
    text = yaml.dump({"items": objects}, Dumper=type("Dumper", (yaml.SafeDumper,), {"ignore_aliases": lambda *_: True}))
    ((*_, first, second),) = (each["items"] for each in read_plain_yaml(text.encode()))
    assert first["spec"]["containers"] is second["spec"]["containers"]
    as_benchmarked = "items:\n" + "".join(map(offline_cluster.as_yaml_item, objects))
    assert read_plain_yaml(as_benchmarked.encode()) == read_manifests(text.encode(), "file")
