"""A kubeconfig that can't be used gets one line, which names the file and the cause, and quotes no secret."""

import sys

import pytest
import yaml

from scheduler.config.documents import InputError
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
