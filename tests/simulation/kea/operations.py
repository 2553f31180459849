"""Tenants whose prefixes overlap, and who use DHCPv6 and options."""

from tests.simulation.neutron import network_of
from tests.simulation.operations import Operations
from tests.support import payloads

OPERATORS_PREFIX = "10.0.1.0/24"
#: The start of a MAC for which the simulated servers take no reservation.
REFUSED_BY_KEA = "01:00:5e:"
WITH_METADATA = "rack1"
_OPTIONS = {"67": "a", "tag:ipxe,67": "b", "4": "01:02:03", "122": "c", "54": "10.0.0.1"}


class KeaOperations(Operations):
    def __init__(self, world):
        super().__init__(world)
        self._weights[self.change_options] = 6

    def change_options(self):
        if not (port := self._pick_guest()):
            return None
        names = self._chance.sample(sorted(_OPTIONS), self._chance.randrange(3))
        options = [{"opt_name": name, "opt_value": _OPTIONS[name]} for name in names]
        self._neutron.put("port", port | {"extra_dhcp_opts": options})
        return port["id"], names

    def change_port(self):
        """Even if the next change undoes it, the guest has to boot again."""
        if (done := super().change_port()) and "device_id" not in done[1]:
            self._world.checks.guests.stop(done[0])
        return done

    def change_subnet(self):
        if (done := super().change_subnet()) and "enable_dhcp" in done[1]:
            self._world.checks.may_go.add(done[0])
        return done

    def move_to_other_side(self):
        if done := super().move_to_other_side():
            self._world.checks.may_go.add(done[0])
        return done

    def _network_fields(self):
        return {"provider:physical_network": self._chance.choice([WITH_METADATA] * 5 + ["rack2"])}

    def _add_subnet(self, network_id, by_api, enable_dhcp=None):
        others = self._neutron.subnets_on(network_id)
        if any(other.get("segment_id") for other in others):
            return None
        is_ipv6 = others and self._chance.random() < 0.4
        prefixes = [f"2001:db8:{n}::" if is_ipv6 else f"10.0.{n}." for n in range(1, 10)]
        prefix = self._chance.choice(
            [p for p in prefixes if all(not other["cidr"].startswith(p) for other in others)]
        )
        body = payloads.subnet(self._world.new_id(), network_id, prefix[:-1])
        if is_ipv6:
            fields = {"cidr": f"{prefix}/64", "gateway_ip": f"{prefix}1", "network_id": network_id}
            pools = [{"start": f"{prefix}2", "end": f"{prefix}ff"}]
            body = payloads.subnet_v6(
                body["id"], "dhcpv6-stateful", allocation_pools=pools, **fields
            )
        else:
            body["cidr"] = f"{prefix}0/{self._chance.choice([24, 24, 25])}"
            body["allocation_pools"] = [{"start": f"{prefix}2", "end": f"{prefix}99"}]
            body["enable_dhcp"] = enable_dhcp or self._chance.random() < 0.9
        return self._neutron.put("subnet", body, by_api=by_api)

    def _add_guest(self, subnet, addresses):
        port = super()._add_guest(subnet, addresses)
        for other in self._neutron.subnets_on(network_of(subnet)):
            for address in self._neutron.free_addresses(other)[:1] if ":" in other["cidr"] else ():
                fixed = {"subnet_id": other["id"], "ip_address": address}
                port = self._neutron.put("port", port | {"fixed_ips": [*port["fixed_ips"], fixed]})
        return port
