"""What must hold once faults have stopped. It shares no code with the agent's own plan."""

import re

from neutron_lsn.ipam_drivers.contract import DriverContext
from neutron_lsn.ipam_drivers.sql.driver import NeutronIPAM
from neutron_lsn.nsx.records import LsnRecords
from neutron_lsn.rpc.neutron import dhcp_device_id
from tests.simulation.invariants import FOREIGN_HOST, Violation
from tests.simulation.neutron import addresses_of, identities_of, is_guest, network_of
from tests.simulation.operations import REFUSED_BY_NSX


def require(condition, complaint):
    if not condition:
        raise Violation(f"in the end, {complaint}")


def is_refused(text):
    return re.match(REFUSED_BY_NSX, f'"{text}')


def is_rejected(port):
    return any(address.endswith(FOREIGN_HOST) for address in addresses_of(port))


class Agreement:
    def __init__(self, world):
        self._world, self._neutron = world, world.neutron

    def check(self):
        """Of the unreadable network, if there is one, nothing is asked."""
        world, neutron = self._world, self._neutron
        excused = {world.unreadable_network}
        for network_id in neutron.networks.keys() - excused:
            self._check_network(network_id)
            self._check_ipam(network_id)
        driver = NeutronIPAM(DriverContext(None, world.database))
        held = {
            **self._held_in_backend(),
            "IPAM records": {subnet.details.network_id for subnet in driver.list_subnets()},
        }
        for name, network_ids in held.items():
            left = network_ids - neutron.networks.keys() - excused
            require(not left, f"{name} of {left} are left over")

    def check_recovery(self):
        """For a back end that notices by itself what its servers lose. NSX does not."""

    def _held_in_backend(self):
        world = self._world
        switches = (s for s in world.nsx.state.switches.values() if s.tag("neutron_lsn"))
        return {
            "LSNs": {lsn.tag("n_network_id") for lsn in world.our_lsns()},
            "switches": {switch.tag("quantum_net_id") for switch in switches},
            "rows": LsnRecords(world.database).network_ids(),
        }

    def _is_uncertain(self, port):
        """It is malformed, or its event may be lost while a stock server's listing omits it."""
        is_omitted = not self._world.setup.has_plugin and port["network_id"] != network_of(port)
        return port["id"] in self._neutron.malformed or (is_omitted and self._world.loses_events)

    def _check_network(self, network_id):
        neutron, lsns = self._neutron, self._world.our_lsns(network_id)
        network, side = neutron.networks[network_id], neutron.sides[network_id]
        if side in ("legacy", "returned"):
            require(not lsns, f"{network_id} has an LSN beside its DHCP agent")
            return
        true = {entry for port in neutron.ports_on(network_id) for entry in identities_of(port)}
        stale = set(self._world.checks.identities_served(network_id)) - true
        require(not stale, f"{network_id} has the stale identities {stale}")
        working = [
            (lsn, port)
            for lsn in lsns
            for port in lsn.ports.values()
            if port.switch_id and (lsn.dhcp_enabled or lsn.proxy.enabled)
        ]
        if not network["admin_state_up"]:
            require(not working, f"{network_id} is down, and is served")
        elif network["router:external"] and not lsns:
            return
        elif side == "lsn" and self._has_writer(network_id):
            has_guests = any(map(is_guest, neutron.ports_on(network_id)))
            require(has_guests or not network["router:external"], f"{network_id} keeps its LSN")
            require(len(lsns) == 1, f"{network_id} has {len(lsns)} LSNs")
            require(len(lsns[0].ports) == len(working) < 2, f"{network_id} has an idle LSN port")
            self._check_choice(network_id, working[0][1].tag("n_subnet_id") if working else None)
            for lsn, port in working:
                self._check_lsn(network_id, lsn, port)
        elif side == "lsn" and not neutron.hosts[network_id]:
            able = [host for host in neutron.agents if neutron.may_host(host, network_id)]
            require(not able, f"{network_id} has no agent, though {able} could host it")

    def _has_writer(self, network_id):
        has_dhcp = any(subnet["enable_dhcp"] for subnet in self._neutron.subnets_on(network_id))
        needs_no_host = not (self._world.setup.has_plugin or has_dhcp)
        return needs_no_host or self._neutron.active_hosts(network_id)

    def _check_choice(self, network_id, served_id):
        local = [
            subnet
            for subnet in self._neutron.subnets_on(network_id)
            if ":" not in subnet["cidr"] and not subnet.get("segment_id")
        ]
        lacks_room = any(not self._neutron.free_addresses(subnet) for subnet in local)
        with_dhcp = [subnet["id"] for subnet in local if subnet["enable_dhcp"]]
        if served_id is None:
            is_wanted = with_dhcp or any(map(self._wants_metadata, local))
            require(lacks_room or not is_wanted, f"{network_id} is not served")
        elif not self._guests_on(network_id, served_id):
            require(
                not with_dhcp or served_id in with_dhcp, f"{network_id} serves the wrong subnet"
            )

    def _check_lsn(self, network_id, lsn, lsn_port):
        neutron = self._neutron
        subnet = neutron.subnets.get(lsn_port.tag("n_subnet_id"))
        require(subnet, f"{network_id} serves a subnet that is gone")
        guests = self._guests_on(network_id, subnet["id"])
        # Such a port keeps what it had, which may be anything or nothing.
        sound = [p for p in guests if not (self._is_uncertain(p) or is_rejected(p))]
        require(
            lsn.proxy.enabled == self._wants_metadata(subnet), f"{network_id}: the proxy is wrong"
        )
        if lsn.proxy.enabled:
            wanted = {
                entry for p in sound for entry in identities_of(p) if not is_refused(entry[1])
            }
            missing = wanted - set(self._world.checks.identities_served(network_id))
            require(not missing, f"{network_id} lacks the identities {missing}")
        self._check_dhcp_ports(network_id, subnet, lsn, lsn_port)
        leases = {(h["mac_address"], h["ip_address"]) for h in lsn_port.dhcp_hosts.values()}
        if lsn.dhcp_enabled:
            name_servers = lsn_port.dhcp_options["domain_name_servers"]
            require([name_servers] == subnet["dns_nameservers"], f"{network_id}: options are old")
            for port in sound:
                own = {(port["mac_address"], address) for address in addresses_of(port)}
                if not is_refused(port["mac_address"]):
                    require(own & leases, f"{port['id']} has no lease")
                    require(port["id"] not in neutron.blocked, f"{port['id']} is not ready")
        if not neutron.malformed:
            true = {(port["mac_address"], a) for port in guests for a in addresses_of(port)}
            require(leases <= true, f"{network_id} has the stale leases {leases - true}")

    def _check_dhcp_ports(self, network_id, subnet, lsn, lsn_port):
        neutron = self._neutron
        devices = {dhcp_device_id(host, network_id) for host in neutron.active_hosts(network_id)}
        ports = neutron.ports_on(network_id, "network:dhcp")
        own = [port for port in ports if port["device_id"] in devices]
        if not subnet["enable_dhcp"]:
            require(not lsn.dhcp_enabled and not own, f"{network_id} has DHCP, though it is off")
        elif neutron.free_addresses(subnet) and not subnet.get("segment_id"):
            require(lsn.dhcp_enabled and len(own) < 2, f"{network_id} has the DHCP ports {own}")
            macs = [port["mac_address"] for port in ports if addresses_of(port, subnet["id"])]
            require(
                lsn_port.body["mac_address"] in macs, f"{network_id}: the LSN's MAC is no port's"
            )

    def _check_ipam(self, network_id):
        driver = NeutronIPAM(DriverContext(None, self._world.database))
        malformed, ports = self._neutron.malformed, self._neutron.ports_on(network_id)
        unknown = {a for port in ports if self._is_uncertain(port) for a in addresses_of(port)}
        held = {
            subnet.details.subnet_id: {
                (record.ip_address, record.owner.port_id, record.owner.device_id)
                for record in subnet.list_addresses()
                if record.owner.port_id not in malformed and record.ip_address not in unknown
            }
            for subnet in driver.list_subnets(network_id)
        }
        wanted = {
            subnet["id"]: {
                (address, port["id"], port["device_id"])
                for port in ports
                for address in addresses_of(port, subnet["id"])
                if address not in unknown and not address.endswith(FOREIGN_HOST)
            }
            for subnet in self._neutron.subnets_on(network_id)
        }
        require(held == wanted, f"IPAM has {held} for {network_id}, and Neutron {wanted}")

    def _wants_metadata(self, subnet):
        routers = self._neutron.ports_on(network_of(subnet), "network:router_interface")
        is_routed = any(addresses_of(port, subnet["id"]) for port in routers)
        return self._world.setup.isolated_metadata or is_routed

    def _guests_on(self, network_id, subnet_id):
        ports = self._neutron.ports_on(network_id)
        return [port for port in ports if is_guest(port) and addresses_of(port, subnet_id)]
