"""A kubeconfig that can't be used gets one line with the file and the cause, and no secret. Nothing hangs."""

import asyncio
import os
import select
import sys
from types import SimpleNamespace

import pytest
import yaml

from scheduler.config.documents import InputError
from scheduler.kube import credentials, exec_plugins
from scheduler.kube.credentials import Credentials

SECRET = "s3cr3t-t0k3n"
SERVER = {"server": "https://127.0.0.1:1"}


def kubeconfig(cluster=SERVER, user=None):
    return yaml.safe_dump(
        {
            "clusters": [{"name": "c", "cluster": cluster}],
            "users": [{"name": "u", "user": user or {"token": SECRET}}],
            "contexts": [{"name": "here", "context": {"cluster": "c", "user": "u"}}],
            "current-context": "here",
        }
    )


def plugin(command, *args):
    return {"exec": {"apiVersion": "client.authentication.k8s.io/v1", "command": command, "args": list(args)}}


CASES = {
    "empty": ("", None, "empty"),
    "bad YAML": (f"users:\n- user: {{token: {SECRET}\n", None, "line 3: not valid YAML"),
    "unknown context": (kubeconfig(), "elsewhere", "elsewhere"),
    "no server": (kubeconfig({"insecure-skip-tls-verify": True}), None, "server"),
    "server without a scheme": (kubeconfig({"server": "127.0.0.1:1"}), None, "server: should be an http"),
    "SOCKS proxy": (kubeconfig(SERVER | {"proxy-url": f"socks5://me:{SECRET}@127.0.0.1:1"}), None, "proxy-url: should"),
    "missing CA": (kubeconfig(SERVER | {"certificate-authority": "gone.crt"}), None, "gone.crt"),
    "wrapped token": (kubeconfig(user={"token": f"{SECRET}\nmore"}), None, "line break"),
    "missing plugin": (kubeconfig(user=plugin("no-such-plugin")), None, "exec plugin failed.*no-such-plugin"),
    "failing plugin": (
        kubeconfig(user=plugin(sys.executable, "-c", "raise SystemExit('please\\nlog in')")),
        None,
        "exec plugin failed.*please log in",
    ),
}


@pytest.mark.parametrize(("text", "context", "cause"), CASES.values(), ids=CASES)
def test_unusable_kubeconfig(tmp_path, text, context, cause):
    (path := tmp_path / "config").write_text(text)
    with pytest.raises(InputError, match=f"^{path}: .*{cause}") as raised:
        Credentials(path, context)
    assert SECRET not in str(raised.value)
    assert "\n" not in str(raised.value)


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(os, "isatty", lambda _: False)
    monkeypatch.setattr(exec_plugins, "RUN_SECONDS", 0.5)
    monkeypatch.setattr(credentials, "REFRESH_SECONDS", 0.01)


def test_a_hung_plugin_is_killed_with_its_children(tmp_path, impatient):
    os.mkfifo(pipe := tmp_path / "pipe")
    (path := tmp_path / "config").write_text(kubeconfig(user=plugin("sh", "-c", f"sleep 20 >{pipe}; echo {SECRET}")))
    with open(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb") as held_by_the_child:
        with pytest.raises(InputError, match=f"^{path}: the exec plugin failed: it gave no answer in 0.5 s$"):
            Credentials(path, None)
        assert select.select([held_by_the_child], [], [], 5)[0], "the child still runs"


def test_on_a_terminal_a_plugin_has_a_limit_of_its_own(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "isatty", lambda _: True)
    monkeypatch.setattr(exec_plugins, "PROMPT_SECONDS", 0.1)
    (path := tmp_path / "config").write_text(kubeconfig(user=plugin("sleep", "600")))
    with pytest.raises(InputError, match=r"it gave no answer in 0\.1 s$"):
        Credentials(path, None)


# It gives the token in the file `token`, already expired, and hangs once if the file `hang` is there.
SHORT_LIVED = """
rm hang 2>/dev/null && sleep 20
echo '{"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential",
       "status": {"token": "'$(cat token)'", "expirationTimestamp": "2000-01-01T00:00:00Z"}}'
"""


def test_credentials_are_refreshed_again_after_a_plugin_hangs(tmp_path, impatient):
    (tmp_path / "token").write_text("old")
    (path := tmp_path / "config").write_text(kubeconfig(user=plugin("sh", "-c", SHORT_LIVED)))
    signer = Credentials(path, None)
    (tmp_path / "hang").touch()
    (tmp_path / "token").write_text("new")

    async def echo(request):
        return SimpleNamespace(status=200, token=request.headers["Authorization"])

    async def tokens():
        refreshing, seen = asyncio.create_task(signer.keep_fresh()), {}
        async with asyncio.timeout(10):
            while "Bearer new" not in seen:
                seen[(await signer(SimpleNamespace(headers={}), echo)).token] = None
                await asyncio.sleep(0.01)
        refreshing.cancel()
        return list(seen)

    assert asyncio.run(tokens()) == ["Bearer old", "Bearer new"]
    assert not (tmp_path / "hang").exists()
