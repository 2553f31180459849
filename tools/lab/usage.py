"""The CPU time and the memory of running processes."""

import contextlib
import os
import re
import time
from pathlib import Path

_MARK = "NEUTRON_LSN_TEST_MARK"


def marking(name):
    """An environment by which `marked` finds a process and all that it starts."""
    return {_MARK: str(name), "SPT_NOENV": "1"}  # Or setproctitle would overwrite the mark.


def marked(name):
    mark, found = f"{_MARK}={name}".encode(), []
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if mark in (process / "environ").read_bytes().split(b"\0"):
                found.append(int(process.name))
    return found


def cpu_seconds(*pids):
    """With that of their threads and children that have ended."""
    total = 0.0
    for pid in pids:
        with contextlib.suppress(OSError):
            total += time.clock_gettime(~pid << 3 | 2)  # As clock_getcpuclockid(3) computes it.
            of_children = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[13:15]
            total += sum(map(int, of_children)) / os.sysconf("SC_CLK_TCK")
    return total


def busy_seconds():
    """The CPU time of the whole machine."""
    user, nice, system = Path("/proc/stat").read_text().split()[1:4]
    return (int(user) + int(nice) + int(system)) / os.sysconf("SC_CLK_TCK")


def megabytes(*pids):
    """Their proportional set size."""
    total = 0.0
    for pid in pids:
        with contextlib.suppress(OSError):
            total += _field(pid, "smaps_rollup", "Pss")
    return total


def peak_megabytes(pid):
    """Its highest resident size."""
    return _field(pid, "status", "VmHWM")


def _field(pid, file, name):
    text = Path(f"/proc/{pid}/{file}").read_text()
    [kibibytes] = re.findall(rf"^{name}:\s+(\d+) kB", text, re.M) or [0]
    return int(kibibytes) * 1024 / 1e6
