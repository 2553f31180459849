"""OVN's two databases and ovn-northd, on sockets in one folder. No ovn-controller runs."""

import contextlib
import subprocess
import tempfile
import time
from pathlib import Path

from tools.lab import debian
from tools.lab.processes import Process
from tools.lab.servers import program


class Ovn(contextlib.ExitStack):
    def __init__(self, suite=None):
        """The machine's own OVN, or that of a Debian suite."""
        super().__init__()
        self._root = suite and debian.unpacked(f"ovn-{suite}", [suite], ["ovn-central"], "OVN")
        self.processes = []

    def start(self):
        # Not pytest's folder, whose path is too long for a socket.
        self._directory = Path(self.enter_context(tempfile.TemporaryDirectory()))
        self._north, self._south = map(self._database, ("nb", "sb"))
        databases = f"--ovnnb-db={self._north}", f"--ovnsb-db={self._south}"
        self._start("northd", *self._command("ovn-northd"), *databases)
        self.nbctl("--wait=sb", "sync")
        return self

    @property
    def southbound_socket(self):
        return self._south.removeprefix("unix:")

    def nbctl(self, *arguments):
        command = [*self._command("ovn-nbctl"), "--timeout=30", f"--db={self._north}", *arguments]
        return subprocess.check_output(command, text=True)

    def add_chassis(self, host):
        """With the rows that its ovn-controller would write."""
        self._sbctl("chassis-add", host, "geneve", "127.0.0.1")
        mappings = 'other_config:ovn-bridge-mappings="rack1:br-rack1"'
        self._sbctl("set", "Chassis", host, f"hostname={host}", mappings)
        chassis = self._sbctl("get", "Chassis", host, "_uuid").strip()
        alive = f"nb_cfg_timestamp={int(time.time() * 1000)}"
        self._sbctl("create", "Chassis_Private", f"name={host}", f"chassis={chassis}", alive)

    def plug(self, port_id, host):
        """As that host's ovn-controller claims a port."""
        self.nbctl("--wait=sb", "sync")
        self._sbctl("lsp-bind", port_id, host, "--", "set", "Port_Binding", port_id, "up=true")

    def _sbctl(self, *arguments):
        command = [*self._command("ovn-sbctl"), "--timeout=30", f"--db={self._south}", *arguments]
        return subprocess.check_output(command, text=True)

    def neutron_config(self, mechanism_drivers="ovn", leaves_baremetal=False):
        return f"""\
[ovn]
ovn_nb_connection = {self._north}
ovn_sb_connection = {self._south}
ovn_metadata_enabled = true
disable_ovn_dhcp_for_baremetal_ports = {leaves_baremetal}
[ml2]
mechanism_drivers = {mechanism_drivers}
type_drivers = geneve,vlan
project_network_types = geneve
tenant_network_types = geneve
[ml2_type_geneve]
max_header_size = 38
vni_ranges = 1:100
[ml2_type_vlan]
network_vlan_ranges = rack1
"""

    def _database(self, name):
        file, socket = self._directory / f"{name}.db", self._directory / f"{name}.sock"
        schema = f"{self._root or ''}/usr/share/ovn/ovn-{name}.ovsschema"
        subprocess.run([*self._command("ovsdb-tool"), "create", file, schema], check=True)
        server = self._command("ovsdb-server")
        self._start(name, *server, f"--remote=punix:{socket}", file).wait_until(socket.exists)
        return f"unix:{socket}"

    def _start(self, name, *command):
        command = [*command, "-vsyslog:off", f"--unixctl={self._directory}/{name}.ctl"]
        self.processes.append(Process(command, self._directory / f"{name}.log"))
        return self.enter_context(self.processes[-1])

    def _command(self, name):
        return debian.command(self._root, name) if self._root else [program(name, "ovn-central")]
