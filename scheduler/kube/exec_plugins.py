"""Makes the Kubernetes client's exec credential plugins fail where it would hang, or go on without credentials."""

import logging
import os
import signal
import subprocess
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from types import SimpleNamespace
from typing import Any

from kubernetes.config import exec_provider

RUN_SECONDS = 30
# On a terminal, the plugin may be waiting for someone to log in.
PROMPT_SECONDS = 300


class _TimedProcess(subprocess.Popen[str]):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        # In a group of its own, a script is killed with what it has started, but can't read the terminal.
        self._may_prompt = os.isatty(0)
        super().__init__(*args, process_group=None if self._may_prompt else 0, **kwargs)

    def communicate(self, *_: Any, **__: Any) -> tuple[str, str]:
        seconds = PROMPT_SECONDS if self._may_prompt else RUN_SECONDS
        with self:
            try:
                return super().communicate(timeout=seconds)
            except subprocess.TimeoutExpired:  # its text has the arguments, which may hold a secret
                raise TimeoutError(f"it gave no answer in {seconds:g} s") from None
            finally:
                if self.returncode is None:
                    with suppress(ProcessLookupError):
                        (os.kill if self._may_prompt else os.killpg)(self.pid, signal.SIGKILL)


# The client has no setting for a time limit, and doesn't give out the process.
vars(exec_provider)["subprocess"] = SimpleNamespace(Popen=_TimedProcess, PIPE=subprocess.PIPE)


@contextmanager
def exec_failures_raised() -> Iterator[None]:
    """The client only logs a plugin's failure, and would go on as the anonymous user."""
    errors: list[str] = []

    def intercept(record: logging.LogRecord) -> bool:
        if is_error := record.levelno >= logging.ERROR and record.thread == thread:
            errors.append(" ".join(record.getMessage().split()))
        return not is_error

    thread = threading.get_ident()
    logging.root.addFilter(intercept)
    try:
        yield
    finally:
        logging.root.removeFilter(intercept)
    if errors:
        raise ValueError(f"the exec plugin failed: {errors[0].removeprefix('exec: ')}")
