"""A child process with a log file, and the means to leave none behind."""

import signal
import socket
import subprocess
from contextlib import ExitStack, contextmanager
from pathlib import Path

from e2e.waiting import wait_until

LOOPBACK = "127.0.0.1"


def free_ports(count):
    with ExitStack() as stack:
        listeners = [stack.enter_context(socket.create_server((LOOPBACK, 0))) for _ in range(count)]
        return [listener.getsockname()[1] for listener in listeners]


@contextmanager
def interruptible():
    """Turns SIGINT, SIGTERM and SIGHUP into one KeyboardInterrupt, so that a second signal can't cut clean-up short."""
    numbers = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)

    def interrupt(*_):
        for number in numbers:
            signal.signal(number, signal.SIG_IGN)
        raise KeyboardInterrupt

    previous = {number: signal.signal(number, interrupt) for number in numbers}
    try:
        yield
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)


class Process:
    """Can be started again after it stops; its log then goes on in the same file."""

    def __init__(self, command, log_path):
        self.command = [str(word) for word in command]
        self.name = Path(self.command[0]).name
        self.log_path = log_path
        self._child = None

    @property
    def pid(self):
        return self._child.pid

    @property
    def running(self):
        return self._child is not None and self._child.poll() is None

    def launch(self):
        with self.log_path.open("ab") as log:
            self._child = subprocess.Popen(
                self.command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, cwd=self.log_path.parent
            )

    def check_running(self):
        if not self.running:
            raise RuntimeError(f"{self.name} exited with status {self._child.returncode}:\n{self.log_tail()}")

    def wait_until(self, ready, *, timeout=90):
        """Fails early, with the end of the log, if the process exits first."""

        def read():
            self.check_running()
            return ready()

        wait_until(read, what=f"{self.name} to be ready", timeout=timeout, show=lambda _: self.log_tail())

    def signal(self, number):
        self._child.send_signal(number)

    def wait(self, timeout=30):
        """The exit status."""
        return self._child.wait(timeout)

    def stop(self, timeout=10):
        """SIGTERM, then SIGKILL if that isn't enough. Returns the exit status."""
        if self.running:
            self.signal(signal.SIGTERM)
            self.signal(signal.SIGCONT)
            try:
                self.wait(timeout)
            except subprocess.TimeoutExpired:
                pass
            finally:
                self.kill()
        return self._child and self._child.returncode

    def kill(self):
        if self.running:
            self._child.kill()
            self._child.wait()

    def log(self, offset=0):
        with self.log_path.open("rb") as log:
            log.seek(offset)
            return log.read().decode(errors="replace")

    def log_tail(self, lines=25):
        return "\n".join(self.log().splitlines()[-lines:])
