"""What this machine lacks, found before anything slow is done."""

import importlib.util
import os
import shutil
import subprocess
from pathlib import Path

from .places import VENV

#: Debian's package, by program.
_ALWAYS = {
    "/usr/lib/rabbitmq/bin/rabbitmq-server": "rabbitmq-server",
    "epmd": "rabbitmq-server",
    "mariadbd": "mariadb-server",
    "mariadb-install-db": "mariadb-server",
}
_WITH_KEA = {
    "dhcp_release": "dnsmasq-utils",
    "dnsmasq": "dnsmasq-base",
    "ip": "iproute2",
    "iptables-save": "iptables",
    "mount": "mount",
    "socat": "socat",
    "sysctl": "procps",
    "udhcpc": "udhcpc",
    "unshare": "util-linux",
}
GET_KEA = """\
The sandbox needs Kea 3.0, which it can fetch by itself only from a Debian mirror that apt knows.
On Debian, run `apt-get update`. Elsewhere, install Kea 3.0 with its hooks from ISC's packages
(https://www.isc.org/kea/), and put kea-dhcp4, kea-dhcp6 and ISC's dhclient on the PATH."""
USE_SIMULATOR = "`./run sandbox --simulator` needs neither Kea nor network namespaces."
_NO_NAMESPACES = """\
Root may not create network namespaces here. A container needs to be privileged for that."""


def search_path() -> str:
    """Debian leaves the folders of daemons out of an ordinary user's PATH."""
    return os.pathsep.join([*os.get_exec_path(), "/usr/sbin", "/sbin"])


def complaint(*, kea: bool) -> str:
    """One message that names everything that is missing. It is empty if nothing is."""
    packages = _packages_for(_ALWAYS) | (_packages_for(_WITH_KEA) if kea else set())
    if not (VENV / "setup.cfg").exists() and not importlib.util.find_spec("ensurepip"):
        packages.add("python3-venv")
    paragraphs = []
    if packages:
        paragraphs.append(
            "The sandbox needs programs that this machine lacks. On Debian, as root:\n\n"
            f"    apt-get install --no-install-recommends {' '.join(sorted(packages))}"
        )
    if kea and not (_has_kea() or _can_fetch_kea()):
        paragraphs.append(f"{GET_KEA}\n{USE_SIMULATOR}")
    if kea and _which("unshare") and _output("unshare", "--mount", "--net", "true") is None:
        paragraphs.append(f"{_NO_NAMESPACES}\n{USE_SIMULATOR}")
    if paragraphs:
        paragraphs.append("`./run demo` needs none of this.")
    return "\n\n".join(paragraphs)


def _packages_for(programs: dict[str, str]) -> set[str]:
    return {package for program, package in programs.items() if not _which(program)}


def _has_kea() -> bool:
    version = _output("kea-dhcp4", "-v") or ""
    return version.startswith("3.") and all(map(_which, ("kea-dhcp6", "dhclient")))


def _can_fetch_kea() -> bool:
    """As tools/lab/debian.py will, which cannot be imported yet."""
    mirrors = _output("apt-get", "indextargets", "--no-release-info", "--format", "$(REPO_URI)")
    keyring = Path("/usr/share/keyrings/debian-archive-keyring.gpg")
    return keyring.exists() and any(uri.endswith("/debian/") for uri in (mirrors or "").split())


def _which(program: str) -> str | None:
    return shutil.which(program, path=search_path())


def _output(program: str, *arguments: str) -> str | None:
    """None if the program is missing or fails."""
    if not (found := _which(program)):
        return None
    result = subprocess.run([found, *arguments], capture_output=True, text=True, check=False)
    return None if result.returncode else result.stdout
