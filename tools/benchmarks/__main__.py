"""`./run bench [NAME]...`: print the tables of docs/performance.md."""

import argparse
import subprocess
import sys

NAMES = (
    "lease",
    "server",
    "listing",
    "event",
    "latency",
    "agent",
    "scale",
    "kea",
    "haproxy",
    "ipam",
    "netbox",
)


def main() -> int:
    parser = argparse.ArgumentParser(
        prog="./run bench", description="It exits 1 on a missed target."
    )
    parser.add_argument(
        "names", nargs="*", metavar="NAME", help=f"{', '.join(NAMES)} (default: all)"
    )
    names = parser.parse_args().names or NAMES
    if unknown := set(names) - set(NAMES):
        parser.error(f"{min(unknown)!r} is not one of {', '.join(NAMES)}")
    # A process for each, since one of them loads neutron.
    command = [sys.executable, "-W", "ignore", "-m"]
    return max(bool(subprocess.call([*command, f"{__package__}.{name}"])) for name in names)


sys.exit(main())
