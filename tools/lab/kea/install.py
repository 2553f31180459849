"""Kea 3.0 and HAProxy for the tests: the machine's own, or Debian's unpacked under .cache."""

import functools
import shutil
from typing import NamedTuple

from tools.lab.debian import command, run, unpacked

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
    if all(found.values()) and run(found["kea-dhcp4"], "-v").startswith("3."):
        return Programs({name: [path] for name, path in found.items()}, {})
    root = _debians_kea()
    [hooks] = root.glob("usr/lib/*-linux-gnu/kea/hooks")
    paths = {"HOOKS_PATH": hooks, "LFC_EXECUTABLE": shutil.which("true")}
    commands = {name: command(root, name) for name in names}
    return Programs(commands, {f"KEA_{name}": str(path) for name, path in paths.items()})


@functools.cache
def installed_haproxy(suite=None):
    """The command that starts it. Debian's trixie has 3.0, and bookworm has 2.6."""
    if suite is None and (found := _which("haproxy")):
        return [found]
    suite = suite or "trixie"
    return command(unpacked(f"haproxy-{suite}", [suite], ["haproxy"], _HAPROXY_REMEDY), "haproxy")


def debians_file(version):
    """The configuration that Debian's package installs."""
    return (_debians_kea() / f"etc/kea/kea-dhcp{version}.conf").read_text()


def _debians_kea():
    suites, packages = ("trixie", "trixie-backports"), (*_PACKAGES, "isc-dhcp-client")
    return unpacked("kea", suites, packages, _REMEDY)


def _which(name):
    return shutil.which(name) or shutil.which(name, path="/usr/sbin")
