"""Debian 13 under its own systemd, in a container whose only network is a test's namespace."""

import contextlib
import hashlib
import os
import shutil
import signal
import ssl
import subprocess
import uuid
from pathlib import Path

from tools import CLONE
from tools.lab import debian
from tools.lab.cache import cache_folder
from tools.lab.processes import Process
from tools.lab.servers import program, require
from tools.lab.waiting import soon

_PACKAGES = "systemd,systemd-sysv,dbus,python3,python3-venv,ifupdown,iproute2"
_PATH = "PATH=/opt/neutron-lsn/bin:/usr/local/bin:/usr/sbin:/usr/bin"
_WHEELS = "/var/cache/wheels"


class DebianMachine(contextlib.ExitStack):
    """It has nothing of ours installed. /root/source is the checkout."""

    def __init__(self, directory, namespace):
        super().__init__()
        self.root, self._namespace, self._nspawn = directory / "root", namespace, None
        debian.run("cp", "--archive", _image(), self.root)
        self.callback(shutil.rmtree, self.root)
        _copy_source(self.root)
        self._cgroup = _own_cgroup() / f"neutron-lsn-test-{uuid.uuid4().hex[:8]}"
        self.callback(self.cut_power)

    def boot(self):
        """Returns once systemd takes commands. Its services may still be starting."""
        tools = debian.unpacked("nspawn", ["bookworm"], ["systemd-container"], "systemd-nspawn")
        loader, option, libraries, nspawn = debian.command(tools, "systemd-nspawn")
        [private] = tools.glob("usr/lib/*-linux-gnu/systemd")
        self._cgroup.mkdir()
        command = ["sh", "-c", 'echo $$ > "$0/cgroup.procs" && exec "$@"', self._cgroup]
        command += [loader, option, f"{libraries}:{private}", nspawn, "--directory", self.root]
        command += ["--boot", "--register=no", "--keep-unit", "--resolv-conf=off"]
        command += ["--link-journal=no", f"--machine={self._cgroup.name}"]
        command += [f"--network-namespace-path=/run/netns/{self._namespace}"]
        log = self.root.with_name("nspawn.log")
        self._nspawn = Process(command, log, SYSTEMD_NSPAWN_UNIFIED_HIERARCHY="1")
        self._nspawn.wait_until(lambda: self._init and self._try("systemctl show").returncode == 0)

    def cut_power(self):
        """The death of its first process kills all others at once."""
        if self._nspawn:
            if init := self._init:
                os.kill(init, signal.SIGKILL)
            self._nspawn.wait()
            self._nspawn = None
            soon(self._remove_cgroup)

    def run(self, script):
        """As root at its shell."""
        result = self._try(script)
        assert result.returncode == 0, f"{script}\n{result.stdout}{result.stderr}"
        return result.stdout

    def file(self, path):
        return self.root / path.lstrip("/")

    def _try(self, script):
        command = [program("nsenter", "util-linux"), f"--target={self._init}", "--all", "env", "-i"]
        command += [_PATH, "DEBIAN_FRONTEND=noninteractive"]
        command += ["PIP_NO_INDEX=1", f"PIP_FIND_LINKS={_WHEELS}", "sh", "-ec", script]
        return subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=900
        )

    @property
    def _init(self):
        with contextlib.suppress(OSError):
            for pid in (self._cgroup / "payload/init.scope/cgroup.procs").read_text().split():
                return int(pid)
        return None

    def _remove_cgroup(self):
        for folder, _, _ in os.walk(self._cgroup, topdown=False):
            with contextlib.suppress(OSError):  # Its processes may still be dying.
                Path(folder).rmdir()
        return not self._cgroup.exists()


def _own_cgroup():
    mounts = [line.split() for line in Path("/proc/mounts").read_text().splitlines()]
    tops = [fields[1] for fields in mounts if fields[2] == "cgroup2"]
    require(tops and os.access(tops[0], os.W_OK), "root, and a writable cgroup2")
    return Path(tops[0] + Path("/proc/self/cgroup").read_text().partition("0::")[2].strip())


def _copy_source(root):
    for name in debian.run("git", "-C", CLONE, "ls-files").splitlines():
        if (CLONE / name).is_file():
            (target := root / "root/source" / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(CLONE / name, target)


def _image():
    """Kea is only downloaded here, since installing it would start it on this machine's network."""
    with cache_folder("debian-13") as folder:
        root = folder / "root"
        if not (folder / "complete").exists():
            shutil.rmtree(root, ignore_errors=True)
            require(mirror := debian.mirror(), "apt, with a Debian mirror")
            options = "--variant=minbase", f"--include={_PACKAGES}"
            debian.run(program("debootstrap", "debootstrap"), *options, "trixie", root, mirror)
            with (root / "etc/apt/sources.list").open("a") as sources:
                sources.write(f"deb {mirror} trixie-backports main\n")
            (root / "etc/apt/apt.conf.d/90yes").write_text('APT::Get::Assume-Yes "true";\n')
            servers = "kea-dhcp4-server kea-dhcp6-server"
            _chroot(root, f"apt-get update; apt-get install -d -t trixie-backports {servers}")
            (folder / "complete").touch()
        fetched = folder / hashlib.sha256((CLONE / "setup.cfg").read_bytes()).hexdigest()[:16]
        if not fetched.exists():
            _fetch_wheels(root)
            fetched.touch()
    return root


def _fetch_wheels(root):
    _copy_source(root)
    shutil.copy(ssl.get_default_verify_paths().cafile, root / "tmp/authorities.pem")
    index = os.environ.get("PIP_INDEX_URL")
    pip = "PIP_CERT=/tmp/authorities.pem /tmp/venv/bin/pip wheel --no-cache-dir"
    _chroot(
        root,
        f"python3 -m venv /tmp/venv; {pip} -w {_WHEELS} /root/source setuptools wheel;"
        f"rm -r /tmp/venv /root/source {_WHEELS}/neutron_lsn-*",
        *[f"PIP_INDEX_URL={index}"] * bool(index),
    )


def _chroot(root, script, *variables):
    chroot = program("chroot", "coreutils")
    debian.run(chroot, root, "env", "-i", _PATH, *variables, "sh", "-ec", script)
