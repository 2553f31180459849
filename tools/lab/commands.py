"""Running neutron-nsx-manage."""

import multiprocessing
import os
import subprocess
import sys
import tempfile
from importlib import metadata
from pathlib import Path

from tools.lab.processes import installed

_COMMAND = "neutron-nsx-manage"
_TIMEOUT = 300


def manage(*arguments, **environment):
    """In a fork of a process that has done the imports, which are most of a command's time."""
    environment = os.environ | environment
    added = [folder for folder in environment.get("PYTHONPATH", "").split(":") if folder]
    if list(metadata.distributions(path=added)):  # Only a new interpreter would find them.
        return manage_afresh(*arguments, **environment)
    command = [_COMMAND, *map(str, arguments)]
    forks = multiprocessing.get_context("forkserver")  # Not on import: eventlet has none.
    forks.set_forkserver_preload(["tools.lab.preloaded"])
    with tempfile.TemporaryDirectory() as folder, forks.Pool(1) as fork:
        outputs = Path(folder, "stdout"), Path(folder, "stderr")
        running = fork.apply_async(_run, (command, environment, outputs))
        status = running.get(_TIMEOUT)
        return subprocess.CompletedProcess(command, status, *map(Path.read_text, outputs))


def manage_afresh(*arguments, **environment):
    """The installed program, so that whatever its imports print shows too."""
    command = [installed(_COMMAND), *map(str, arguments)]
    return subprocess.run(
        command, capture_output=True, text=True, timeout=_TIMEOUT, env=os.environ | environment
    )


def _run(command, environment, outputs):
    sys.argv = command
    os.environ.clear()
    os.environ.update(environment)
    for descriptor, file in enumerate(outputs, 1):
        os.dup2(os.open(file, os.O_WRONLY | os.O_CREAT), descriptor)
    try:
        return metadata.distribution("neutron-lsn").entry_points[_COMMAND].load()()
    except SystemExit as end:
        if isinstance(end.code, str):
            print(end.code, file=sys.stderr)
            return 1
        return end.code or 0
    finally:
        sys.stdout.flush()
        sys.stderr.flush()
