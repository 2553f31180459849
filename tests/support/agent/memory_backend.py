"""A back end in memory that differs from NSX in every capability, and has two servers."""

from neutron_lsn.backend.contract import Backend, Checked, Drift, Lsn, Mode, Result
from neutron_lsn.backend.errors import BackendUnreachable, IncompleteSnapshot
from neutron_lsn.model.capabilities import Capabilities
from neutron_lsn.model.lsn import Unserved
from neutron_lsn.model.serving import needs_lease

EVERYTHING = Capabilities(
    several_subnets=True,
    dhcpv6=True,
    port_options=True,
    host_names=True,
    external_networks=True,
    routed_networks=True,
    metadata=False,
    needs_dhcp_port=False,
    writer_group="pair",
)


class MemoryBackend(Backend):
    name = "memory"
    capabilities = EVERYTHING

    def __init__(self):
        #: Of each server that is up: by network, the options of each MAC and address.
        self.servers = {"one": {}, "two": {}}

    @classmethod
    def from_config(cls, conf, database):
        return cls()

    def check(self):
        down = {"one", "two"} - self.servers.keys()
        return Checked(
            f"{len(self.up())} servers", degraded=f"{min(down)} is down" if down else None
        )

    def start(self):
        self.is_running = True

    def stop(self):
        self.is_running = False

    def lsn(self, network_id):
        return MemoryLsn(self, network_id)

    def network_ids(self):
        return {network_id for server in self.up() for network_id in server}

    def up(self):
        if not self.servers:
            raise BackendUnreachable("both servers are down")
        return list(self.servers.values())

    def addresses(self, network_id, mac_address):
        held = (entry for server in self.up() for entry in server.get(network_id, ()))
        return {address for mac, address in held if mac == mac_address}

    def lose(self, network_id):
        for server in self.up():
            server[network_id] = {}

    def restart(self, name):
        self.servers[name] = {}
        self.agent.audit_all()


class MemoryLsn(Lsn):
    def __init__(self, backend, network_id):
        self._backend, self._id = backend, network_id

    def apply(self, desired):
        snapshot, servers = desired.snapshot, self._backend.up()
        held = {mac for server in servers for mac, _ in server.get(self._id, ())}
        if snapshot.may_lack_ports and held - snapshot.index.macs:
            raise IncompleteSnapshot
        corrected, wanted = [drift.detail for drift in self.diff(desired)], _wanted(desired)
        for server in self._differing(desired):
            self._backend.agent.require_write_access()
            server[self._id] = wanted
        if desired.mode is not Mode.ACTIVE:
            return Result(corrected=corrected)
        macs = {mac for mac, _ in wanted}
        unserved = [Unserved("whole network", "it has no metadata")]
        return Result(
            lambda p: p.mac_address in macs or not needs_lease(snapshot, p), unserved, corrected
        )

    def diff(self, desired):
        return [Drift("memory", "a server differs") for _ in self._differing(desired)]

    def remove(self):
        servers = self._differing(None)
        for server in servers:
            self._backend.agent.require_write_access()
            del server[self._id]
        return bool(servers)

    def _differing(self, desired):
        holding = [server for server in self._backend.up() if self._id in server]
        if desired is None:
            return holding
        if desired.mode is Mode.IDENTITIES_ONLY:
            return []
        servers = holding if desired.mode is Mode.DISABLED else self._backend.up()
        return [server for server in servers if server.get(self._id) != _wanted(desired)]


def _wanted(desired):
    snapshot = desired.snapshot
    return {
        (port.mac_address, address): port.dhcp_options
        for subnet in snapshot.subnets.values()
        if subnet.needs_dhcp and desired.mode is Mode.ACTIVE
        for address, port in snapshot.index.holders[subnet.id].items()
        if port.is_guest and port not in desired.left_out and port.id not in snapshot.index.suspects
    }
