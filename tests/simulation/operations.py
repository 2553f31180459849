"""What tenants and administrators do. An operation that Neutron would refuse does nothing."""

import itertools

from tests.simulation.neutron import DHCP_AGENT, addresses_of, is_guest, network_of
from tests.support import payloads

MOST_NETWORKS = 4
#: NSX refuses a lease for such a MAC, and an identity with such an instance.
REFUSED_BY_NSX = '"01:00:5e:|"refused-'


class Operations:
    def __init__(self, world):
        self._world, self._neutron, self._chance = world, world.neutron, world.chance
        self._numbers = itertools.count(1)
        self._freed_macs = []
        setup = world.setup
        self._weights = {
            self.create_network: 4,
            self.auto_allocate: 1,
            self.change_network: 3,
            self.delete_network: 1,
            self.create_subnet: 3,
            self.change_subnet: 4,
            self.give_subnet_a_segment: 0.3,
            self.delete_subnet: 1,
            self.create_port: 24,
            self.change_port: 16,
            self.delete_port: 12,
            self.reuse_address: 8,
            self.plug_router: 5,
            self.unplug_router: 1,
            self.create_floating_ip: 1,
            self.delete_dhcp_port: 1,
            self.switch_agent: 1.5,
            self.move_to_other_agent: 2 * (len(setup.hosts) > 1),
            self.move_to_other_side: 6 * (setup.mode == "combined"),
        }

    def do_one(self):
        """Each operation returns what it did, or None."""
        while True:
            [operation] = self._chance.choices(list(self._weights), list(self._weights.values()))
            if done := operation():
                self._world.log("user", f"{operation.__name__}: {done}")
                self._world.moves.run_dhcp_agent()
                return

    def create_network(self):
        if network_id := self._add_network(by_api=True):
            return self._add_subnet(network_id, by_api=True) or network_id
        return None

    def auto_allocate(self):
        """Nothing is notified until the first port."""
        if not (network_id := self._add_network(by_api=False)):
            return None
        subnet = self._add_subnet(network_id, by_api=False, enable_dhcp=True)
        return self._add_guest(subnet, self._neutron.free_addresses(subnet)[-1:])

    def change_network(self):
        if not (network := self._pick(self._neutron.networks)):
            return None
        change = self._chance.choice(
            [
                {"mtu": self._chance.choice([1400, 1450])},
                {"admin_state_up": self._chance.random() < 0.6},
                {"router:external": self._chance.random() < 0.4},
            ]
        )
        # An RBAC entry makes a network external, and nobody is told.
        is_told = "router:external" not in change or self._chance.random() < 0.5
        self._neutron.put("network", network | change, by_api=is_told, casts=is_told)
        return network["id"], change

    def delete_network(self):
        if not (network := self._pick(self._neutron.networks)):
            return None
        for port in self._neutron.ports_on(network["id"]):
            self._neutron.delete("port", port, by_api=is_guest(port))
        for subnet in self._neutron.subnets_on(network["id"]):
            self._neutron.delete("subnet", subnet, by_api=False)
        self._neutron.delete("network", network)
        return network["id"]

    def create_subnet(self):
        network = self._pick(self._neutron.networks)
        if not network or len(self._neutron.subnets_on(network["id"])) > 2:
            return None
        return self._add_subnet(network["id"], by_api=True)

    def change_subnet(self):
        if not (subnet := self._pick(self._ipv4_subnets())):
            return None
        change = self._chance.choice(
            [
                {"enable_dhcp": self._chance.random() < 0.7},
                {"dns_nameservers": [f"198.51.100.{self._chance.randrange(1, 9)}"]},
            ]
        )
        self._neutron.put("subnet", subnet | change)
        return subnet["id"], change

    def give_subnet_a_segment(self):
        subnet = self._pick(self._ipv4_subnets())
        if not subnet or len(self._neutron.subnets_on(network_of(subnet))) > 1:
            return None
        return self._neutron.put("subnet", subnet | {"segment_id": "elsewhere"})["id"]

    def delete_subnet(self):
        if not (subnet := self._pick(self._neutron.subnets)):
            return None
        for port in self._neutron.ports_on(network_of(subnet)):
            kept = [ip for ip in port["fixed_ips"] if ip["subnet_id"].lower() != subnet["id"]]
            if kept == port["fixed_ips"]:
                continue
            if port["device_owner"] == "network:dhcp" or ":" in subnet["cidr"]:
                self._neutron.change_silently(port | {"fixed_ips": kept})
            else:
                self._neutron.delete("port", port)
        self._neutron.delete("subnet", subnet)
        return subnet["id"]

    def create_port(self):
        subnet = self._pick(self._ipv4_subnets())
        if not subnet or not (free := self._neutron.free_addresses(subnet)):
            return None
        count = min(len(free), self._chance.choice([1, 1, 1, 1, 2]))
        return self._add_guest(subnet, self._chance.sample(free, count))

    def change_port(self):
        if not (port := self._pick_guest()):
            return None
        first, *rest = port["fixed_ips"]
        changes = [{"device_id": self._instance()}, {"mac_address": self._mac(network_of(port))}]
        for address in self._neutron.free_addresses(self._subnet_of(port))[:1]:
            changes.append({"fixed_ips": [first | {"ip_address": address}, *rest]})
        change = self._chance.choice(changes)
        self._neutron.put("port", port | change)
        return port["id"], change

    def delete_port(self):
        if port := self._pick_guest():
            self._neutron.delete("port", port)
            self._freed_macs.append(port["mac_address"])
        return port

    def reuse_address(self):
        if not (port := self.delete_port()):
            return None
        return port["id"], self._add_guest(self._subnet_of(port), addresses_of(port)[:1])

    def plug_router(self):
        subnet = self._pick(self._ipv4_subnets())
        held = (a for p in self._neutron.ports.values() for a in addresses_of(p, subnet["id"]))
        if not subnet or subnet["gateway_ip"] in held:
            return None
        port = self._service_port(subnet, "network:router_interface", subnet["gateway_ip"])
        self._tell_of_router("create", port)
        return port["id"], subnet["id"]

    def unplug_router(self):
        if port := self._pick_owned_by("network:router_interface"):
            self._neutron.delete("port", port, by_api=False)
            self._tell_of_router("delete", port)
        return port and port["id"]

    def create_floating_ip(self):
        subnet = self._pick(self._ipv4_subnets())
        if not subnet or not (free := self._neutron.free_addresses(subnet)):
            return None
        port = self._service_port(subnet, "network:floatingip", free[-1])
        body = {"id": port["device_id"], "floating_network_id": self._spelled(network_of(port))}
        self._neutron.notify("floatingip.create.end", {"floatingip": body})
        return port["id"], free[-1]

    def delete_dhcp_port(self):
        if port := self._pick_owned_by("network:dhcp"):
            self._neutron.delete("port", port)
        return port and port["id"]

    def switch_agent(self):
        host = self._chance.choice(self._world.setup.hosts)
        return host, self.enable(host, self._chance.random() < 0.6)

    def enable(self, host, enabled):
        self._neutron.agents[host].enabled = enabled
        for network_id in self._neutron.networks:
            self._world.note_handover(network_id)
        self._world.send(host, "agent_updated", "agent_updated", {"admin_state_up": enabled})
        return "enabled" if enabled else "disabled"

    def move_to_other_agent(self):
        network = self._pick(self._neutron.networks)
        for host in self._neutron.lsn_hosts(network["id"]) if network else ():
            [other] = set(self._world.setup.hosts) - {host}
            self._neutron.unbind(network["id"], host)
            if self._neutron.may_host(other, network["id"]) and self._chance.random() < 0.8:
                self._neutron.bind(network["id"], other)
            return network["id"], self._neutron.hosts[network["id"]]
        return None

    def move_to_other_side(self):
        network = self._pick(self._neutron.networks)
        if not network or network["id"] in self._world.moves.running:
            return None
        to_lsn = self._neutron.sides[network["id"]] != "lsn"
        if to_lsn and network["router:external"]:
            return None
        self._world.moves.start(network["id"], to_lsn=to_lsn)
        return network["id"], "to an LSN" if to_lsn else f"to {DHCP_AGENT}"

    def _add_network(self, by_api):
        if len(self._neutron.networks) >= MOST_NETWORKS:
            return None
        network_id = self._world.new_id()
        is_legacy = self._world.setup.mode == "combined" and self._chance.random() < 0.5
        self._neutron.sides[network_id] = "legacy" if is_legacy else "lsn"
        self._world.add_switch(network_id)
        body = payloads.network(network_id) | self._network_fields()
        self._neutron.put("network", body, by_api=by_api, casts=False)
        return network_id

    def _network_fields(self):
        return {}

    def _add_subnet(self, network_id, by_api, enable_dhcp=None):
        subnet_id, others = self._world.new_id(), self._neutron.subnets_on(network_id)
        if any(other.get("segment_id") for other in others):
            return None
        if others and all(":" not in s["cidr"] for s in others) and self._chance.random() < 0.3:
            # SLAAC gives each port an address, and no event tells of that.
            for port in filter(is_guest, self._neutron.ports_on(network_id)):
                fixed = {"subnet_id": subnet_id, "ip_address": f"2001:db8:1::{next(self._numbers)}"}
                self._neutron.change_silently(port | {"fixed_ips": [*port["fixed_ips"], fixed]})
            body = payloads.subnet_v6(subnet_id, network_id=network_id)
        else:
            number = next(self._numbers)
            prefix = f"10.{number // 256}.{number % 256}"
            dhcp = enable_dhcp or self._chance.random() < 0.8
            body = payloads.subnet(subnet_id, network_id, prefix, enable_dhcp=dhcp)
            body["standard_attr_id"] = number
        return self._neutron.put("subnet", body, by_api=by_api)

    def _add_guest(self, subnet, addresses):
        port = self._world.new_port(self._spelled(network_of(subnet)), "compute:nova") | {
            "mac_address": self._mac(network_of(subnet)),
            "device_id": self._instance(),
            "project_id": self._chance.choice(["project-1", "project-2"]),
            "fixed_ips": [
                {"subnet_id": self._spelled(subnet["id"]), "ip_address": address}
                for address in addresses
            ],
        }
        return self._neutron.put("port", port)

    def _service_port(self, subnet, owner, address):
        port = self._world.new_port(network_of(subnet), owner)
        fixed_ips = [{"subnet_id": subnet["id"], "ip_address": address}]
        port |= {"device_id": self._world.new_id(), "fixed_ips": fixed_ips}
        return self._neutron.put("port", port, by_api=False)

    def _tell_of_router(self, action, port):
        subnet_id = self._spelled(port["fixed_ips"][0]["subnet_id"])
        body = {"id": port["device_id"], "network_id": network_of(port), "subnet_id": subnet_id}
        self._neutron.notify(f"router.interface.{action}", {"router_interface": body})

    def _instance(self):
        number = next(self._numbers)
        odd = ["", f"a\r\nX-Tenant-ID: {number}", f"refused-{number}"]
        return self._chance.choice(odd) if self._chance.random() < 0.1 else f"instance-{number}"

    def _mac(self, network_id):
        in_use = {port["mac_address"] for port in self._neutron.ports_on(network_id)}
        reuses = self._freed_macs and self._chance.random() < 0.3
        if reuses and (mac := self._freed_macs.pop()) not in in_use:
            return mac
        mac = self._world.new_mac()
        return f"01:00:5e{mac[8:]}" if self._chance.random() < 0.04 else mac

    def _spelled(self, resource_id):
        return resource_id.upper() if self._chance.random() < 0.1 else resource_id

    def _subnet_of(self, port):
        return self._neutron.subnets[port["fixed_ips"][0]["subnet_id"].lower()]

    def _ipv4_subnets(self):
        return {key: s for key, s in self._neutron.subnets.items() if ":" not in s["cidr"]}

    def _pick_guest(self):
        return self._pick_owned_by("compute:nova")

    def _pick_owned_by(self, owner):
        return self._pick(
            {k: p for k, p in self._neutron.ports.items() if p["device_owner"] == owner}
        )

    def _pick(self, resources):
        return self._chance.choice(list(resources.values())) if resources else None
