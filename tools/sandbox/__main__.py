"""`./run sandbox [--simulator]`."""

import argparse
import fcntl
import os
import sys

from tools import CLONE

from .needs import complaint
from .supervisor import supervise


def main() -> int | str:
    parser = argparse.ArgumentParser(
        prog="./run sandbox",
        description="Start neutron-server with the plugin, the agent and a back end, on private "
        "servers, until Ctrl-C. With root, the back end is Kea and guests take real leases. "
        "docs/try.md has a tour.",
    )
    parser.add_argument(
        "--simulator", action="store_true", help="use the NSX simulator, as without root"
    )
    kea = not parser.parse_args().simulator and os.geteuid() == 0
    if missing := complaint(kea=kea):
        return missing
    try:
        # A folder that any user can open. The lock lasts until the keeper has cleaned up.
        fcntl.flock(os.open(CLONE / "tools/sandbox", os.O_RDONLY), fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return "A sandbox already runs from this clone. Stop it with Ctrl-C, or use another clone."
    return supervise(kea=kea)


try:
    sys.exit(main())
except KeyboardInterrupt:  # Nothing has been started yet.
    sys.exit(0)
