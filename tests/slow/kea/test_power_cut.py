"""Debian 13 under its own systemd, set up by the manual's commands, with no control plane."""

import contextlib
import itertools
import re
import signal
import time
from pathlib import Path

import pytest

from neutron_lsn.nsx.simulator.namespaces import ip
from tests.support.clouds.combined_cloud import CombinedCloud
from tests.support.clouds.kea_cloud import KEA_HOST, KeaCloud
from tests.support.debian_machine import DebianMachine
from tests.support.documented import DOCS, blocks
from tools.lab.kea.lab import KeaLab
from tools.lab.network.dhcp_client import ask_ipv6
from tools.lab.neutron.server import COMPUTE_HOST
from tools.lab.processes import Process, SlowToStop
from tools.lab.servers import program
from tools.lab.waiting import eventually, soon

pytestmark = pytest.mark.timeout(1800)

UNITS = "kea-dhcp4-server kea-dhcp6-server"
#: It changes nothing but the guest's own namespace.
CLIENT_SCRIPT = """\
#!/bin/sh
echo "event $1 $ip"
[ "$1" = bound ] || exit 0
ip address replace "$ip/$mask" dev eth0
ip route replace default via "$router"
"""


class BareLab(KeaLab):
    daemons = ()

    def start(self):
        self._core, self.machines = self.add_bridge(), [self.add_namespace()]
        self.plug(self.machines[0], "eth0", self._core, "198.18.0.2/24", "2001:db8::2/64")
        [self.cable] = (each.name for each in Path("/sys/class/net", self._core, "brif").iterdir())
        return self


class CloudWithDebian(KeaCloud):
    """The agent and Kea are on one machine, whose only way to the control plane is the broker."""

    def start(self):
        self.lab, self._vlans = (
            self.enter_context(BareLab(self.directory)).start(),
            itertools.count(100),
        )
        self.machine = self.enter_context(DebianMachine(self.directory, self.lab.machines[0]))
        self.control_plane = self.enter_context(contextlib.ExitStack())
        CombinedCloud.start(self, "", self.stock_agent_config)
        self.l2_agent.report(COMPUTE_HOST, bridge_mappings={"rack1": "br-rack1"})
        return self

    def connect_the_broker(self):
        socat, between = program("socat", "socat"), self.directory / "broker"
        inside = [program("ip", "iproute2"), "netns", "exec", self.lab.machines[0], socat]
        for command in (
            [socat, f"UNIX-LISTEN:{between},fork,unlink-early", "TCP:127.0.0.1:5672"],
            [*inside, "TCP-LISTEN:5672,bind=127.0.0.1,fork,reuseaddr", f"UNIX:{between}"],
        ):
            self.control_plane.enter_context(SlowToStop(command, self.directory / "socat.log"))

    def start_agent(self):
        machine = self.machine
        machine.boot()
        self.connect_the_broker()
        [documented] = blocks("kea.md", "3. Start the agent", "ini")
        machine.file("/root/agent.conf").write_text(
            f"{documented}dhcp6_urls = /run/kea/kea6-ctrl-socket\n[DEFAULT]\nhost = {KEA_HOST}\n"
            f"transport_url = {self.neutron.transport_url}\n{self.stock_agent_config}\n"
        )
        # Kea's files fit this machine as they are.
        editor = machine.file("/usr/local/bin/editor")
        editor.write_text('#!/bin/sh\ncase $1 in *lsn.conf) cat /root/agent.conf >> "$1"; esac\n')
        editor.chmod(0o755)

        machine.run("cd /root/source\n" + blocks("deploy.md", "Install")[0])
        for version, block in itertools.product("46", blocks("kea.md", "1. Install Kea")):
            machine.run(block.replace("dhcp4", f"dhcp{version}"))
        add_user, check, enable = blocks("deploy.md", "The service")
        machine.run(add_user + blocks("kea.md", "3. Start the agent")[0])
        self.first_check = machine.run(check)
        machine.run(enable.partition("openstack ")[0])
        soon(lambda: self.dhcp_agent(KEA_HOST))


@pytest.fixture(scope="module")
def cloud(tmp_path_factory):
    with CloudWithDebian(tmp_path_factory.mktemp("cloud")) as cloud:
        cloud.start()
        cloud.own_files = cloud.machine.run("sha256sum /etc/kea/*.conf")
        link = cloud.link = cloud.lab.add_link()
        ip("netns", "exec", link.router, "sh", "-c", "echo 1 > /proc/sys/net/ipv4/ip_forward")
        subnet = cloud.add_subnet(network_id := cloud.add_provider_network(), link.cidr)
        cloud.add_subnet(network_id, link.cidr6, ipv6_address_mode="dhcpv6-stateful")
        cloud.port = cloud.add_ready_instance(subnet)
        for version in (4, 6):
            saved = cloud.machine.file(f"/var/lib/kea/kea-dhcp{version}.conf")
            soon(
                lambda saved=saved: re.search(
                    cloud.port["id"] + r".*\n}\s*$", saved.read_text(), re.S
                )
            )
        cloud.control_plane.close()
        yield cloud


class RunningGuest(Process):
    """A real udhcpc that holds a lease."""

    def __init__(self, guest, port, directory):
        self._guest = guest
        self.address, self.address6 = sorted(each["ip_address"] for each in port["fixed_ips"])
        (script := directory / "client-script").write_text(CLIENT_SCRIPT)
        script.chmod(0o755)
        command = [
            program("ip", "iproute2"),
            "netns",
            "exec",
            guest.name,
            program("udhcpc", "udhcpc"),
        ]
        super().__init__([*command, "-f", "-i", "eth0", "-s", script], directory / "udhcpc.log")
        self.wait_for_log(f"event bound {self.address}")

    def renew_once_kea_answers(self):
        """Returns the time. Silence is right until then, and a NAK never is."""
        answers = eventually(lambda: self._guest.answers_to_rebinding(self.address), timeout=90)
        assert answers[0][0] == "ACK"
        renewals = self.log.count("event renew")
        self.send(signal.SIGUSR1)
        self.wait_until(lambda: self.log.count(f"event renew {self.address}") > renewals)
        assert re.findall(r"event (\w+)", self.log) == [
            "deconfig",
            "bound",
            *["renew"] * (renewals + 1),
        ]
        return time.monotonic()

    def lease_ipv6(self):
        return soon(lambda: ask_ipv6(self._guest.name, self._guest.mac_address))["address"]


@pytest.fixture
def guest(cloud, tmp_path):
    with (
        cloud.link.guest(cloud.port["mac_address"]) as guest,
        RunningGuest(guest, cloud.port, tmp_path) as running,
    ):
        yield running
    # pytest shows this for a test that fails.
    print(cloud.machine.run("journalctl -n 60 -u 'kea*'; tail -n 20 /var/log/kea/*.log"))


def unit(machine, name, version=4):
    return machine.run(f"systemctl show --value -p {name} kea-dhcp{version}-server").strip()


def test_check_finds_nothing_wrong_with_kea(cloud):
    [line] = re.findall(r".*is kea-dhcp4.*", cloud.first_check)
    assert (line.startswith("ok"), " but " in line) == (True, False)


@pytest.mark.parametrize("during_a_save", [False, True])
def test_a_guest_renews_after_a_power_cut(cloud, guest, during_a_save):
    machine = cloud.machine
    machine.cut_power()
    for version in (4, 6) * during_a_save:
        machine.file(f"/var/lib/kea/kea-dhcp{version}.conf").write_text("")
    machine.boot()
    renewed_at = guest.renew_once_kea_answers()
    seconds = renewed_at - int(unit(machine, "InactiveExitTimestampMonotonic")) / 1e6
    print(f"renewed {seconds:.1f} s after systemd began to start Kea")
    assert (seconds < 10, unit(machine, "NRestarts")) == (True, "0")
    assert guest.lease_ipv6() == guest.address6
    assert machine.run("sha256sum /etc/kea/*.conf") == cloud.own_files


def test_a_guest_renews_after_a_power_cut_with_a_late_link(cloud, guest):
    """kea-dhcp4 finds its link down. kea-dhcp6 does not even find its address, and exits."""
    machine, address = cloud.machine, ("2001:db8::2/64", "dev", "eth0")
    machine.cut_power()
    ip("link", "set", cloud.lab.cable, "down")
    ip("-n", cloud.lab.machines[0], "address", "delete", *address)
    log = machine.file("/var/log/kea/kea-dhcp4.log")
    log.write_text("")
    machine.boot()
    # More often than systemd would restart it by default.
    soon(lambda: int(unit(machine, "NRestarts", 6)) > 5)
    assert "eth0 is not running" in log.read_text()
    ip("link", "set", cloud.lab.cable, "up")
    ip("-n", cloud.lab.machines[0], "address", "add", *address)
    up_at = time.monotonic()
    seconds = guest.renew_once_kea_answers() - up_at
    print(f"renewed {seconds:.1f} s after the link came up")
    assert seconds < 10
    assert guest.lease_ipv6() == guest.address6


def test_a_crash_and_the_reload_of_an_edit_leave_the_guest_served(cloud, guest):
    machine, pid = cloud.machine, unit(cloud.machine, "MainPID")
    machine.run(f"systemctl kill --signal=KILL {UNITS}")
    guest.renew_once_kea_answers()
    assert unit(machine, "MainPID") not in (pid, "0")
    machine.run("sed -i s/kea4-ctrl-socket/edited/ /etc/kea/kea-dhcp4.conf")
    machine.run(f"systemctl reload {UNITS}")
    soon(lambda: machine.run("ls /run/kea").split().count("edited"))
    guest.renew_once_kea_answers()
    assert guest.lease_ipv6() == guest.address6


def test_a_save_that_kea_refuses_gives_way_to_the_operators_file(cloud):
    machine, working = cloud.machine, "/var/lib/kea/kea-dhcp6.conf"
    machine.run(f"sed -i s/valid-lifetime/obsolete/ {working}; systemctl restart kea-dhcp6-server")
    soon(lambda: machine.file(f"{working}.refused").exists())
    soon(lambda: unit(machine, "SubState", 6) == "running")
    assert "obsolete" not in machine.file(working).read_text()


def test_kea_runs_without_the_package_once_the_drop_in_is_removed(cloud):
    [block] = re.findall(
        r"```sh\n( *rm /etc/systemd.*?)```", (DOCS / "removing.md").read_text(), re.S
    )
    cloud.machine.run(
        f"{block}\nrm -r /opt/neutron-lsn; systemctl restart kea-dhcp4-server; sleep 2"
    )
    assert unit(cloud.machine, "SubState") == "running"
