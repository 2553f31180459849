"""Runs the worker, and removes whatever it leaves, however and whenever it ends.

    the command ── the keeper ── the worker ── servers, agents and guests

The worker undoes nothing itself, since a signal can come between any two of its steps. Instead
the keeper adopts every process below it, and with Kea the names of the network namespaces exist
only in the keeper's own mount namespace. So ending the processes removes every interface too.
The keeper is a process of its own so that it can also clean up after a SIGKILL of the command.
"""

import contextlib
import ctypes
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

from tools import CLONE

from .needs import search_path
from .places import RC_FILE, VENV, return_to_owner

_STOP_SIGNALS = {signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT}
_AWAITED = {*_STOP_SIGNALS, signal.SIGCHLD}
_PR_SET_PDEATHSIG, _PR_SET_CHILD_SUBREAPER, _CLONE_NEWNS = 1, 36, 0x20000
#: These could point a server or an agent at a real cloud.
_FOREIGN_SETTINGS = ("OS_", "RABBITMQ_", "ERL_", "MYSQL_", "MARIADB_", "NEUTRON_")
_LIBC = ctypes.CDLL(None, use_errno=True)


def supervise(*, kea: bool) -> int:
    """Returns the exit status: 0 if a signal stopped the sandbox, and 1 if it failed."""
    signal.pthread_sigmask(signal.SIG_BLOCK, _AWAITED)
    command = os.getpid()
    if (keeper := os.fork()) == 0:
        os.setsid()
        _LIBC.prctl(_PR_SET_PDEATHSIG, signal.SIGTERM, 0, 0, 0)
        return _keep(kea) if os.getppid() == command else 1
    while True:
        if signal.sigwait(_AWAITED) in _STOP_SIGNALS:
            os.kill(keeper, signal.SIGTERM)
        ended, status = os.waitpid(keeper, os.WNOHANG)
        if ended:
            return int(status != 0)


def _keep(kea: bool) -> int:
    _LIBC.prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    directory = Path(tempfile.mkdtemp(prefix="lsn-sandbox-"))
    try:
        if kea:
            _hide_namespaces()
        was_stopped = _wait_for(_start_worker(directory, kea))
    except (OSError, subprocess.CalledProcessError) as error:
        _say(f"The sandbox cannot start: {error}")
        was_stopped = False
    finally:
        _end_descendants()
        shutil.rmtree(directory)
        with contextlib.suppress(OSError):
            RC_FILE.unlink()
        return_to_owner()
    _say("\nThe sandbox has stopped, and has removed its processes and its data.")
    return 0 if was_stopped else 1


def _hide_namespaces() -> None:
    if _LIBC.unshare(_CLONE_NEWNS):
        raise OSError(ctypes.get_errno(), "cannot create a mount namespace")
    Path("/run/netns").mkdir(exist_ok=True)
    for arguments in (["--make-rslave", "/"], ["-t", "tmpfs", "sandbox", "/run/netns"]):
        subprocess.run(["mount", *arguments], check=True, env={"PATH": search_path()})


def _start_worker(directory: Path, kea: bool) -> int:
    environment = {k: v for k, v in os.environ.items() if not k.startswith(_FOREIGN_SETTINGS)}
    unproxied = os.environ.get("no_proxy") or os.environ.get("NO_PROXY") or "localhost"
    environment |= {"PATH": search_path(), "TMPDIR": str(directory)}
    environment |= {"no_proxy": f"127.0.0.1,{unproxied}"}
    if CLONE.stat().st_uid != os.geteuid():
        environment["PYTHONPYCACHEPREFIX"] = str(VENV / "pycache")
    # A second terminal, which need not be root's, must reach the commands in it.
    directory.chmod(0o711)
    command = [str(CLONE / "run"), "sandbox-worker", "kea" if kea else "nsx", str(directory)]
    no_input = (os.POSIX_SPAWN_OPEN, 0, os.devnull, os.O_RDONLY, 0)
    return os.posix_spawn(command[0], command, environment, file_actions=[no_input], setsigmask=())


def _wait_for(worker: int) -> bool:
    """Whether a signal came before the worker ended."""
    while signal.sigwait(_AWAITED) == signal.SIGCHLD:
        while ended := os.waitpid(-1, os.WNOHANG)[0]:
            if ended == worker:
                return False
    return True


def _end_descendants() -> None:
    """A generation at a time. The id of a child cannot pass to a stranger until we reap it."""
    while children := _children():
        for child in children:
            os.kill(child, signal.SIGKILL)
        for child in children:
            os.waitpid(child, 0)


def _children() -> list[int]:
    children = []
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            _state, parent, *_ = (process / "stat").read_bytes().rpartition(b")")[2].split()
            if int(parent) == os.getpid():
                children.append(int(process.name))
    return children


def _say(text: str) -> None:
    with contextlib.suppress(OSError):  # After SIGHUP, the terminal is gone.
        os.write(sys.stderr.fileno(), f"{text}\n".encode())
