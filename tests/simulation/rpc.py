"""What the model of neutron-server answers to an agent's calls, with our plugin and without."""

import functools

from neutron_lsn.rpc.errors import NeutronRefused, NoSuchQueue
from neutron_lsn.rpc.neutron import dhcp_device_id
from tests.simulation.neutron import DOWN_SECONDS, RESERVED, network_of
from tools.lab.neutron.fake_neutron import PLUGIN
from tools.lab.neutron.paging_plugin import lift_blocks, pager


class Endpoint:
    def __init__(self, world):
        self._world, self._neutron = world, world.neutron

    def describe(self):
        if not self._world.setup.has_plugin:
            raise NoSuchQueue("no plugin")
        return PLUGIN | {"cloud_id": self._neutron.cloud_id}

    def report_state(self, agent_state, time):
        row = self._neutron.agents[agent_state["agent_state"]["host"]]
        was_dead, row.heard_at = self._world.now - row.heard_at > DOWN_SECONDS, self._world.now
        return "revived" if was_dead else "alive"

    def get_networks(self, filters, fields, as_stranger=False):
        networks = self._neutron.visible_networks
        return [networks[key] for key in networks if not filters or key in filters["id"]]

    def get_network_info(self, host, network_id, enable_dhcp=None):
        neutron = self._neutron
        if network_id.lower() not in neutron.visible_networks:
            return None
        subnets = neutron.subnets_on(network_id.lower())
        return neutron.networks[network_id.lower()] | {
            "subnets": [s for s in subnets if neutron.reaches(host, s)],
            "non_local_subnets": [s for s in subnets if not neutron.reaches(host, s)],
            "ports": [
                port | {"mac_address": "nonsense"} if port["id"] in neutron.malformed else port
                for port in neutron.ports_on(network_id.lower())
            ],
        }

    def get_active_networks_info(self, host, enable_dhcp_filter):
        self.claim_networks(host)
        infos = (
            self.get_network_info(host, key)
            for key, network in self._neutron.visible_networks.items()
            if network["admin_state_up"] and host in self._neutron.active_hosts(key)
        )
        # Here Neutron compares ids in Python, where case counts.
        return [i | {"ports": [p for p in i["ports"] if p["network_id"] == i["id"]]} for i in infos]

    def claim_networks(self, host):
        neutron = self._neutron
        for key in neutron.visible_networks:
            lacks_one = not neutron.hosts[key] and neutron.takes_lsn_agent(key)
            if lacks_one and neutron.may_host(host, key):
                neutron.hosts[key].append(host)
                self._world.note_handover(key)

    def get_placements(self, network_ids):
        placements = {}
        for key in network_ids:
            placements[key] = {"side": self._neutron.sides.get(key, "legacy")}
            for host in self._neutron.lsn_hosts(key) if key in self._neutron.networks else ():
                placements[key] |= {"host": host, "enabled": self._neutron.agents[host].enabled}
        return placements

    def is_disabled(self, host):
        return host in self._neutron.agents and not self._neutron.agents[host].enabled

    def get_network_ids(self):
        return list(self._neutron.visible_networks)

    def read_networks(self, host, digests):
        return self._pager(host).read_networks(digests)

    def read_more_ports(self, network_id, marker, digest):
        return self._pager("").read_more_ports(network_id, marker, digest)

    def lift_blocks(self, versions):
        waiting = {
            key: port for key, port in self._neutron.ports.items() if key in self._neutron.blocked
        }
        ready, changed = lift_blocks(waiting, versions)
        self._world.checks.judged["outdated reports"] += len(changed)
        self.dhcp_ready_on_ports(ready)
        return changed

    def create_dhcp_port(self, host, port):
        blank = self._world.new_port(port["port"]["network_id"], "network:dhcp")
        return self._save_dhcp_port(host, blank, port["port"])

    def update_dhcp_port(self, host, port_id, port):
        known = self._neutron.ports.get(port_id)
        if known is None:
            return None
        if known["device_id"] not in (RESERVED, dhcp_device_id(host, network_of(known))):
            return None
        if host not in self._neutron.hosts[network_of(known)]:
            raise NeutronRefused("update_dhcp_port", "NetworkNotFound", network_of(known))
        return self._save_dhcp_port(host, known, port["port"])

    def release_dhcp_port(self, host, network_id, device_id):
        self._world.checks.require(
            device_id == dhcp_device_id(host, network_id), f"{host} deletes a foreign DHCP port"
        )
        for port in self._neutron.ports_on(network_id):
            if port["device_id"] == device_id:
                self._neutron.delete("port", port, by_api=False)

    def dhcp_ready_on_ports(self, port_ids):
        self._neutron.blocked.difference_update(port_ids)

    def _pager(self, host):
        info_of = functools.partial(self.get_network_info, host)
        return pager(info_of, self._neutron.blocked.__contains__, self._world.setup.page_size)

    def _save_dhcp_port(self, host, port, changes):
        port = port | changes | {"binding:host_id": host}
        if network_of(port) not in self._neutron.networks:
            return None
        for fixed in changes.get("fixed_ips", ()):
            subnet = self._neutron.subnets.get(fixed["subnet_id"])
            if subnet is None:
                return None
            if not self._neutron.reaches(host, subnet):
                raise NeutronRefused("a DHCP port", "HostNotCompatibleWithFixedIps", host)
            if not (free := self._neutron.free_addresses(subnet)):
                raise NeutronRefused("a DHCP port", "IpAddressGenerationFailure", subnet["id"])
            port["fixed_ips"] = [fixed | {"ip_address": free[0]}]
        return self._neutron.put("port", port, by_api=False)
