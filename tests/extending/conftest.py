import gc

import pytest
import structlog
from typer.testing import CliRunner

from scheduler.cli.main import app


@pytest.fixture
def berth(tmp_path, monkeypatch):
    """Runs the command in this process, in an empty folder."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "200")
    for module in ("logs", "simulate_session"):
        monkeypatch.setattr(f"scheduler.cli.{module}.configure_logs", lambda _: None)
    logging, thresholds = structlog.get_config(), gc.get_threshold()
    structlog.configure(logger_factory=structlog.ReturnLoggerFactory())
    yield lambda *words: CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)
    structlog.configure(**logging)
    gc.set_threshold(*thresholds)
    gc.unfreeze()
