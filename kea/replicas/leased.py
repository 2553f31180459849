"""Which of its addresses a guest runs on, once no server has its reservation."""

from collections.abc import Iterator, Mapping

from ...model.resources import FixedIp, Port, Subnet
from ...model.snapshot import Snapshot
from ..desired.reservations import Tables, client_ids
from ..desired.subnets import version_of
from ..encoding.records import Identifier, Reservation
from .attempt import Attempt
from .replica import Replica


def earlier_choices(snapshot: Snapshot, subnets: Mapping[str, Subnet], attempt: Attempt) -> Tables:
    """Leases outlive a restart, so they stand in for the reservations of ports with a choice."""
    found: dict[str, dict[Identifier, Reservation]] = {}
    undecided = {v: list(_undecided(snapshot, subnets, attempt, v)) for v in (4, 6)}

    def read(replica: Replica) -> None:
        for port, fixed in undecided[replica.server.version]:
            lease = replica.server.read("lease{}-get", {"ip-address": fixed.ip_address})
            keys = _identifiers(port)
            if not any(lease.get(key.kind) == key.value for key in keys):
                continue
            for key in keys:
                reservation = Reservation(key, port.id, (fixed.ip_address,))
                found.setdefault(fixed.subnet_id, {}).setdefault(key, reservation)

    attempt.on_each(read)
    return found


def _undecided(
    snapshot: Snapshot, subnets: Mapping[str, Subnet], attempt: Attempt, version: int
) -> Iterator[tuple[Port, FixedIp]]:
    ids = {key for key, subnet in subnets.items() if version_of(subnet) == version}
    if not ids:
        return
    tables = [table for replica in attempt.of_version(version) for table in replica.tables.values()]
    for port in snapshot.ports.values():
        if len(port.fixed_ips) < 2 or port.id in snapshot.index.suspects:
            continue
        choices = [fixed for fixed in port.fixed_ips if fixed.subnet_id in ids]
        if len(choices) > 1 and not any(k in table for k in _identifiers(port) for table in tables):
            yield from ((port, fixed) for fixed in choices)


def _identifiers(port: Port) -> list[Identifier]:
    return [Identifier("hw-address", port.mac_address), *client_ids(port)]
