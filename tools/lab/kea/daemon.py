"""A real kea-dhcp4 or kea-dhcp6, on the configuration that etc/ ships."""

import contextlib
import json
import os
import signal
import subprocess
import tempfile
from pathlib import Path

from neutron_lsn.backend.errors import BackendError
from neutron_lsn.kea.api.transport import HttpTransport, UnixTransport
from neutron_lsn.kea.prepare import syntax
from neutron_lsn.kea.settings import KeaSettings
from tools import CLONE
from tools.lab.kea.install import installed_kea
from tools.lab.processes import Process, SlowToStop, free_port, installed
from tools.lab.servers import program

_FOLDERS = ("DHCP_DATA", "LOG_FILE", "CONTROL_SOCKET", "PIDFILE", "LOCKFILE")
PREPARE = installed("neutron-lsn-kea-prepare")


def shipped(version):
    return (CLONE / f"etc/kea-dhcp{version}.conf").read_text()


class KeaCommands:
    """What tests ask of a daemon or of its model, past the back end."""

    def ask(self, command, arguments=None):
        request = {"command": command.format(self.version)}
        reply = self.send(request | ({"arguments": arguments} if arguments else {}), 30)
        assert reply["result"] in (0, 3), reply
        return reply.get("arguments", {})

    def subnets(self):
        """Ids by prefix."""
        return {each["subnet"]: each["id"] for each in self.ask("subnet{}-list")["subnets"]}

    def reservations(self, network_id=""):
        return [
            host
            for subnet in self.ask("subnet{}-list")["subnets"]
            if network_id in (subnet.get("shared-network-name") or "")
            for host in self.ask("reservation-get-all", self._in(subnet["id"]))["hosts"]
        ]

    def addresses(self, network_id, mac_address):
        return {
            address
            for host in self.reservations(network_id)
            if host.get("hw-address") == mac_address
            for address in host.get("ip-addresses", [host.get("ip-address")])
        }

    def lease(self, address):
        return self.ask("lease{}-get", {"ip-address": address})

    def unreserve(self, host):
        named = {"identifier-type": "hw-address", "identifier": host["hw-address"]}
        self.ask("reservation-del", self._in(host["subnet-id"]) | named)

    def reserve(self, subnet_id, **fields):
        reservation = {"subnet-id": subnet_id} | {k.replace("_", "-"): v for k, v in fields.items()}
        self.ask("reservation-add", {"reservation": reservation, "operation-target": "memory"})

    def add_subnet(self, subnet_id, cidr):
        self.ask("subnet{}-add", {f"subnet{self.version}": [{"id": subnet_id, "subnet": cidr}]})

    def _in(self, subnet_id):
        return {"subnet-id": subnet_id, "operation-target": "memory"}


class KeaDaemon(KeaCommands, contextlib.ExitStack):
    """Outside a namespace it serves no interface. `text` takes the place of the supplied file.

    If `prepared`, it runs on a working copy, as the supplied drop-in has it.
    """

    def __init__(self, version, namespace=None, address=None, *, text=None, prepared=False):
        super().__init__()
        self.version, self._namespace, self.process = version, namespace, None
        self._programs = installed_kea()
        self.folder = Path(self.enter_context(tempfile.TemporaryDirectory()))
        self.file, self.port = self.folder / "kea.conf", free_port()
        self.is_prepared = prepared
        self.working_file = self.folder / "working.conf"
        self.spare_file = self.folder / "working.conf.spare"
        self.socket = self.folder / f"kea{version}-ctrl-socket"
        self.log_file = self.folder / f"kea-dhcp{version}.log"
        self.http_url = f"http://127.0.0.1:{self.port}/"
        self._use_socket()
        text = text or shipped(version)
        self.file.write_text(text.replace("2001:db8::2", address or "2001:db8::2"))
        if '"unix"' not in text:
            self.over_http()
        if not namespace:
            self.configure(interfaces_config={"interfaces": []})
            if version == 6:  # By default it makes its id from an interface's MAC.
                self.configure(server_id={"type": "EN"})
        self.callback(self.stop)

    def over_http(self):
        """As the files of release 0.3 have it. Call it before `start`."""
        socket = {"socket-type": "http", "socket-address": "127.0.0.1", "socket-port": self.port}
        if self._namespace:
            socket["socket-port"] = 8000 + self.version
            self._forward_the_http_socket()
        return self.configure(control_sockets=[socket])

    @property
    def configuration(self):
        return syntax.read(self.file)[0][f"Dhcp{self.version}"]

    def configure(self, **changes):
        changed = self.configuration | {k.replace("_", "-"): v for k, v in changes.items()}
        self.file.write_text(json.dumps({f"Dhcp{self.version}": changed}))
        if "control_sockets" in changes:
            self._use_socket(changes["control_sockets"][-1]["socket-type"])
        return self

    def start(self, is_up=None):
        for stale in self.folder.glob(f"*.kea-dhcp{self.version}.pid"):
            stale.unlink()  # Kea would not start if another process had that id by now.
        if self.is_prepared:
            self._prepare()
        file = self.working_file if self.is_prepared else self.file
        command = [*self._programs.commands[f"kea-dhcp{self.version}"], "-c", file]
        folders = {f"KEA_{name}_DIR": str(self.folder) for name in _FOLDERS}
        self.process = Process(
            [*self._inside(), *command],
            self.folder / "kea.log",
            **folders,
            **self._programs.environment,
        )
        self.process.wait_until(is_up or self._answers)
        return self

    def stop(self):
        if self.process:
            self.process.kill()

    def restart(self):
        self.stop()
        self.start()

    def reload(self):
        """As `systemctl reload`."""
        if self.is_prepared:
            self._prepare("--reload", str(self.process.pid))
        else:
            self.process.send(signal.SIGHUP)

    def cut_off(self):
        """It keeps what it has, and answers nothing."""
        return self.process.paused()

    def _prepare(self, *options):
        command = [PREPARE, *options, self.file, self.working_file]
        result = subprocess.run(command, capture_output=True, text=True, cwd=self.folder)
        assert result.returncode == 0, result.stderr

    def _use_socket(self, kind="unix"):
        if kind == "unix":
            self.url, self.send = str(self.socket), UnixTransport(str(self.socket)).send
        else:
            self.url = self.http_url
            self.send = HttpTransport(self.url, KeaSettings({}, ())).send

    def _answers(self):
        with contextlib.suppress(BackendError):
            return self.ask("status-get")
        return None

    def _inside(self):
        if self._namespace:
            return [program("ip", "iproute2"), "netns", "exec", self._namespace]
        if os.geteuid() == 0 and self.url != self.http_url:
            # Whatever its file says, Kea listens on any link that appears while it starts or
            # reloads. On the host, that would be another test's.
            loopback_up = f'{program("ip", "iproute2")} link set lo up && exec "$@"'
            return ["unshare", "--net", "sh", "-c", loopback_up, "-"]
        return []

    def _forward_the_http_socket(self):
        socat, between = program("socat", "socat"), self.folder / "control"
        outer = f"TCP-LISTEN:{self.port},bind=127.0.0.1,fork,reuseaddr,nodelay", f"UNIX:{between}"
        inner = f"UNIX-LISTEN:{between},fork", f"TCP:127.0.0.1:800{self.version},nodelay"
        for command in ([socat, *outer], [*self._inside(), socat, *inner]):
            self.enter_context(SlowToStop(command, self.folder / "socat.log"))
