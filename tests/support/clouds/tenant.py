"""A seeded tenant. Two servers that behave alike draw the same requests from it."""

import itertools
import random

import netaddr

from tools.lab.neutron.server import PROJECT

_IPV6_MODES = [None, "slaac", "dhcpv6-stateless", "dhcpv6-stateful"]
_MISSING = "00000000-0000-4000-8000-000000000000"


class Tenant:
    """Drivers may choose differently among free addresses, and that must not steer the run.

    So a subnet's pools lie in its lowest 16 addresses unless they are the default, and named
    addresses come from above those, from the gateway, or from a port that holds one.
    """

    def __init__(self, rest, seed):
        self._rest = rest
        self._random = random.Random(seed)
        self._seed = seed
        self._numbers = itertools.count(1)
        self._have = {
            k: [] for k in ("network", "subnet", "port", "router", "floatingip", "subnetpool")
        }
        self._roomy = set()
        self.transcript = []

    def run(self, steps):
        self._create("network", **{"router:external": True})
        self._external = self._have["network"].pop()
        cidr = f"203.0.113.{8 * self._seed}/29"  # In NetBox, external networks may not overlap.
        self._create("subnet", network_id=self._external["id"], ip_version=4, cidr=cidr)
        self._have["subnet"].clear()
        for _ in range(3):
            self._create("network")
        self._create("router", external_gateway_info={"network_id": self._external["id"]})
        self._create(
            "subnetpool",
            name="v4",
            prefixes=["172.16.0.0/26", "172.17.0.0/28"],
            min_prefixlen=27,
            max_prefixlen=29,
            default_prefixlen=28,
            default_quota=96,
        )
        self._create("subnetpool", name="v6", prefixes=["2001:db8:f::/62"], default_prefixlen=64)
        actions = {
            self._add_network: 2,
            self._add_ipv4_subnet: 4,
            self._add_ipv6_subnet: 4,
            self._add_pooled_subnet: 5,
            self._add_bad_subnet: 2,
            self._update_subnet: 3,
            self._add_port: 8,
            self._add_named_port: 5,
            self._add_ports: 3,
            self._update_port: 6,
            self._plug_router: 3,
            self._add_floating_ip: 3,
            self._delete: 7,
        }
        for _ in range(steps):
            [action] = self._random.choices(list(actions), list(actions.values()))
            if not self._have["network"]:
                action = self._add_network
            action()
        return self.transcript

    def _send(self, method, path, body=None):
        status, reply = self._rest.send(method, path, body)
        outcome = reply["type"] if status >= 400 else self._comparable(reply)
        self.transcript.append((method, path.partition("/")[0], status, outcome))
        return reply if status < 400 else None

    def _comparable(self, reply):
        if isinstance(reply, list):
            return [self._comparable(item) for item in reply]
        if "cidr" in reply:
            pools = sorted((pool["start"], pool["end"]) for pool in reply["allocation_pools"])
            return reply["cidr"], reply["gateway_ip"], pools
        if "fixed_ips" in reply:
            # Of a chosen address, only the IP version: which subnet has room may differ too.
            addresses = (fixed["ip_address"] for fixed in reply["fixed_ips"])
            return sorted(
                a if "f816:3eff:fe" in a else str(netaddr.IPAddress(a).version) for a in addresses
            )
        return None

    def _create(self, kind, **fields):
        resource = self._send("POST", f"{kind}s", {kind: {"project_id": PROJECT, **fields}})
        if resource:
            self._have[kind].append(resource)
        return resource

    def _pick(self, kind):
        return self._random.choice(self._have[kind]) if self._have[kind] else None

    def _mac(self):
        return f"fa:16:3e:{self._seed:02x}:" + next(self._numbers).to_bytes(2).hex(":")

    def _new_subnet(self, **fields):
        """One subnet a network has a choice of address, for each IP version: see `_comparable`."""
        network_id = self._pick("network")["id"]
        siblings = [
            s
            for s in self._have["subnet"]
            if s["network_id"] == network_id and s["ip_version"] == fields["ip_version"]
        ]
        if siblings and fields["ip_version"] == 4:
            network_id = self._create("network")["id"]
        return self._create("subnet", network_id=network_id, **fields)

    def _add_network(self):
        self._create("network")

    def _add_ipv4_subnet(self):
        prefix = f"10.{self._random.randrange(2)}.{next(self._numbers) % 250}"
        two_pools = [
            {"start": f"{prefix}.2", "end": f"{prefix}.3"},
            {"start": f"{prefix}.10", "end": f"{prefix}.11"},
        ]
        fields = self._random.choice(
            [
                {"cidr": f"{prefix}.0/24", "allocation_pools": two_pools},
                {"cidr": f"{prefix}.0/24", "allocation_pools": two_pools, "gateway_ip": None},
                {"cidr": f"{prefix}.0/29"},
                {"cidr": f"{prefix}.0/29", "gateway_ip": f"{prefix}.4"},
                {"cidr": f"{prefix}.0/29", "gateway_ip": "192.0.2.1"},
                {"cidr": f"{prefix}.0/30", "allocation_pools": []},
                {"cidr": f"{prefix}.0/31", "enable_dhcp": False, "gateway_ip": None},
                {"cidr": f"{prefix}.7/32", "enable_dhcp": False, "gateway_ip": None},
            ]
        )
        subnet = self._new_subnet(ip_version=4, **fields)
        if subnet and subnet["cidr"].endswith("/24"):
            self._roomy.add(subnet["id"])

    def _add_ipv6_subnet(self):
        mode = self._random.choice(_IPV6_MODES)
        modes = {"ipv6_address_mode": mode, "ipv6_ra_mode": mode} if mode else {}
        place = {"cidr": f"2001:db8:{next(self._numbers):x}0::/64"}
        if self._random.random() < 0.15:
            place = {"subnetpool_id": "prefix_delegation"}
        self._new_subnet(ip_version=6, **place, **modes)

    def _add_pooled_subnet(self):
        pool = self._pick("subnetpool")
        choices = [{}, {"gateway_ip": None}]
        if pool["ip_version"] == 4:
            choices += [{"prefixlen": n} for n in (26, 27, 29, 30)]
            choices += [{"cidr": cidr} for cidr in ("172.16.0.32/29", "172.18.0.0/29")]
        fields = self._random.choice(choices)
        self._new_subnet(ip_version=pool["ip_version"], subnetpool_id=pool["id"], **fields)

    def _add_bad_subnet(self):
        ranges = self._random.choice([[(2, 9), (9, 12)], [(2, 255)], [(9, 2)], [(1, 5)]])
        pools = [{"start": f"10.9.0.{a}", "end": f"10.9.0.{b}"} for a, b in ranges]
        self._new_subnet(ip_version=4, cidr="10.9.0.0/24", allocation_pools=pools)

    def _update_subnet(self):
        if subnet := self._pick("subnet"):
            changes = [{"name": "renamed"}, {"gateway_ip": None}, {"allocation_pools": []}]
            if subnet["id"] in self._roomy:
                # Each new pool is disjoint from all earlier ones, so it is equally free everywhere.
                first = netaddr.IPNetwork(subnet["cidr"])[16 + 2 * (next(self._numbers) % 80)]
                changes += [
                    {"allocation_pools": [{"start": str(first), "end": str(first + 1)}]}
                ] * 3
            self._send("PUT", f"subnets/{subnet['id']}", {"subnet": self._random.choice(changes)})

    def _port_fields(self, network_id):
        owner = self._random.choice(["", "compute:nova", "network:dhcp"])
        return {"network_id": network_id, "mac_address": self._mac(), "device_owner": owner}

    def _add_port(self):
        self._create("port", **self._port_fields(self._pick("network")["id"]))

    def _named_address(self, subnet):
        network = netaddr.IPNetwork(subnet["cidr"])
        _, ports = self._rest.send(
            "GET", f"ports?fixed_ips=subnet_id={subnet['id']}&device_owner=compute:nova"
        )
        taken = [
            f["ip_address"]
            for p in sorted(ports, key=lambda p: p["mac_address"])
            for f in p["fixed_ips"]
            if f["subnet_id"] == subnet["id"]
        ]
        choices = ["198.51.100.1", "nonsense", *taken[:1]]
        if network.size > 2:
            choices += [str(network[0])]
        if subnet["id"] in self._roomy or network.version == 6:
            choices += [str(network[-2 - self._random.randrange(3)])] * 3
        return {"subnet_id": subnet["id"], "ip_address": self._random.choice(choices)}

    def _add_named_port(self):
        if subnet := self._pick("subnet"):
            fixed_ips = [self._named_address(subnet)]
            if self._random.random() < 0.3:
                fixed_ips.insert(0, {"subnet_id": subnet["id"]})
            self._create("port", fixed_ips=fixed_ips, **self._port_fields(subnet["network_id"]))

    def _add_ports(self):
        network_id, count = self._pick("network")["id"], self._random.randrange(2, 6)
        ports = [self._port_fields(network_id) | {"project_id": PROJECT} for _ in range(count)]
        if self._random.random() < 0.3:  # This fails after every address is allocated.
            ports[-1]["security_groups"] = [_MISSING]
        self._have["port"] += self._send("POST", "ports", {"ports": ports}) or []

    def _update_port(self):
        if port := self._pick("port"):
            changes = [{"mac_address": self._mac()}, {"fixed_ips": []}, {"device_id": "instance"}]
            for subnet in self._have["subnet"]:
                if subnet["network_id"] == port["network_id"]:
                    changes.append({"fixed_ips": [self._named_address(subnet)]})
                    changes.append({"fixed_ips": [{"subnet_id": subnet["id"]}] * 2})
            change = self._random.choice(changes)
            if self._random.random() < 0.2:
                change["security_groups"] = [_MISSING]
            self._send("PUT", f"ports/{port['id']}", {"port": change})

    def _plug_router(self):
        if subnet := self._pick("subnet"):
            verb = self._random.choice(["add", "add", "remove"])
            path = f"routers/{self._pick('router')['id']}/{verb}_router_interface"
            self._send("PUT", path, {"subnet_id": subnet["id"]})

    def _add_floating_ip(self):
        self._create("floatingip", floating_network_id=self._external["id"])

    def _delete(self):
        kind = self._random.choice(["port", "port", "port", "floatingip", "subnet", "network"])
        resource = self._pick(kind)
        if resource and self._send("DELETE", f"{kind}s/{resource['id']}") is not None:
            self._have[kind].remove(resource)
            self._have["subnet"] = [
                s for s in self._have["subnet"] if s["network_id"] != resource["id"]
            ]
