"""Starting the installed commands, and ending only what we started."""

import contextlib
import os
import signal
import socket
import subprocess
import sys
from pathlib import Path

import ephemeral_port_reserve

from tools.lab.waiting import eventually


def installed(name):
    return str(Path(sys.executable).with_name(name))


def uv(*arguments):
    subprocess.run([sys.executable, "-m", "uv", "--quiet", *arguments], check=True)


def free_port():
    """Kept from other callers for a minute, until a server binds it with SO_REUSEADDR."""
    return ephemeral_port_reserve.reserve()


def is_listening(port, host="127.0.0.1"):
    with socket.socket() as probe:
        return probe.connect_ex((host, port)) == 0


@contextlib.contextmanager
def raised_priority():
    """For this thread, and the threads and processes that it starts meanwhile. It needs root."""
    os.nice(-10)
    try:
        yield
    finally:
        os.nice(10)


class Process:
    def __init__(self, command, log_file, **environment):
        self._log_file = log_file
        with log_file.open("wb") as log:
            self._popen = subprocess.Popen(
                list(map(str, command)),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                cwd=log_file.parent,
                process_group=0,
                env=os.environ | environment,
            )

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.stop()

    @property
    def log(self):
        return self._log_file.read_text(errors="replace")

    def wait_until(self, condition, timeout=90):
        eventually(lambda: self._popen.poll() is not None or condition(), timeout, pause=0.05)
        assert self._popen.poll() is None, self.log[-4000:]

    def wait_for_log(self, text):
        self.wait_until(lambda: text in self.log)

    @property
    def pid(self):
        return self._popen.pid

    @property
    def has_ended(self):
        return self._popen.poll() is not None

    def send(self, signal_number):
        self._popen.send_signal(signal_number)

    @contextlib.contextmanager
    def paused(self):
        """The whole group, since some daemons work in a child."""
        self._send_to_group(signal.SIGSTOP)
        try:
            # The signal only asks: on a busy machine a thread may still answer a request.
            os.waitid(os.P_PID, self.pid, os.WSTOPPED)
            yield
        finally:
            self._send_to_group(signal.SIGCONT)

    def kill(self):
        self._popen.kill()
        self._popen.wait()

    def wait(self):
        return self._popen.wait(timeout=90)

    def stop(self):
        """SIGTERM, and the exit status."""
        self._popen.terminate()
        try:
            return self._popen.wait(timeout=60)
        finally:
            self._popen.kill()

    def _send_to_group(self, signal_number):
        if self._popen.returncode is None:  # Once it is reaped, the id may be someone else's.
            os.killpg(self.pid, signal_number)


class SlowToStop(Process):
    """Neutron's services take many seconds over SIGTERM, and hold nothing worth the wait."""

    def stop(self):
        self._send_to_group(signal.SIGKILL)
        return self._popen.wait()
