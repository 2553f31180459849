"""Making changes on one server, and noting them in its replica, so that an event costs no read."""

from typing import assert_never

from ..api.catalogue import Entry, Overlap
from ..api.server import CommandRefused
from ..api.transport import Json
from ..encoding.records import KeaSubnet
from . import changes, reservations
from .hosts import Hosts
from .replica import HeldSubnet, Replica


def make(replica: Replica, change: changes.Change) -> bool:
    """Returns False if Kea has refused the change. The replica then has the reason."""
    subnets, server = replica.subnets, replica.server
    match change:
        case changes.PutReservation(subnet_id, wanted, held):
            return reservations.put(subnets[subnet_id].hosts, wanted, held)
        case changes.DeleteReservation(subnet_id, held, successor):
            reservations.delete(subnets[subnet_id].hosts, held, successor)
        case changes.DeleteLease(subnet_id, address):
            reservations.delete_lease(subnets[subnet_id].hosts, address)
        case changes.FreeAddress(subnet_id, address, reservation):
            reservations.free(subnets[subnet_id].hosts, reservation, address)
        case changes.AddSubnet(subnet_id, subnet):
            return _add_subnet(replica, subnet_id, subnet)
        case changes.UpdateSubnet(subnet_id, subnet):
            number = subnets[subnet_id].entry.id
            server.write("subnet{}-update", subnet.as_json(server.version, number))
            subnets[subnet_id].body = _body(replica, subnet, number)
        case changes.MoveSubnet(subnet_id, subnet):
            replica.links.add(subnet.link)
            replica.catalogue.move(replica.network_id, subnets[subnet_id].entry, subnet.link)
            subnets[subnet_id].entry = subnets[subnet_id].entry._replace(link=subnet.link)
        case changes.DeleteSubnet(subnet_id):
            _delete_subnet(replica, subnet_id)
        case changes.DeleteLink(name):
            replica.catalogue.delete("network{}-del", {"name": name, "subnets-action": "keep"})
            replica.links.discard(name)
        case changes.PutClass(name, body, is_held=True):
            server.write("class-update", {"client-classes": [{"name": name, **body}]})
        case changes.PutClass(name, body):
            if not replica.catalogue.classes.add(name, body):
                return False
            replica.classes.held().add(name)
        case changes.DeleteClass(name):
            replica.catalogue.classes.delete(name)
            replica.classes.held().discard(name)
        case _:
            assert_never(change)
    return True


def _add_subnet(replica: Replica, subnet_id: str, subnet: KeaSubnet) -> bool:
    try:
        number = replica.catalogue.add(replica.network_id, subnet_id, subnet)
    except Overlap as overlap:
        if overlap.entry.network_id == replica.network_id:  # Our listing was too old to show it.
            raise CommandRefused(replica.server.url, "a subnet", "it has it already") from None
        replica.obstacles[subnet_id] = overlap.entry
        return False
    except CommandRefused as error:
        if not replica.is_fresh:
            raise
        replica.obstacles[subnet_id] = error.reason
        return False
    replica.links.add(subnet.link)
    entry = Entry(number, subnet.cidr, subnet.link, replica.network_id)
    hosts = Hosts(replica.server, number)
    replica.subnets[subnet_id] = HeldSubnet(entry, _body(replica, subnet, number), hosts)
    hosts.read_leases()
    return True


def _delete_subnet(replica: Replica, subnet_id: str) -> None:
    """Kea would keep the subnet's leases, which would block the addresses in a later subnet."""
    hosts = replica.subnets[subnet_id].hosts
    hosts.read_leases()
    for address in list(hosts.leases or ()):
        reservations.delete_lease(hosts, address)
    replica.catalogue.delete("subnet{}-del", {"id": hosts.subnet_id})
    del replica.subnets[subnet_id]


def _body(replica: Replica, subnet: KeaSubnet, number: int) -> Json:
    [[body]] = subnet.as_json(replica.server.version, number).values()
    return body  # type: ignore[no-any-return]
