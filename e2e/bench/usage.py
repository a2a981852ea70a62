"""A process's use of CPU and memory, from Linux's /proc."""

import os
import re
import time
from pathlib import Path

from e2e.waiting import wait_until


def cpu_seconds(process):
    after_name = Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()
    user_ticks, system_ticks = map(int, after_name[11:13])
    return (user_ticks + system_ticks) / os.sysconf("SC_CLK_TCK")


def peak_mebibytes(process):
    return int(re.search(r"VmHWM:\s*(\d+) kB", Path(f"/proc/{process.pid}/status").read_text())[1]) / 1024


def wait_idle(process):
    def share_of_a_core():
        before = cpu_seconds(process)
        time.sleep(0.2)
        return (cpu_seconds(process) - before) / 0.2

    wait_until(share_of_a_core, lambda share: share < 0.15, what=f"{process.name} to go idle", timeout=120)
