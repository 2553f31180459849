"""Kea 3.0 for the tests: the machine's own, or Debian's unpacked under .cache."""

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


class Programs(NamedTuple):
    #: The command that starts each, by name.
    commands: dict
    environment: dict


@functools.cache
def installed_kea():
    names = ("kea-dhcp4", "kea-dhcp6", "dhclient")
    found = {name: shutil.which(name) or shutil.which(name, path="/usr/sbin") for name in names}
    if all(found.values()) and _run(found["kea-dhcp4"], "-v").startswith("3."):
        return Programs({name: [path] for name, path in found.items()}, {})
    folder = _CACHE / "kea"
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "complete").exists():
            problem = _unpack(folder)
            require(problem is None, f"{_REMEDY} ({problem})")
            (folder / "complete").touch()
    # They need trixie's C library, and so start through its loader.
    [loader] = folder.glob("root/usr/lib/*-linux-gnu/ld-linux-*.so.*")
    start = [loader, "--library-path", loader.parent]
    commands = {name: [*start, folder / "root/usr/sbin" / name] for name in names}
    paths = {"HOOKS_PATH": loader.parent / "kea/hooks", "LFC_EXECUTABLE": shutil.which("true")}
    return Programs(commands, {f"KEA_{name}": str(path) for name, path in paths.items()})


def _unpack(folder):
    """Nothing is installed, so no service starts. Returns the problem, if there is one."""
    try:
        uris = _run("apt-get", "indextargets", "--no-release-info", "--format", "$(REPO_URI)")
        mirror = next((uri for uri in uris.split() if uri.endswith("/debian/")), None)
        if mirror is None:
            return "apt knows no Debian mirror"
        for name in ("lists/partial", "cache/archives/partial"):
            (folder / name).mkdir(parents=True, exist_ok=True)
        (folder / "status").touch()
        suites = ("trixie", "trixie-backports")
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
        _run(*apt, "install", "-dy", "--no-install-recommends", *_PACKAGES, "isc-dhcp-client")
        for package in folder.glob("cache/archives/*.deb"):
            _run("dpkg-deb", "-x", package, folder / "root")
    except OSError as error:
        return str(error)
    except subprocess.CalledProcessError as error:
        return error.stderr.strip()
    return None


def _run(*command):
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout
