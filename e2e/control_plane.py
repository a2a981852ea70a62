"""A throwaway control plane: etcd, kube-apiserver and perhaps kube-controller-manager, on loopback."""

import base64
import secrets
import shutil
import ssl
import tempfile
from contextlib import ExitStack
from pathlib import Path

import yaml

from e2e.api import UNREACHABLE, Api, ApiError
from e2e.binaries import find_binaries
from e2e.process import LOOPBACK, Process, free_ports

SCHEDULER_USER = "scheduler"


class ControlPlane:
    """A context manager, which leaves no process or file behind. Enter it inside `process.interruptible()`.

    Without `controllers`, nodes are usable as soon as they are created. `restore` is a folder written by `save`.
    """

    def __init__(self, *, controllers=False, apiserver_flags=(), restore=None):
        self.binaries = find_binaries()
        self._controllers = controllers
        self._apiserver_flags = apiserver_flags
        self._restore = restore

    def __enter__(self):
        with ExitStack() as self._cleanup:
            self.folder = Path(self._cleanup.enter_context(tempfile.TemporaryDirectory(prefix="berth-")))
            self._start()
            self._cleanup = self._cleanup.pop_all()
        return self

    def __exit__(self, *_):
        self._cleanup.close()

    def launch(self, process):
        """Starts a process that must not outlive the control plane."""
        self._cleanup.callback(process.kill)
        process.launch()
        return process

    def write_kubeconfig(self, name, *, token, server=None):
        cluster = {
            "server": server or self.server,
            "certificate-authority-data": base64.b64encode(self.certificate.read_bytes()).decode(),
        }
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "local", "cluster": cluster}],
            "users": [{"name": name, "user": {"token": token}}],
            "contexts": [{"name": "local", "context": {"cluster": "local", "user": name}}],
            "current-context": "local",
        }
        path = self.folder / f"{name}.kubeconfig"
        path.write_text(yaml.safe_dump(config))
        return path

    def restart_apiserver(self):
        self.apiserver.kill()
        self.apiserver.launch()
        self.apiserver.wait_until(self._ready)

    def save(self, folder):
        """Stops the servers and moves their data to `folder`, from which any number of control planes can start."""
        self.apiserver.kill()
        self.etcd.stop()
        shutil.move(self.folder / "etcd", folder)

    def _start(self):
        etcd_port, peer_port, port = free_ports(3)
        self.etcd_address = f"{LOOPBACK}:{etcd_port}"
        etcd_url = f"http://{self.etcd_address}"
        self.server = f"https://{LOOPBACK}:{port}"
        # The API server writes these itself, with a CA of their own, so no other tool is needed.
        self.certificate = self.folder / "apiserver.crt"
        self.key = self.folder / "apiserver.key"
        tokens = {user: secrets.token_hex(16) for user in ("admin", SCHEDULER_USER)}
        (self.folder / "tokens.csv").write_text(
            "".join(f"{token},{user},{user},system:masters\n" for user, token in tokens.items())
        )

        self._start_etcd(etcd_url, f"http://{LOOPBACK}:{peer_port}")
        self._start_apiserver(etcd_url, port)
        self.apiserver.wait_until(lambda: self.key.exists() and self.key.stat().st_size > 0)
        self.kubeconfig = self.write_kubeconfig("admin", token=tokens["admin"])
        self.scheduler_kubeconfig = self.write_kubeconfig(SCHEDULER_USER, token=tokens[SCHEDULER_USER])
        self.api = Api(self.kubeconfig)
        self._cleanup.callback(self.api.close)
        self.apiserver.wait_until(self._ready)
        if self._controllers:
            self.start_controllers()
        else:
            self.api.ensure({"kind": "ServiceAccount", "metadata": {"name": "default"}})

    def _ready(self):
        self.etcd.check_running()
        try:
            return self.api.request("GET", "/readyz") == "ok" and self.api.get("Namespace", "default")
        except ssl.SSLCertVerificationError:
            raise
        except (ApiError, *UNREACHABLE):
            return False

    def _run(self, program, *flags):
        return self.launch(Process([self.binaries / program, *flags], self.folder / f"{program}.log"))

    def _start_etcd(self, url, peer_url):
        if self._restore:
            shutil.copytree(self._restore, self.folder / "etcd")
        self.etcd = self._run(
            "etcd",
            f"--data-dir={self.folder / 'etcd'}",
            f"--listen-client-urls={url}",
            f"--advertise-client-urls={url}",
            f"--listen-peer-urls={peer_url}",
            f"--initial-advertise-peer-urls={peer_url}",
            f"--initial-cluster=default={peer_url}",
            "--unsafe-no-fsync",
            # A lone member waits out an election timeout before it serves.
            "--heartbeat-interval=20",
            "--election-timeout=100",
        )
        # The API server backs off for a second if its first dial fails.
        self.etcd.wait_until(lambda: "ready to serve client requests" in self.etcd.log())

    def _start_apiserver(self, etcd_url, port):
        # Admission taints each new node not-ready, and only the node controller lifts that.
        admission = [] if self._controllers else ["--disable-admission-plugins=TaintNodesByCondition"]
        self.apiserver = self._run(
            "kube-apiserver",
            f"--etcd-servers={etcd_url}",
            f"--bind-address={LOOPBACK}",
            f"--advertise-address={LOOPBACK}",
            f"--secure-port={port}",
            f"--cert-dir={self.folder}",
            f"--token-auth-file={self.folder / 'tokens.csv'}",
            "--authorization-mode=RBAC",
            "--endpoint-reconciler-type=none",
            "--service-cluster-ip-range=10.96.0.0/16",
            "--service-account-issuer=https://kubernetes.default.svc",
            f"--service-account-key-file={self.key}",
            f"--service-account-signing-key-file={self.key}",
            *admission,
            *self._apiserver_flags,
        )

    def start_controllers(self, *only):
        """Runs the named controllers, or by default the usual ones."""
        self.controller_manager = self._run(
            "kube-controller-manager",
            f"--kubeconfig={self.kubeconfig}",
            f"--controllers={','.join(only) or '*'}",
            "--secure-port=0",
            "--leader-elect=false",
            "--kube-api-qps=1000",
            "--kube-api-burst=1000",
            "--node-monitor-period=1s",
            # The volume controller tries a claim again only at this sweep, if it lost a race for it.
            "--pvclaimbinder-sync-period=1s",
            f"--root-ca-file={self.certificate}",
            f"--flex-volume-plugin-dir={self.folder / 'flex-volumes'}",
        )
        self.controller_manager.wait_until(lambda: self.api.get("ServiceAccount", "default"))
