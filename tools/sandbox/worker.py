"""Starts the sandbox and reports on its ports, until the supervisor ends it or a part fails."""

import contextlib
import logging
import os
import shlex
import sys
import time
import traceback
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path

import requests

from .backends.backend import Backend
from .backends.with_kea import WithKea
from .backends.with_simulator import WithSimulator
from .cloud import Cloud
from .parts import Failure, Parts
from .places import RC_FILE
from .ports import PortWatcher
from .servers import PHYSICAL_NETWORK
from .shell import write_rc

_GREETING = """
The sandbox is ready, after {seconds:.0f} s. In a second terminal, run:

    source {rc}
    openstack network create --provider-network-type flat --provider-physical-network {rack} web
    openstack subnet create --network web --subnet-range 10.1.0.0/24 --dns-nameserver 192.0.2.53 web
    openstack port create --network web guest-1

{introduction}
The network `legacy` is on the stock DHCP agent, for you to move. docs/try.md has the tour.
The logs are in {directory}. Ctrl-C stops the sandbox and removes its data.
"""
_L2_REPORT_SECONDS = 600


def say(text: str) -> None:
    """One write, since several threads speak."""
    os.write(sys.stdout.fileno(), f"{text}\n".encode())


def serve(directory: Path, parts: Parts, backend: Backend) -> None:
    began = time.monotonic()
    cloud = Cloud(directory, parts, backend)
    cloud.start(say)
    write_rc(directory, cloud.url, cloud.agent_config)
    facts = {"introduction": backend.introduction, "directory": directory, "rack": PHYSICAL_NETWORK}
    say(_GREETING.format(seconds=time.monotonic() - began, rc=shlex.quote(str(RC_FILE)), **facts))
    watcher = PortWatcher(cloud.rest, backend, say)
    while True:
        next_report = time.monotonic() + _L2_REPORT_SECONDS
        while time.monotonic() < next_report:
            with contextlib.suppress(requests.RequestException):  # `parts` tells if it has died.
                watcher.poll()
            time.sleep(1)
        cloud.report_l2_agents()


def run(kind: str, directory: Path) -> None:
    parts = Parts()
    backend = WithKea(directory, parts) if kind == "kea" else WithSimulator(directory, parts)
    serving = ThreadPoolExecutor(1).submit(serve, directory, parts, backend)
    while not serving.done():
        wait([serving], timeout=0.5)
        parts.check()  # First, since a part's death is the cause of whatever else has failed.
    serving.result()


def main() -> None:
    logging.disable()  # The libraries' remarks are about our own client, and not the cloud.
    os.umask(0o022)
    try:
        run(sys.argv[1], Path(sys.argv[2]))
    except Failure as failure:
        print(f"\n{failure}", file=sys.stderr, flush=True)
    except BrokenPipeError:
        pass
    except BaseException:  # noqa: BLE001
        traceback.print_exc()
    finally:
        os._exit(1)  # Other threads still wait for servers. The supervisor cleans up.


if __name__ == "__main__":
    main()
