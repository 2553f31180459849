"""Changes through Neutron's API, on so few addresses and MACs that all are reused all the time."""

import asyncio
import dataclasses
import itertools
import math

from tests.soak.story import Port, now, version_of
from tests.soak.wires import MACS, addresses_in, prefixes_of
from tools.lab.neutron.counted_cloud import provider_vlan

_PAUSE_SECONDS = 0.6
_MOST_PORTS = 4


@dataclasses.dataclass(eq=False)
class Network:
    link: int
    id: str
    #: Ids by prefix.
    subnets: dict = dataclasses.field(default_factory=dict)


class Churn:
    """The seed alone decides the changes: none depends on what is ready, or on the time."""

    def __init__(self, cloud, story, judge, guests, random):
        self._cloud, self._story, self._judge = cloud, story, judge
        self._guests, self._random = guests, random
        self._numbers = itertools.count(1)
        self._networks = {}
        self.is_wanted = True

    async def populate(self):
        for link in self._cloud.wires:
            await self._add_network(link)

    async def run(self):
        changes = {
            self._create: 20,
            self._delete: 12,
            self._replace: 10,
            self._change_address: 18,
            self._gain_address: 8,
            self._change_mac: 6,
            self._move_mac: 8,
            self._reattach: 10,
            self._toggle_subnet: 4,
            self._replace_network: 2,
        }
        while self.is_wanted:
            network = self._random.choice(list(self._networks.values()))
            [change] = self._random.choices(list(changes), list(changes.values()))
            ports = [port for port in self._ports(network) if not port.is_resident]
            if len(ports) < 2:
                change = self._create
            # Mostly the one that has gone longest without a change, and so has a running guest.
            await change(network, self._random.choice(ports[:1] * 4 + ports or [None]))
            await asyncio.sleep(self._random.uniform(0, 2 * _PAUSE_SECONDS))

    async def watch_readiness(self):
        """A port is ready once it has no provisioning block, for which Nova would wait."""
        while True:
            waiting = [p for p in self._story.ports if p.id and p.ready_at == math.inf]
            blocked = await asyncio.to_thread(self._cloud.blocked_ports) if waiting else ()
            for port in waiting:
                if port.id not in blocked and not port.has_ended:
                    port.ready_at = now()
                    self._story.note_port(port, "is ready")
                    tried = self._judge.tried
                    tried["ports made ready"] += 1
                    tried["ports made ready on a used MAC"] += self._story.is_used(port, [port.mac])
                    is_used = self._story.is_used(port, port.addresses)
                    tried["ports made ready on a used address"] += is_used
            await asyncio.sleep(0.1)

    def prefixes(self):
        return {prefix for network in self._networks.values() for prefix in network.subnets}

    async def delete_everything(self):
        for network in list(self._networks.values()):
            await self._delete_network(network)

    async def _create(self, network, _=None, *, is_resident=False, **given):
        if len(self._ports(network)) >= _MOST_PORTS:
            return
        number = next(self._numbers)
        addresses = tuple(self._free_address(network, v, is_resident) for v in (4, 6))
        if None in addresses:
            return
        fields = {"mac": self._free_mac(network), "addresses": addresses} | given
        port = Port(f"port-{number}", network.link, instance=f"instance-{number}", **fields)
        port.is_resident = is_resident
        body = self._body(network, port) | {"network_id": network.id, "name": port.name}
        if self._random.random() < 0.3:  # As Ironic's. They may need classes of their own.
            body["extra_dhcp_opts"] = [
                {"opt_name": "tag:!ipxe,67", "opt_value": f"loader-{number % 3}.efi"},
                {"opt_name": "tag:ipxe,67", "opt_value": "http://192.0.2.1/boot.ipxe"},
            ]
        self._story.begin(port, "is created")
        port.id = await self._post("port", device_owner="compute:nova", security_groups=[], **body)
        self._guests.follow(None, port)

    async def _delete(self, network, port):
        self._story.end(port)
        self._story.note_port(port, "is deleted")
        await asyncio.to_thread(self._cloud.rest.delete, "port", {"id": port.id})
        self._guests.follow(port, None)

    async def _replace(self, network, port):
        """Its addresses go straight to another instance, with or without its MAC."""
        mac = self._random.choice([port.mac, self._free_mac(network)])
        await self._delete(network, port)
        await self._create(network, mac=mac, addresses=port.addresses)

    async def _move_mac(self, network, port):
        addresses = tuple(self._free_address(network, version) for version in (4, 6))
        if None not in addresses:
            await self._delete(network, port)
            await self._create(network, mac=port.mac, addresses=addresses)

    async def _change_address(self, network, port):
        """Half the time, another instance then takes the old address."""
        version = self._random.choice([4, 4, 6])
        if new := self._free_address(network, version):
            kept = [address for address in port.addresses if version_of(address) != version]
            gained = {address: at for address, at in port.gained.items() if address in kept}
            await self._update(network, port, "has moved", addresses=(new, *kept), gained=gained)
            old = next(address for address in port.addresses if address not in kept)
            other = self._free_address(network, 10 - version)
            if other and self._random.random() < 0.5:
                await self._create(network, addresses=(old, other))

    async def _gain_address(self, network, port):
        new = self._free_address(network, self._random.choice([4, 6]))
        if new and len(port.addresses) < 3:
            more = {"addresses": (*port.addresses, new), "gained": port.gained | {new: now()}}
            await self._update(network, port, "has gained an address", **more)

    async def _change_mac(self, network, port):
        await self._update(network, port, "has changed MAC", mac=self._free_mac(network))

    async def _reattach(self, network, port):
        instance = f"instance-{next(self._numbers)}"
        await self._update(network, port, "is reattached", instance=instance)

    async def _toggle_subnet(self, network, _):
        prefix = prefixes_of(network.link, self._random.choice([4, 6]))[1]
        if prefix not in network.subnets:
            await self._add_subnet(network, prefix)
            return
        for port in self._ports(network):
            if {*port.addresses} & {*addresses_in(prefix)}:
                await self._delete(network, port)
        self._story.note(f"subnet {prefix} is deleted", network.link)
        subnet = {"id": network.subnets.pop(prefix)}
        await asyncio.to_thread(self._cloud.rest.delete, "subnet", subnet)

    async def _replace_network(self, network, _):
        """But for the first, whose resident must be served from the start to the end."""
        if network.link != min(self._networks):
            await self._delete_network(network)
            await self._add_network(network.link)

    async def _add_network(self, link):
        network = Network(link, await self._post("network", **provider_vlan(link)))
        self._networks[link] = network
        self._story.note(f"network {network.id} is created on link {link}", link)
        for version in (4, 6):
            await self._add_subnet(network, prefixes_of(link, version)[0])
        await self._create(network, is_resident=True)

    async def _delete_network(self, network):
        for port in self._ports(network):
            await self._delete(network, port)
        self._story.note(f"network {network.id} is deleted", network.link)
        await asyncio.to_thread(self._cloud.rest.delete, "network", {"id": network.id})
        del self._networks[network.link]

    async def _add_subnet(self, network, prefix):
        fields = {"network_id": network.id, "cidr": prefix, "ip_version": version_of(prefix)}
        if version_of(prefix) == 6:
            fields |= {"ipv6_address_mode": "dhcpv6-stateful", "ipv6_ra_mode": "dhcpv6-stateful"}
        self._story.note(f"subnet {prefix} is created", network.link)
        network.subnets[prefix] = await self._post("subnet", **fields)

    async def _update(self, network, old, text, **changes):
        self._story.end(old)
        new = dataclasses.replace(old, **changes, id="", asked_at=now(), ready_at=math.inf)
        new.has_ended = False
        if new.mac != old.mac or not {*old.addresses} <= {*new.addresses}:
            new.known_by = {}
        self._story.begin(new, text)
        status, reply = await asyncio.to_thread(
            self._cloud.rest.try_update, "port", old.id, **self._body(network, new)
        )
        assert status == 200, reply
        new.id = old.id
        self._guests.follow(old, new)

    async def _post(self, kind, **fields):
        return (await asyncio.to_thread(self._cloud.rest.create, kind, **fields))["id"]

    def _body(self, network, port):
        fixed_ips = [
            {"subnet_id": subnet_id, "ip_address": address}
            for address in port.addresses
            for prefix, subnet_id in network.subnets.items()
            if address in addresses_in(prefix)
        ]
        return {"mac_address": port.mac, "fixed_ips": fixed_ips, "device_id": port.instance}

    def _ports(self, network):
        return [port for port in self._story.ports if port.link == network.link]

    def _free_mac(self, network):
        taken = {port.mac for port in self._ports(network)}
        return self._random.choice([mac for mac in MACS if mac not in taken])

    def _free_address(self, network, version, is_resident=False):
        taken = {address for port in self._ports(network) for address in port.addresses}
        free = [
            address
            for prefix in prefixes_of(network.link, version)[: 1 if is_resident else 2]
            if prefix in network.subnets
            for address in addresses_in(prefix)
            if address not in taken
        ]
        return self._random.choice(free or [None])
