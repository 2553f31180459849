"""`./run sandbox` with Kea, as docs/try.md leads a new user through it."""

import os
import re
import signal
import socket
from pathlib import Path

import pytest

from tests.support.sandbox import sandbox
from tools import CLONE
from tools.lab.servers import require
from tools.lab.waiting import soon

MANUAL = (CLONE / "docs/try.md").read_text()


def documented(command):
    assert f"\n{command}\n" in MANUAL
    return command


@pytest.mark.timeout(1200)
def test_a_lease_a_pilot_and_a_fault_and_then_nothing_is_left(tmp_path):
    require(os.geteuid() == 0, "root, for network namespaces")
    with sandbox(tmp_path) as running:

        def wait_for_lease(port, server):
            shown = running.type(f"openstack port show {port} -f value -c fixed_ips")
            [address] = re.findall(r"'(10\.[\d.]+)'", shown)
            soon(lambda: f"leased {address}/24 from {server}" in running.news_of(port))

        running.wait_until_ready()
        assert len(running.printed_commands()) == 3
        for command in running.printed_commands():
            running.type(documented(command))
        wait_for_lease("guest-1", "Kea")

        wait_for_lease("old-guest", "the stock agent's dnsmasq")
        report = running.type(documented("neutron-nsx-manage net-report legacy"))
        assert re.search(r"^can_migrate +yes$", report, re.M)
        running.type(documented("neutron-nsx-manage net-migrate legacy"))
        wait_for_lease("old-guest", "Kea")
        running.type(documented("neutron-nsx-manage net-rollback legacy"))
        wait_for_lease("old-guest", "the stock agent's dnsmasq")

        [fault] = re.findall(r"^```sh\n(agent=.*?)^```", MANUAL, re.M | re.S)
        running.type(f"set -e\n{fault}")
        soon(lambda: "got no lease" in running.news_of("guest-2"))
        verdict = running.type(documented("neutron-nsx-manage port-report guest-2"), status=1)
        [remedy] = re.findall(r"^Remedy: (.*)", verdict, re.M)
        running.type(remedy)
        wait_for_lease("guest-2", "Kea")
        running.type(documented("neutron-nsx-manage check"))

        processes = running.processes()
        [worker] = [pid for pid, command in processes.items() if "tools.sandbox.worker" in command]
        namespaces = {path.name for path in Path(f"/proc/{worker}/root/run/netns").iterdir()}
        assert len([name for name in namespaces if name.startswith("guest-")]) == 3
        assert any("dnsmasq" in command for command in processes.values())
        running.end_with(signal.SIGINT)
    assert not namespaces & {path.name for path in Path("/run/netns").iterdir()}
    # A guest's interface is named after its namespace.
    assert not namespaces & {name for _, name in socket.if_nameindex()}
