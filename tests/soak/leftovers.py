"""What the servers hold that Neutron lacks. No guest can see that, so their APIs are asked."""

from tests.soak.story import version_of


def classes_of(server):
    return {each["name"] for each in server.daemon.ask("class-list").get("client-classes", ())}


def leftovers(cloud, ports, prefixes):
    """In words."""
    pairs = {(port.mac, address) for port in ports for address in port.addresses}
    for server in cloud.servers:
        daemon = server.daemon
        for prefix in daemon.subnets().keys() - prefixes:
            yield f"{server} has the subnet {prefix}"
        for host in daemon.reservations():
            for address in host.get("ip-addresses") or [host.get("ip-address")]:
                if (host.get("hw-address"), address) not in pairs:
                    yield f"{server} reserves {address} for {host.get('hw-address')}"
        for lease in daemon.ask("lease{}-get-all").get("leases", ()):
            if (lease.get("hw-address"), lease["ip-address"]) not in pairs:
                yield f"{server} has a lease of {lease['ip-address']} for {lease.get('hw-address')}"
        for network in daemon.ask("network{}-list").get("shared-networks", ()) * (not prefixes):
            if network["name"].startswith("neutron-lsn:"):
                yield f"{server} has the shared network {network['name']}"
    identities = {
        (a, port.instance) for port in ports for a in port.addresses if version_of(a) == 4
    }
    for proxy in cloud.proxies:
        for line in proxy.admin(f"show map {proxy.map}").strip().splitlines():
            _, address, value = line.split(maxsplit=2)
            if address != "0.0.0.0" and (address, value.split(":")[0]) not in identities:
                yield f"the proxy at {proxy.address} has {address} as {value.split(':')[0]}"
