"""Kea 3.0 and HAProxy for the tests: the machine's own, or Debian's unpacked under .cache."""

import fcntl
import functools
import shutil
import subprocess
from pathlib import Path
from typing import NamedTuple

from tests.support.servers import require

_CACHE = Path(__file__).parents[2] / ".cache"
_KEYRING = "/usr/share/keyrings/debian-archive-keyring.gpg"
_PACKAGES = [f"kea-{part}/trixie-backports" for part in ("common", "dhcp4-server", "dhcp6-server")]
_REMEDY = (
    "Kea 3.0 with its hooks and ISC's dhclient: put kea-dhcp4, kea-dhcp6 and dhclient on the PATH, "
    "or run on Debian 12 or later, where the tests unpack them from trixie-backports"
)
_HAPROXY_REMEDY = "HAProxy: put it on the PATH, or run on Debian, where the tests unpack it"


class Programs(NamedTuple):
    #: The command that starts each, by name.
    commands: dict
    environment: dict


@functools.cache
def installed_kea():
    names = ("kea-dhcp4", "kea-dhcp6", "dhclient")
    found = {name: _which(name) for name in names}
    if all(found.values()) and _run(found["kea-dhcp4"], "-v").startswith("3."):
        return Programs({name: [path] for name, path in found.items()}, {})
    suites, packages = ("trixie", "trixie-backports"), (*_PACKAGES, "isc-dhcp-client")
    root = _unpacked("kea", suites, packages, _REMEDY)
    [hooks] = root.glob("usr/lib/*-linux-gnu/kea/hooks")
    paths = {"HOOKS_PATH": hooks, "LFC_EXECUTABLE": shutil.which("true")}
    commands = {name: _command(root, name) for name in names}
    return Programs(commands, {f"KEA_{name}": str(path) for name, path in paths.items()})


@functools.cache
def installed_haproxy(suite=None):
    """The command that starts it. Debian's trixie has 3.0, and bookworm has 2.6."""
    if suite is None and (found := _which("haproxy")):
        return [found]
    suite = suite or "trixie"
    return _command(_unpacked(f"haproxy-{suite}", [suite], ["haproxy"], _HAPROXY_REMEDY), "haproxy")


def _which(name):
    return shutil.which(name) or shutil.which(name, path="/usr/sbin")


def _command(root, name):
    """The program needs its suite's C library, and so starts through that one's loader."""
    [libc] = (*root.glob("lib/*-linux-gnu/libc.so.6"), *root.glob("usr/lib/*-linux-gnu/libc.so.6"))
    [loader] = libc.parent.glob("ld-linux-*.so.*")
    libraries = f"{libc.parent}:{root}/usr/lib/{libc.parent.name}"
    return [loader, "--library-path", libraries, root / "usr/sbin" / name]


def _unpacked(name, suites, packages, remedy):
    folder = _CACHE / name
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "complete").exists():
            problem = _unpack(folder, suites, packages)
            require(problem is None, f"{remedy} ({problem})")
            (folder / "complete").touch()
    return folder / "root"


def _unpack(folder, suites, packages):
    """Nothing is installed, so no service starts. Returns the problem, if there is one."""
    try:
        uris = _run("apt-get", "indextargets", "--no-release-info", "--format", "$(REPO_URI)")
        mirror = next((uri for uri in uris.split() if uri.endswith("/debian/")), None)
        if mirror is None:
            return "apt knows no Debian mirror"
        for name in ("lists/partial", "cache/archives/partial"):
            (folder / name).mkdir(parents=True, exist_ok=True)
        (folder / "status").touch()
        lines = (f"deb [signed-by={_KEYRING}] {mirror} {suite} main\n" for suite in suites)
        (folder / "sources.list").write_text("".join(lines))
        places = {
            "State": folder,
            "State::status": folder / "status",
            "Cache": folder / "cache",
            "Etc::sourcelist": folder / "sources.list",
            "Etc::sourceparts": "-",
        }
        apt = ["apt-get", "-qq", *(f"-oDir::{name}={place}" for name, place in places.items())]
        _run(*apt, "update")
        _run(*apt, "install", "-dy", "--no-install-recommends", *packages)
        for package in folder.glob("cache/archives/*.deb"):
            _run("dpkg-deb", "-x", package, folder / "root")
    except OSError as error:
        return str(error)
    except subprocess.CalledProcessError as error:
        return error.stderr.strip()
    return None


def _run(*command):
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout
