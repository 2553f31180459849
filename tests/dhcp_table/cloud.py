"""The rows' networks and ports, as neutron-server sends them to a DHCP agent."""

import copy
import itertools
import threading
import uuid
from ipaddress import ip_address, ip_network

DOMAIN, LEASE_SECONDS, PHYSICAL_NETWORK = "cloud.example.org", 600, "rack1"


class NetworkState:
    """Each run builds its own, and gives the same rows the same addresses."""

    def __init__(self, network):
        self.name, self.id = network.name, self._id(network.name)
        self.subnets = {name: self._subnet(name, each) for name, each in network.subnets.items()}
        self.ports, self.lock = {}, threading.RLock()
        self._serials = {}
        self._hosts = {name: itertools.count(10) for name in self.subnets}
        served = [name for name, subnet in self.subnets.items() if subnet["enable_dhcp"]]
        self.dhcp_port = self.add_port(served, device_owner="network:dhcp")

    def add_port(self, on, options=None, options_6=None, **fields):
        port_id = self._id(f"{self.name} {len(self._serials) + 1}")
        self._serials[port_id] = len(self._serials)
        port = {
            "id": port_id,
            "network_id": self.id,
            "project_id": "project",
            "mac_address": "fa:16:" + uuid.UUID(port_id).bytes[:4].hex(":"),
            "fixed_ips": [self.allocate(name) for name in on],
            "device_id": f"instance-{port_id}",
            "device_owner": "compute:nova",
            "extra_dhcp_opts": extra_dhcp_opts(options, options_6),
            **fields,
        }
        self.ports[port_id] = port
        return port

    def allocate(self, name):
        subnet = self.subnets[name]
        address = ip_network(subnet["cidr"])[next(self._hosts[name])]
        return {"subnet_id": subnet["id"], "ip_address": str(address)}

    def allocate_anew(self, port, name):
        """The address does not depend on which row asks first."""
        subnet = self.subnets[name]
        address = ip_network(subnet["cidr"])[-2 - self._serials[port["id"]]]
        return {"subnet_id": subnet["id"], "ip_address": str(address)}

    def gateway(self, version):
        first = next(each for each in self.subnets.values() if each["ip_version"] == version)
        return first["gateway_ip"] or str(ip_network(first["cidr"])[1])

    def info(self):
        with self.lock:
            ports = copy.deepcopy(list(self.ports.values()))
        for port in ports:
            port["fixed_ips"].sort(key=lambda fixed: fixed["ip_address"])
            if name := port.get("dns_name"):
                names = {"hostname": name, "fqdn": f"{name}.{DOMAIN}."}
                port["dns_assignment"] = [fixed | names for fixed in port["fixed_ips"]]
        return {
            "id": self.id,
            "project_id": "project",
            "admin_state_up": True,
            "mtu": 1450,
            "provider:physical_network": PHYSICAL_NETWORK,
            "subnets": list(self.subnets.values()),
            "non_local_subnets": [],
            "ports": ports,
        }

    def _subnet(self, name, fields):
        prefix = ip_network(fields["cidr"])
        return {
            "id": self._id(f"{self.name} {name}"),
            "network_id": self.id,
            "project_id": "project",
            "ip_version": prefix.version,
            "enable_dhcp": True,
            "gateway_ip": str(prefix[1]),
            "dns_nameservers": ["198.51.100.53" if prefix.version == 4 else "2001:db8::53"],
            "host_routes": [],
            "ipv6_address_mode": None,
            "ipv6_ra_mode": None,
            **fields,
        }

    @staticmethod
    def _id(name):
        return str(uuid.uuid5(uuid.NAMESPACE_OID, name))


def extra_dhcp_opts(ipv4=None, ipv6=None):
    return [
        {"opt_name": name, "opt_value": value, "ip_version": version}
        for version, named in ((4, ipv4), (6, ipv6))
        for name, value in (named or {}).items()
    ]


def addresses_of(port, version):
    addresses = (fixed["ip_address"] for fixed in port["fixed_ips"])
    return [address for address in addresses if ip_address(address).version == version]
