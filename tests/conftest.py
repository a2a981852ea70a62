import gc
import logging
from contextlib import closing

import pytest
import structlog

from tests.command import Berth
from tests.harness import Cluster

structlog.configure(
    processors=[structlog.processors.format_exc_info, structlog.processors.KeyValueRenderer()],
    wrapper_class=structlog.make_filtering_bound_logger(logging.WARNING),
)


@pytest.fixture
def cluster():
    with closing(Cluster()) as cluster:
        yield cluster


@pytest.fixture
def berth(tmp_path, monkeypatch):
    """The command, in an empty folder and with no kubeconfig. It leaves the process's logging and collector alone."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "200")
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "no-kubeconfig"))
    for module in ("logs", "simulate_session"):
        monkeypatch.setattr(f"scheduler.cli.{module}.configure_logs", lambda _: None)
    for function in ("set_threshold", "freeze"):
        monkeypatch.setattr(gc, function, lambda *_: None)
    printing = structlog.get_config()["logger_factory"]
    structlog.configure(logger_factory=structlog.ReturnLoggerFactory())
    yield Berth(tmp_path)
    structlog.configure(logger_factory=printing)
