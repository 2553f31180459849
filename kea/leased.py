"""Which of its IPv4 addresses a guest runs on, once no server has its reservation."""

from collections.abc import Mapping

from ..model.resources import Port, Subnet
from ..model.snapshot import Snapshot
from .attempt import Attempt
from .records import Identifier, Reservation
from .replica import Replica
from .reservations import Tables, client_ids


def earlier_choices(snapshot: Snapshot, subnets: Mapping[str, Subnet], attempt: Attempt) -> Tables:
    """Leases outlive a restart, so they stand in for the reservations of ports with a choice."""
    found: dict[str, dict[Identifier, Reservation]] = {}
    ipv4 = {key for key, subnet in subnets.items() if subnet.is_ipv4}
    tables = [table for replica in attempt.of_version(4) for table in replica.tables.values()]
    undecided = [
        (port, choices)
        for port in snapshot.ports.values()
        if len(port.fixed_ips) > 1 and port.id not in snapshot.index.suspects
        if len(choices := [fixed for fixed in port.fixed_ips if fixed.subnet_id in ipv4]) > 1
        if not any(key in table for key in _identifiers(port) for table in tables)
    ]

    def read(replica: Replica) -> None:
        for port, choices in undecided if replica.server.version == 4 else ():
            for fixed in choices:
                lease = replica.server.read("lease4-get", {"ip-address": fixed.ip_address})
                keys = _identifiers(port)
                for key in keys if any(lease.get(k.kind) == k.value for k in keys) else ():
                    reservation = Reservation(key, port.id, (fixed.ip_address,))
                    found.setdefault(fixed.subnet_id, {}).setdefault(key, reservation)

    attempt.on_each(read)
    return found


def _identifiers(port: Port) -> list[Identifier]:
    return [Identifier("hw-address", port.mac_address), *client_ids(port)]
