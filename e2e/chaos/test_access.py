"""The ways to reach and sign in to an API server, and what a newcomer reads when they fail."""

import base64
import json
import select
import socket
import socketserver
import subprocess
import sys
import threading
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
import yaml

from e2e import builders as b
from e2e.chaos import proxy as p
from e2e.chaos.accounts import account
from e2e.chaos.probes import metric
from e2e.control_plane import ControlPlane
from e2e.process import LOOPBACK, free_ports
from e2e.schedulers import Berth
from e2e.waiting import wait_until

slow = pytest.mark.slow


@pytest.fixture
def variant(plane, tmp_path):
    """Writes a kubeconfig with another user, or with more in its cluster."""

    def write(base=plane.scheduler_kubeconfig, *, user=None, **cluster):
        config = yaml.safe_load(base.read_text())
        config["clusters"][0]["cluster"] |= {key.replace("_", "-"): value for key, value in cluster.items()}
        config["users"][0]["user"] = user or config["users"][0]["user"]
        (path := tmp_path / "kubeconfig").write_text(yaml.safe_dump(config))
        return path

    return write


def last_words(home, *flags):
    """The exit status and the one line that isn't a log record, from a Berth that sees no ambient kubeconfig."""
    command = [Path(sys.executable).with_name("berth"), "run", "--log-level=debug", "--http-address=127.0.0.1:0"]
    done = subprocess.run([*command, *flags], env={"HOME": str(home)}, capture_output=True, text=True, timeout=60)
    (line,) = [line for line in done.stderr.splitlines() if not line.startswith("{")]
    assert not any(token in done.stdout + done.stderr for token in tokens_in(home))
    return done.returncode, line


def tokens_in(folder):
    return [line.split()[1] for path in folder.iterdir() for line in path.read_text().splitlines() if "token:" in line]


def test_no_kubeconfig(tmp_path):
    advice = "no such kubeconfig; name one with --kubeconfig, or run Berth in a pod"
    assert last_words(tmp_path) == (2, f"berth: ~/.kube/config: {advice}")


@slow
def test_bad_yaml_and_unknown_context(tmp_path, variant):
    status, line = last_words(tmp_path, "--kubeconfig", path := variant(), "--context", "elsewhere")
    assert (status, "elsewhere" in line) == (2, True)
    path.write_text("users:\n  token: 'unclosed-secret\n")
    assert last_words(tmp_path, "--kubeconfig", path) == (2, f"berth: {path}: line 3: not valid YAML")


@slow
def test_wrong_token(plane, tmp_path, variant):
    path = variant(user={"token": "not-the-right-token"})
    assert last_words(tmp_path, "--kubeconfig", path) == (1, f"berth: {plane.server} refused the credentials")


@pytest.mark.parametrize("missing", ["pods", pytest.param("nodes", marks=slow), pytest.param("leases", marks=slow)])
def test_missing_permission(cluster, tmp_path, variant, missing):
    core = {"pods", "nodes", "namespaces", "services", "replicationcontrollers"}
    core |= {"persistentvolumes", "persistentvolumeclaims"}
    rules = [
        {"apiGroups": ["*"], "resources": sorted((core | {"leases"}) - {missing}), "verbs": ["*"]},
        {"apiGroups": ["apps", "policy", "storage.k8s.io"], "resources": ["*"], "verbs": ["*"]},
    ]
    status, line = last_words(tmp_path, "--kubeconfig", variant(user={"token": account(cluster, rules=rules)}))
    assert status == 1
    assert f'resource "{missing}"' in line


def test_closed_port(tmp_path, variant):
    server = f"https://{LOOPBACK}:{free_ports(1)[0]}"
    status, line = last_words(tmp_path, "--kubeconfig", variant(server=server))
    assert (status, line) == (1, f"berth: can't reach {server}: connection refused")


@slow
def test_busy_http_port(tmp_path, variant):
    with socket.create_server((LOOPBACK, 0)) as taken:
        address = f"{LOOPBACK}:{taken.getsockname()[1]}"
        status, line = last_words(tmp_path, "--kubeconfig", variant(), "--http-address", address)
    assert status == 2
    assert line.startswith(f"berth: --http-address: can't listen on {address}")


@slow
@pytest.mark.parametrize("text", ["<html>", "{}"])
def test_server_is_not_kubernetes(tmp_path, proxy, variant, text):
    proxy.inject(p.anything, p.answer(200, text=text))
    status, line = last_words(tmp_path, "--kubeconfig", variant(proxy.kubeconfig))
    assert (status, "the server's answer" in line) == (1, True)


@slow
def test_newer_server_is_logged_and_served(cluster, proxy, start):
    version = p.answer(200, text='{"gitVersion": "v1.99.0-eks-1"}')
    proxy.inject(lambda exchange: exchange.request.path == "/version", version)
    berth = start()
    cluster.add(b.node("a"), b.pod("web"), wait=False)
    assert cluster.wait_bound("web") == "a"
    assert "newer than any that Berth is tested with" in berth.log()


@slow
def test_redirects_are_not_followed(cluster, proxy, start):
    start()
    with proxy.inject(p.anything, p.answer(307, text="", headers={"Location": "/elsewhere"})) as redirect:
        proxy.cut(p.watches)
        redirect.wait_hit(60)
    assert proxy.seen(lambda exchange: exchange.request.path == "/elsewhere") == []
    cluster.add(b.node("a"), b.pod("web"), wait=False)
    assert cluster.wait_bound("web", timeout=15) == "a"


def signed_with(token):
    return lambda exchange: token in exchange.request.headers.get("Authorization", "")


def exec_plugin(source):
    """Prints a file, and fails while that is missing."""
    return {"exec": {"apiVersion": "client.authentication.k8s.io/v1", "command": "cat", "args": [str(source)]}}


def credential(**status):
    return json.dumps({"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential", "status": status})


def as_in_a_pod(folder, plane, proxy):
    """A command prefix under which Berth finds no kubeconfig, and a service account's files in `folder`."""
    (folder / "sitecustomize.py").write_text(
        "import kubernetes.config.incluster_config as pod\n"
        f"pod.SERVICE_TOKEN_FILENAME = {str(folder / 'token')!r}\n"
        f"pod.SERVICE_CERT_FILENAME = {str(plane.certificate)!r}\n"
    )
    service = [f"KUBERNETES_SERVICE_HOST={LOOPBACK}", f"KUBERNETES_SERVICE_PORT={proxy.port}"]
    return ["env", "-i", f"HOME={folder}", f"PYTHONPATH={folder}", *service]


@pytest.mark.parametrize("source", ["pod", pytest.param("file", marks=slow), pytest.param("plugin", marks=slow)])
def test_token_is_rotated(plane, cluster, proxy, start, burst, variant, tmp_path, source):
    old, new = account(cluster, "old"), account(cluster, "new")
    file = tmp_path / "token"

    def issue(token):
        file.write_text(
            credential(token=token, expirationTimestamp="2999-01-01T00:00:00Z") if source == "plugin" else token
        )

    issue(old)
    if source == "pod":
        berth = start(debug=True, kubeconfig=None, prefix=as_in_a_pod(tmp_path, plane, proxy))
    else:
        user = exec_plugin(file) if source == "plugin" else {"tokenFile": str(file)}
        berth = start(debug=True, kubeconfig=variant(proxy.kubeconfig, user=user))
    with burst.halfway():
        # The API server would remember a revoked token as good for another ten seconds.
        proxy.inject(signed_with(old), p.answer(401))
        proxy.cut(p.watches)
        file.unlink()
    wait_until(lambda: "Can't reload the credentials" in berth.log(), what="a reload to fail")
    issue(new)
    burst.check(berth)
    assert metric(berth, "rest_client_requests_total", code="403") == 0
    assert old not in berth.log()
    assert new not in berth.log()


@slow
def test_plugin_is_run_again_before_its_token_expires(cluster, proxy, start, variant, tmp_path):
    old, new = account(cluster, "old"), account(cluster, "new")
    soon = (datetime.now(UTC) + timedelta(minutes=1)).strftime("%Y-%m-%dT%H:%M:%SZ")
    (file := tmp_path / "token").write_text(credential(token=old, expirationTimestamp=soon))
    start(kubeconfig=variant(proxy.kubeconfig, user=exec_plugin(file)))
    file.write_text(credential(token=new))
    wait_until(lambda: proxy.seen(signed_with(new)), what="the new token to be used", timeout=45)


@contextmanager
def connect_proxy(port):
    """An HTTP proxy that tunnels to this loopback port, whatever it is asked for. Yields its URL and the requests."""
    requests = []

    class Tunnel(socketserver.BaseRequestHandler):
        def handle(self):
            requests.append(self.request.recv(4096).split(b"\r\n")[0].decode())
            with suppress(OSError), socket.create_connection((LOOPBACK, port)) as upstream:
                self.request.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
                other = {self.request: upstream, upstream: self.request}
                while data := (ready := select.select(list(other), [], [])[0][0]).recv(65536):
                    other[ready].sendall(data)

    with socketserver.ThreadingTCPServer((LOOPBACK, 0), Tunnel) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://{LOOPBACK}:{server.server_address[1]}", requests
        finally:
            server.shutdown()


@slow
def test_proxy_url(plane, cluster, start, variant):
    closed = f"{LOOPBACK}:{free_ports(1)[0]}"
    with connect_proxy(int(plane.server.rpartition(":")[2])) as (url, requests):
        start(kubeconfig=variant(server=f"https://{closed}", proxy_url=url))
        cluster.add(b.node("a"), b.pod("web"), wait=False)
        assert cluster.wait_bound("web") == "a"
    assert set(requests) == {f"CONNECT {closed} HTTP/1.1"}


@slow
def test_ipv6_and_tls_server_name(plane, cluster, start, variant, tmp_path):
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        pytest.skip("this machine has no IPv6 loopback")
    with p.FaultProxy(plane, host="::1") as proxy:
        # The server's certificate doesn't name that address.
        assert "certificate is not valid for" in last_words(tmp_path, "--kubeconfig", variant(proxy.kubeconfig))[1]
        start(kubeconfig=variant(proxy.kubeconfig, tls_server_name="kubernetes.default"))
        cluster.add(b.node("a"), b.pod("web"), wait=False)
        assert cluster.wait_bound("web") == "a"


@slow
def test_client_certificate(binaries, tool, variant, tmp_path):
    certificate, key = tmp_path / "user.crt", tmp_path / "user.key"
    request = ["req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=berth/O=system:masters"]
    subprocess.run([tool("openssl"), *request, "-keyout", key, "-out", certificate], check=True, capture_output=True)
    user = {"client-certificate-data": base64.b64encode(certificate.read_bytes()).decode(), "client-key": str(key)}
    with (
        ControlPlane(apiserver_flags=[f"--client-ca-file={certificate}"]) as plane,
        Berth(plane, kubeconfig=variant(plane.kubeconfig, user=user)),
    ):
        plane.api.create_all([b.node("a"), b.pod("web")])
        wait_until(lambda: plane.api.get("Pod", "web")["spec"].get("nodeName"), what="the pod to be bound")
