import json
from pathlib import Path

import pytest
import yaml

from e2e.builders import configuration, node, pod, profile
from scheduler.config.documents import InputError
from scheduler.config.load import configure
from tests.offline.objects import served

HEAD = "from scheduler.framework import *\n"
GOOD = HEAD + "@node_filter\ndef my_rule(pod, node):\n    return 'geschlossen für Umbau'\n"


def write(name, content):
    Path(name).write_text(content if isinstance(content, str) else yaml.safe_dump(content))
    return Path(name)


@pytest.mark.parametrize(
    ("source", "error"),
    [
        (HEAD + "def f(:\n", "p.py:2: SyntaxError: invalid syntax"),
        (HEAD + "\nimport nothing_such\n", "p.py:3: ModuleNotFoundError: No module named 'nothing_such'"),
        ("import json\ndef f():\n    json.loads('')\nf()\n", "p.py:3: JSONDecodeError"),
        ("import sys\nsys.exit(0)\n", "p.py:2: SystemExit"),
        ("\0\0\0\0\0a", "p.py"),
        ("#" * (2**20 + 1), "p.py: larger than the limit of 1 MiB"),
        (HEAD + "def f(pod, node): ...\n", "p.py: defines no plugin"),
        (HEAD + "@node_filter\ndef f(node, pod): ...\n", "p.py:2: TypeError: the parameters of f should be pod, node"),
        (HEAD + "@node_filter\ndef f(pod, node, args): ...\n", "p.py:2: TypeError: the parameter args of f needs"),
        (HEAD + "@node_score\nasync def f(pod, node): ...\n", "p.py:2: TypeError: a plugin is one plain function"),
        (HEAD + "@node_filter\ndef node_name(pod, node): ...\n", "p.py: the name NodeName is taken"),
        (HEAD + "class F(FilterPlugin):\n    def filtr(self): ...\n", "p.py: plugin F doesn't define filter"),
        (HEAD + "class F(Plugin):\n    def filter(self): ...\n", "p.py: plugin F would never be called"),
        (HEAD + "class F(PreScorePlugin):\n    wakes_on = 'all'\n", "p.py: plugin F: wakes_on should be"),
        (HEAD + "class F(PreScorePlugin):\n    def __init__(*_): 1/0\n", "F can't start: p.py:3: ZeroDivisionError"),
        (HEAD + "class F(PreScorePlugin):\n    def __init__(*_): raise SystemExit\n", "start: p.py:3: SystemExit"),
        (HEAD + "class F(PreScorePlugin):\n    class Args(Arguments): a_b: int\n", "[F].args.aB: is required"),
        (
            HEAD + "class F(PreScorePlugin):\n class Args(Arguments):\n  def model_post_init(*_): raise SystemExit\n",
            "[F].args: p.py:4: SystemExit",
        ),
    ],
    ids=lambda value: value[-30:],
)
def test_a_bad_file_gets_one_clear_line(berth, source, error):
    result = berth("config", "check", "--plugin", write("p.py", source))
    assert (result.exit_code, result.stdout, result.stderr.count("\n")) == (2, "", 1)
    assert error in result.stderr


@pytest.mark.parametrize(
    "command", ["run --kubeconfig none", "simulate -f none", "explain p --from none", "config show"]
)
def test_every_command_refuses_a_missing_file(berth, command):
    result = berth(*command.split(), "--plugin", "absent.py")
    assert (result.exit_code, result.stderr) == (2, "berth: absent.py: No such file or directory\n")


def test_an_empty_shadow_name_never_schedules_for_real(berth):
    result = berth("run", "--shadow", "", "--kubeconfig", "none")
    assert result.exit_code == 2
    assert "needs a scheduler's name" in result.stderr


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_as_people_save_it(tmp_path, encoding):
    path = tmp_path / "json.py"  # nor does its name hide a module
    path.write_bytes(("import json; json.loads\n" + GOOD).replace("\n", "\r\n").encode(encoding))
    (plan,) = configure(None, [path, path]).profiles
    assert plan.plugins["MyRule"][0].function(None, None) == "geschlossen für Umbau"
    assert list(plan.points["filter"])[-1] == "MyRule"


def test_a_profile_can_disable_a_files_plugin(berth):
    off = profile("plain", plugins={"multiPoint": {"disabled": [{"name": "MyRule"}]}})
    config = configure(write("c.yaml", configuration(profile(), off)), [write("p.py", GOOD)])
    assert ["MyRule" in plan.plugins for plan in config.profiles] == [True, False]


def test_two_files_may_not_share_a_plugins_name(berth):
    with pytest.raises(InputError, match=r"b\.py: the name MyRule is taken by a\.py"):
        configure(None, [write("a.py", GOOD), write("b.py", GOOD)])


def test_an_installed_function_goes_by_its_entry_points_name(berth, tmp_path, monkeypatch):
    write("acme_rules.py", GOOD)
    write("acme_broken.py", "\nraise OSError('no licence')\n")
    Path("acme-1.dist-info").mkdir()
    write("acme-1.dist-info/METADATA", "Name: acme\nVersion: 1\n")
    write("acme-1.dist-info/entry_points.txt", "[berth.plugins]\nAcme = acme_rules:my_rule\nBroken = acme_broken:x\n")
    monkeypatch.syspath_prepend(tmp_path)

    def enabling(name):
        return write("c.yaml", configuration(profile(plugins={"filter": {"enabled": [{"name": name}]}})))

    assert "Acme" not in configure(None).profiles[0].plugins
    assert configure(enabling("Acme")).profiles[0].plugins["Acme"][0].__name__ == "Acme"
    with pytest.raises(InputError, match=r"acme_broken\.py:2: OSError: no licence"):
        configure(enabling("Broken"))


@pytest.mark.parametrize("output", ["yaml", "json"])
def test_what_show_prints_loads_to_the_same_profiles(berth, output):
    term = {"matchExpressions": [{"key": "pool", "operator": "In", "values": ["a"]}]}
    shape = {"shape": [{"utilization": 0, "score": 0}, {"utilization": 100, "score": 10}]}
    strategy = {"type": "RequestedToCapacityRatio", "requestedToCapacityRatio": shape}
    spread = {"maxSkew": 1, "topologyKey": "rack", "whenUnsatisfiable": "ScheduleAnyway"}
    arguments = {
        "NodeAffinity": {
            "addedAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}
        },
        "NodeResourcesFit": {"ignoredResources": ["example.com/x"], "scoringStrategy": strategy},
        "PodTopologySpread": {"defaultingType": "List", "defaultConstraints": [spread]},
        "Sized": {"least": "1.5Gi", "most": "250m"},
    }
    sized = HEAD + "print('hello')\nclass Sized(PreScorePlugin):\n    class Args(Arguments):\n"
    plugin = write("p.py", sized + "        least: Quantity = 0\n        most: Quantity = 0\n")
    custom = profile(
        "custom",
        plugins={
            "score": {"enabled": [{"name": "ImageLocality", "weight": 7}], "disabled": [{"name": "NodeAffinity"}]}
        },
        pluginConfig=[{"name": name, "args": args} for name, args in arguments.items()],
    )
    given = write("c.yaml", configuration(profile(), custom, leaderElection={"retryPeriod": "1500ms"}))
    result = berth("config", "show", given, "--plugin", plugin, "-o", output)
    assert result.stderr == "hello\n"
    assert {"yaml": yaml.safe_load, "json": json.loads}[output](result.stdout)["podMaxBackoffSeconds"] == 10

    def essence(path):
        config = configure(path, [plugin])
        orders = [([*map(list, plan.points.values())], plan.points["score"]) for plan in config.profiles]
        values = [{name: dict(args) for name, (_, args) in plan.plugins.items()} for plan in config.profiles]
        return config.settings.leader_election, orders, values

    assert essence(write("shown", result.stdout)) == essence(given)


def test_check_warns_of_what_has_no_effect(berth):
    idle = profile(
        plugins={"multiPoint": {"disabled": [{"name": "NodeAffinity"}]}}, pluginConfig=[{"name": "NodeAffinity"}]
    )
    result = berth("config", "check", write("c.yaml", configuration(idle, parallelism=4)))
    assert result.exit_code == 0
    assert result.stdout.startswith("Profile berth is valid")
    assert result.stderr.splitlines() == [
        "berth: warning: c.yaml: parallelism: has no effect in Berth",
        "berth: warning: c.yaml: profiles[0].pluginConfig[0]: has no effect, "
        "since NodeAffinity is not enabled in this profile",
    ]


def test_explain_names_a_plugin_whose_detail_fails(berth):
    source = HEAD + "class F(FilterPlugin):\n    def filter(*_): yield Rejection(True, 'no', detail=lambda _: 1 / 0)\n"
    error = berth.refusal("explain", "p", "--from", [node("a"), pod("p")], "--plugin", write("p.py", source))
    assert 'running Filter plugin "F": p.py:3: ZeroDivisionError' in error


PAIRS = """
class Pairs(GangPlugin):
    label = "pair"
    def terms(self, gang): return GangTerms(2, 0)
    def subscribe(self, on_change): ...
"""


def test_explain_judges_the_whole_gang_of_a_users_plugin(berth):
    config = configuration(profile(plugins={"multiPoint": {"disabled": [{"name": "Coscheduling"}]}}))
    objects = [node("a"), *(served(pod(name, labels={"pair": "x"})) for name in "pq")]
    assert berth.explain("p", objects, "--config", config, "--plugin", write("p.py", HEAD + PAIRS))["verdict"] == "Fits"
