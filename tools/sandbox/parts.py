"""The sandbox's processes by name, so that the one that fails can be named."""

import contextlib
import subprocess
from collections.abc import Iterator
from pathlib import Path

import requests

from tools.lab.processes import Process

_LINES_SHOWN = 15


class Failure(Exception):
    """An expected way to end. Its message is all that the user sees."""


class Parts:
    def __init__(self) -> None:
        self._processes: dict[str, Process] = {}

    def watch(self, name: str, process: Process) -> Process:
        self._processes[name] = process
        return process

    def check(self) -> None:
        for name, process in list(self._processes.items()):
            if process.has_ended:
                raise Failure(_with_log(f"{name} has died.", process.log))


@contextlib.contextmanager
def starting(name: str, log_file: Path | None = None) -> Iterator[None]:
    """The lab reports a failed start with an assertion, as suits a test."""
    try:
        yield
    except subprocess.CalledProcessError as error:
        output = [error.stdout or "", error.stderr or ""]
        log = "".join(x.decode(errors="replace") if isinstance(x, bytes) else x for x in output)
        raise Failure(_with_log(f"{name} did not start.", log)) from None
    except (AssertionError, OSError, requests.RequestException) as error:
        log = log_file.read_text(errors="replace") if log_file and log_file.exists() else ""
        raise Failure(_with_log(f"{name} did not start.", log or str(error))) from None


def _with_log(headline: str, log: str) -> str:
    lines = [f"    {line}" for line in log.strip().splitlines()[-_LINES_SHOWN:]]
    return "\n".join([f"{headline} Its log {'ends:' if lines else 'is empty.'}", *lines])
