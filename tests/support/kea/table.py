"""A real Kea for each IP version behind the table's relay, and the back end that fills them."""

import contextlib
import json

from neutron_lsn.db import schema
from neutron_lsn.db.database import EngineDatabase
from neutron_lsn.kea.backend import KeaBackend
from neutron_lsn.kea.settings import KeaSettings
from neutron_lsn.nsx.simulator.namespaces import ip
from tests.dhcp_table.backend import BackendServer
from tests.dhcp_table.cloud import PHYSICAL_NETWORK
from tests.dhcp_table.paths import Relayed
from tools.lab.kea.daemon import KeaDaemon
from tools.lab.network.lab import Lab

_KEA, _RELAY = {4: "198.18.0.2", 6: "2001:db8::2"}, {4: "198.18.0.1", 6: "2001:db8::1"}


@contextlib.contextmanager
def kea_server(directory, prepare=lambda daemon: None, *, is_watched=True):
    """`prepare` may change each daemon's file before it starts. The result has `daemons`."""
    with Lab() as lab:
        core, machine, router = lab.add_bridge(), lab.add_namespace(), lab.add_namespace()
        for namespace, addresses in ((machine, _KEA), (router, _RELAY)):
            lab.plug(namespace, "eth0", core, f"{addresses[4]}/24", f"{addresses[6]}/64")
        ip("-n", machine, "route", "add", "10.0.0.0/8", "via", _RELAY[4])
        daemons = {v: lab.enter_context(KeaDaemon(v, machine, _KEA[6])) for v in (4, 6)}
        for daemon in daemons.values():
            prepare(daemon)
            # The table takes an answer to mean that Kea has dealt with every earlier message.
            daemon.configure(
                multi_threading={"enable-multi-threading": True, "thread-pool-size": 1}
            )
            daemon.start()
        path = lab.enter_context(Relayed(router, {v: [address] for v, address in _KEA.items()}))
        database = EngineDatabase(f"sqlite:///{directory}/agent.sqlite")
        lab.callback(database.close)
        schema.upgrade(database)
        urls = {version: [daemon.url] for version, daemon in daemons.items()}
        backend = KeaBackend(KeaSettings(urls, (PHYSICAL_NETWORK,), timeout=60), database)

        def path_to(info):
            for upkeep in backend.dhcp.shared.servers.values():  # A watcher would, within seconds.
                upkeep.silence.mend()
            return path

        with BackendServer(backend, path_to) as server:
            if is_watched:
                backend.start()
            server.daemons = daemons
            yield server


def as_released(daemon):
    """Without what the supplied files have gained since release 0.3."""
    kept = ("interfaces-config", "control-sockets", "lease-database", "loggers")
    hooks = [each for each in daemon.configuration["hooks-libraries"] if "_cmds" in each["library"]]
    settings = {key: daemon.configuration[key] for key in kept} | {"hooks-libraries": hooks}
    daemon.file.write_text(json.dumps({f"Dhcp{daemon.version}": settings}))


def with_a_pool(daemon):
    """The operator's own Kea."""
    as_released(daemon)
    cidr = "10.250.0.0/24" if daemon.version == 4 else "2001:db8:ffff::/64"
    subnet = {"id": 7, "subnet": cidr, "pools": [{"pool": cidr}]}
    daemon.configure(**{f"subnet{daemon.version}": [subnet]})


def is_documented(difference):
    """The differences from dnsmasq that any row may show."""
    field, old, new = difference.field, difference.old, difference.new
    if "status" in difference.dnsmasq:  # DHCPv6
        is_default_preference = (field, old, new) == (7, b"\0", None)
        return is_default_preference or (field == 39 and (new is None or new[1:] == old[1:]))
    return (field, old, new) == ("next server", "the DHCP server", "0.0.0.0")
