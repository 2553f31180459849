"""Resources as neutron-server sends them. By default: 192.0.2.0/24, and port A on .10."""

import zlib

PROJECT = "project-1"
NET = "net-1"
SUBNET = "subnet-1"


def network(network_id=NET, **fields):
    return {
        "id": network_id,
        "name": network_id,
        "project_id": PROJECT,
        "admin_state_up": True,
        "mtu": 1450,
        "router:external": False,
        **fields,
    }


def subnet(subnet_id=SUBNET, network_id=NET, prefix="192.0.2", **fields):
    return {
        "id": subnet_id,
        "network_id": network_id,
        "project_id": PROJECT,
        "cidr": f"{prefix}.0/24",
        "gateway_ip": f"{prefix}.1",
        "allocation_pools": [{"start": f"{prefix}.2", "end": f"{prefix}.254"}],
        "enable_dhcp": True,
        "dns_nameservers": ["198.51.100.53"],
        "host_routes": [],
        "created_at": "2026-01-01T00:00:00Z",
        "revision_number": 0,
        **fields,
    }


def subnet_v6(subnet_id="subnet-v6", mode="slaac", **fields):
    pools = [{"start": "2001:db8:1::1", "end": "2001:db8:1:0:ffff:ffff:ffff:ffff"}]
    defaults = {
        "cidr": "2001:db8:1::/64",
        "gateway_ip": "2001:db8:1::",
        "allocation_pools": pools,
        "ipv6_address_mode": mode,
        "dns_nameservers": [],
    }
    return subnet(subnet_id, **(defaults | fields))


def mac(port_id):
    return "fa:16:" + zlib.crc32(port_id.encode()).to_bytes(4).hex(":")


def port(port_id="A", *addresses, network_id=NET, subnet_id=SUBNET, revision=1, **fields):
    """An address is text, or a pair of subnet and address."""
    pairs = [a if isinstance(a, tuple) else (subnet_id, a) for a in addresses or ["192.0.2.10"]]
    return {
        "id": port_id,
        "network_id": network_id,
        "project_id": PROJECT,
        "mac_address": mac(port_id),
        "fixed_ips": [{"subnet_id": on, "ip_address": address} for on, address in pairs],
        "device_id": f"instance-{port_id}",
        "device_owner": "compute:nova",
        "revision_number": revision,
        **fields,
    }


def floating_ip(port_id="A", fixed_ip_address="192.0.2.10"):
    return {
        "id": "fip",
        "project_id": PROJECT,
        "floating_network_id": "public",
        "floating_ip_address": "198.51.100.7",
        "port_id": port_id,
        "fixed_ip_address": fixed_ip_address,
    }


def router_port(port_id="R", address="192.0.2.1", owner="network:router_interface", **fields):
    return port(port_id, address, device_owner=owner, device_id=f"router-{port_id}", **fields)
