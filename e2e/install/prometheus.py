"""A real Prometheus on loopback."""

import http.client
import json
from contextlib import closing
from urllib.parse import urlencode

import yaml

from e2e.api import UNREACHABLE
from e2e.process import LOOPBACK, Process, free_ports


class Prometheus(Process):
    def __init__(self, program, folder, *, job, path, ports):
        (self._port,) = free_ports(1)
        targets = [{"targets": [f"{LOOPBACK}:{port}" for port in ports]}]
        scrape = {"job_name": job, "metrics_path": path, "scrape_interval": "500ms", "static_configs": targets}
        (folder / "prometheus.yaml").write_text(yaml.safe_dump({"scrape_configs": [scrape]}))
        flags = [
            f"--config.file={folder / 'prometheus.yaml'}",
            f"--storage.tsdb.path={folder / 'data'}",
            f"--web.listen-address={LOOPBACK}:{self._port}",
        ]
        super().__init__([program, *flags], folder / "prometheus.log")

    def query(self, expression):
        """The values, without NaNs. There are none while Prometheus starts."""
        try:
            with closing(http.client.HTTPConnection(LOOPBACK, self._port, timeout=10)) as connection:
                connection.request("GET", f"/api/v1/query?{urlencode({'query': expression})}")
                response = connection.getresponse()
                text = response.read()
        except UNREACHABLE:
            return []
        if response.status == 503:
            return []
        assert response.status == 200, (expression, text)
        values = (series["value"][1] for series in json.loads(text)["data"]["result"])
        return [float(value) for value in values if value != "NaN"]
