"""A model of neutron-server: its resources, their history, and whom it tells of a change."""

import math
from collections import defaultdict
from dataclasses import dataclass
from typing import NamedTuple

from neutron_lsn.rpc.neutron import dhcp_device_id

DHCP_AGENT = "network-1"
RESERVED = "reserved_dhcp_port"
#: Neutron's default for `agent_down_time`.
DOWN_SECONDS = 75
POOL = range(2, 13)


@dataclass
class AgentRow:
    heard_at: float = -math.inf
    enabled: bool = True


class Version(NamedTuple):
    #: Orders the versions of all ports.
    number: int
    since: float
    #: None once the port is deleted.
    body: dict | None


def network_of(body):
    """Neutron on MySQL stores an id as the caller spelled it."""
    return body["network_id"].lower()


def addresses_of(port, subnet_id=None):
    fixed_ips = port["fixed_ips"]
    return [ip["ip_address"] for ip in fixed_ips if subnet_id in (None, ip["subnet_id"].lower())]


def is_guest(port):
    return not port["device_owner"].startswith("network:")


def identities_of(port):
    """Triples of address, instance and project."""
    if not (is_guest(port) and port["device_id"] and port["device_id"].isprintable()):
        return set()
    return {(a, port["device_id"], port["project_id"]) for a in addresses_of(port) if ":" not in a}


class Neutron:
    def __init__(self, world):
        self._world, self._setup = world, world.setup
        self.networks, self.subnets, self.ports = {}, {}, {}
        self.agents = {host: AgentRow() for host in world.setup.hosts}
        #: By network id. Routed networks alone have more than one.
        self.hosts = defaultdict(list)
        self.sides = {}
        self.cloud_id = "ours"
        #: Whether the server runs on an empty database for now.
        self.is_emptied = False
        #: The ports that wait for an agent to report them ready.
        self.blocked = set()
        #: The ports whose MAC is nonsense in every reply.
        self.malformed = set()
        #: By port id and revision, which is infinite for a deletion.
        self.versions = {}
        #: By network id and identity: the port that last had it, and the revision that ended that.
        self.bearers = {}

    @property
    def visible_networks(self):
        return {} if self.is_emptied else self.networks

    def subnets_on(self, network_id):
        return [subnet for subnet in self.subnets.values() if network_of(subnet) == network_id]

    def ports_on(self, network_id, owner=""):
        on_network = (port for port in self.ports.values() if network_of(port) == network_id)
        return [port for port in on_network if port["device_owner"].startswith(owner)]

    def free_addresses(self, subnet):
        held = {a for port in self.ports_on(network_of(subnet)) for a in addresses_of(port)}
        prefix = subnet["gateway_ip"].removesuffix("1")
        return [f"{prefix}{number}" for number in POOL if f"{prefix}{number}" not in held]

    def takes_lsn_agent(self, network_id):
        return self.sides[network_id] in ("lsn", "migrating")

    def lsn_hosts(self, network_id):
        return [host for host in self.hosts[network_id] if host != DHCP_AGENT]

    def active_hosts(self, network_id):
        return [host for host in self.lsn_hosts(network_id) if self.agents[host].enabled]

    def is_available(self, host):
        row = self.agents[host]
        return row.enabled and self._world.now - row.heard_at < DOWN_SECONDS

    def reaches(self, host, subnet):
        """A segment is named after the one host that reaches it."""
        return subnet.get("segment_id") in (None, host)

    def put(self, kind, body, *, by_api=True, casts=True):
        store = getattr(self, f"{kind}s")
        before = store.get(body["id"])
        if kind == "port":
            body = body | {"revision_number": before["revision_number"] + 1 if before else 1}
            self._note_version(before, body)
            fields = ("fixed_ips", "mac_address")
            is_new_to_dhcp = not before or any(before[key] != body[key] for key in fields)
            is_reattached = before and before["device_id"] != body["device_id"]
            if is_guest(body) and (is_new_to_dhcp or (is_reattached and self._setup.has_plugin)):
                self.blocked.add(body["id"])
            casts &= is_new_to_dhcp or self._setup.has_plugin
        store[body["id"]] = body
        network_id = body["id"] if kind == "network" else network_of(body)
        if not before and (kind == "network") == self._setup.has_plugin:
            self.schedule(network_id)
        name = f"{kind}.{'update' if before else 'create'}.end"
        self._announce(network_id, name, {kind: body}, by_api, casts)
        return body

    def delete(self, kind, body, *, by_api=True):
        del getattr(self, f"{kind}s")[body["id"]]
        network_id = body["id"] if kind == "network" else network_of(body)
        if kind == "port":
            self._note_version(body, None)
        payload = {f"{kind}_id": body["id"], "network_id": network_id}
        if kind == "network":  # This one goes to every agent.
            self.hosts[network_id] = list(self.agents)
        self._announce(network_id, f"{kind}.delete.end", payload, by_api, casts=True)

    def change_silently(self, port):
        before = self.ports[port["id"]]
        self.ports[port["id"]] = port = port | {"revision_number": before["revision_number"] + 1}
        self._note_version(before, port)

    def notify(self, event_type, payload):
        if self._setup.has_notifications:
            for host in self.agents:
                self._world.send(host, "observe", event_type, payload)

    def schedule(self, network_id):
        """A stock server needs an L2 agent beside ours for this."""
        if self.hosts[network_id] or not (self._setup.has_plugin or self._setup.has_l2_agents):
            return
        if not self.takes_lsn_agent(network_id):
            self.bind(network_id, DHCP_AGENT)
        elif hosts := [h for h in self.agents if self.may_host(h, network_id)]:
            self.bind(network_id, self._world.chance.choice(hosts))

    def may_host(self, host, network_id):
        subnets = self.subnets_on(network_id)
        is_needed = any(s["enable_dhcp"] and self.reaches(host, s) for s in subnets)
        return self.is_available(host) and (self._setup.has_plugin or is_needed)

    def bind(self, network_id, host):
        self.hosts[network_id].append(host)
        self._world.note_handover(network_id)
        if host != DHCP_AGENT:
            self._world.send(host, "notify", "network.create.end", {"network": {"id": network_id}})

    def unbind(self, network_id, host, *, casts=True):
        self.hosts[network_id].remove(host)
        self._world.note_handover(network_id)
        for port in self.ports_on(network_id):
            if port["device_id"] == dhcp_device_id(host, network_id):
                self.put("port", port | {"device_id": RESERVED}, by_api=False)
        if casts and host != DHCP_AGENT:
            self._world.send(host, "notify", "network.delete.end", {"network_id": network_id})

    def fail_over(self):
        for network_id in self.networks:
            for host in self.lsn_hosts(network_id):
                row = self.agents[host]
                if row.enabled and self._world.now - row.heard_at > 2 * DOWN_SECONDS:
                    self._world.log("neutron", f"takes {network_id} off the dead {host}")
                    self.unbind(network_id, host, casts=False)
                    self.schedule(network_id)

    def _announce(self, network_id, name, payload, by_api, casts):
        hosts = self.active_hosts(network_id)
        for host in hosts if casts else ():
            self._world.send(host, "notify", name, payload)
        if self._setup.has_plugin and not hosts:
            for host in self.agents:
                self._world.send(host, "relay", name, payload)
        if by_api:
            self.notify(name, payload)

    def _note_version(self, before, after):
        port = after or before
        revision = after["revision_number"] if after else math.inf
        self.versions[port["id"], revision] = Version(len(self.versions), self._world.now, after)
        now = identities_of(after) if after else set()
        for identity in (identities_of(before) if before else set()) - now:
            self.bearers[network_of(port), identity] = port["id"], revision
        for identity in now:
            self.bearers[network_of(port), identity] = port["id"], None
