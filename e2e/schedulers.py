"""Berth and the real kube-scheduler behind one interface, each run as the program that a user would run."""

import http.client
import itertools
import json
import sys
from contextlib import closing
from pathlib import Path

import yaml

from e2e.api import UNREACHABLE
from e2e.builders import configuration
from e2e.process import LOOPBACK, Process, free_ports

# Ports are used again, and a scheduler must not inherit the log of an earlier one.
_LOG_NUMBERS = itertools.count()


class Scheduler(Process):
    """`config` is a KubeSchedulerConfiguration dict; without one there is one default profile, `berth`.

    As a context manager it starts, waits until ready, and stops. It never outlives its control plane.
    """

    def __init__(self, plane, config=None, *, debug=False, kubeconfig=None, flags=()):
        self.plane = plane
        (self.port,) = free_ports(1)
        command = self._command(config, kubeconfig or plane.scheduler_kubeconfig, debug)
        super().__init__([*command, *flags], plane.folder / f"scheduler-{next(_LOG_NUMBERS)}.log")

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.stop()

    def start(self, *, wait=True):
        self.plane.launch(self)
        if wait:
            self.wait_until(self.ready)
        return self

    def ready(self):
        try:
            return self.http_get("/readyz")[0] == 200
        except UNREACHABLE:
            return False

    def http_get(self, path):
        """(status, text)"""
        with closing(self._connect()) as connection:
            connection.request("GET", path)
            response = connection.getresponse()
            return response.status, response.read().decode()

    def log_size(self):
        return self.log_path.stat().st_size

    def records(self, offset=0):
        """The log's complete JSON lines, from a byte offset."""
        return [json.loads(line) for line in self.log(offset).split("\n")[:-1] if line.startswith("{")]

    def _write_config(self, config):
        path = self.plane.folder / f"scheduler-{self.port}.yaml"
        path.write_text(yaml.safe_dump(config))
        return path


class Berth(Scheduler):
    # `pytest --chart` sets this to a function from a control plane to the chart's release on it.
    release_on = None

    def __init__(self, plane, config=None, *, kubeconfig=None, **options):
        # A test that names its own credentials keeps them, and its configuration.
        if Berth.release_on and kubeconfig is None:
            release = Berth.release_on(plane)
            config, kubeconfig = release.configuration(config), release.kubeconfig
        super().__init__(plane, config, kubeconfig=kubeconfig, **options)

    def _command(self, config, kubeconfig, debug):
        return [
            Path(sys.executable).with_name("berth"),
            "run",
            *("--kubeconfig", kubeconfig),
            *("--http-address", f"{LOOPBACK}:{self.port}"),
            *(("--config", self._write_config(config)) if config else ()),
            *(("--log-level", "debug") if debug else ()),
        ]

    def _connect(self):
        return http.client.HTTPConnection(LOOPBACK, self.port, timeout=5)


class KubeScheduler(Scheduler):
    """Takes no Lease and has no rate limit to speak of, unless `config` says so. `debug` logs every score."""

    def _command(self, config, kubeconfig, debug):
        config = {"leaderElection": {"leaderElect": False}} | (config or configuration())
        connection = {"qps": 5000, "burst": 5000} | config.get("clientConnection", {}) | {"kubeconfig": str(kubeconfig)}
        return [
            self.plane.binaries / "kube-scheduler",
            f"--config={self._write_config(config | {'clientConnection': connection})}",
            f"--bind-address={LOOPBACK}",
            f"--secure-port={self.port}",
            f"--tls-cert-file={self.plane.certificate}",
            f"--tls-private-key-file={self.plane.key}",
            "--authorization-always-allow-paths=/healthz,/livez,/readyz,/metrics",
            # Inside a pod it would otherwise turn to that pod's own cluster for authentication.
            f"--authentication-kubeconfig={kubeconfig}",
            f"--authorization-kubeconfig={kubeconfig}",
            "--authentication-skip-lookup",
            "--logging-format=json",
            f"-v={10 if debug else 0}",
        ]

    def _connect(self):
        return http.client.HTTPSConnection(LOOPBACK, self.port, timeout=5, context=self.plane.api.tls)


SCHEDULERS = {"berth": Berth, "kube-scheduler": KubeScheduler}
