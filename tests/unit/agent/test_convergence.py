"""Duplicated, reordered and dropped events end, after a resync, where clean ones do."""

import copy
import itertools
import random

import pytest

from tests.support import payloads


class History:
    """A random sequence of things that tenants do, as events."""

    def __init__(self, seed):
        self._random = random.Random(seed)
        self._numbers = itertools.count(10)
        self._networks, self._subnets, self._ports = {}, {}, {}
        self.events = []

    def generate(self, length):
        actions = {
            self._add_port: 8,
            self._change_port: 8,
            self._delete_port: 4,
            self._add_network: 2,
            self._change_subnet: 3,
            self._change_network: 1,
            self._delete_network: 1,
        }
        while len(self.events) < length:
            [action] = self._random.choices(list(actions), list(actions.values()))
            (action if self._networks else self._add_network)()
        return self.events

    def _emit(self, kind, store, body):
        action = "update" if body["id"] in store else "create"
        store[body["id"]] = body
        self.events.append((f"{kind}.{action}.end", {kind: copy.deepcopy(body)}))

    def _pick(self, store):
        return self._random.choice(list(store.values()))

    def _add_network(self):
        name = f"net-{next(self._numbers)}"
        self._emit("network", self._networks, payloads.network(name))
        self._emit("subnet", self._subnets, payloads.subnet(f"sub-{name}", name))

    def _change_network(self):
        change = {"mtu": self._random.choice([1400, 1450, 1500])}
        self._emit("network", self._networks, self._pick(self._networks) | change)

    def _delete_network(self):
        network_id = self._networks.pop(self._pick(self._networks)["id"])["id"]
        del self._subnets[f"sub-{network_id}"]
        self._ports = {key: p for key, p in self._ports.items() if p["network_id"] != network_id}
        self.events.append(("network.delete.end", {"network_id": network_id}))

    def _change_subnet(self):
        change = {
            "enable_dhcp": self._random.random() < 0.7,
            "dns_nameservers": [f"198.51.100.{self._random.randrange(1, 9)}"],
        }
        self._emit("subnet", self._subnets, self._pick(self._subnets) | change)

    def _free_address(self, network_id):
        """From a small range, so that addresses pass from port to port."""
        ports = (port for port in self._ports.values() if port["network_id"] == network_id)
        held = {port["fixed_ips"][0]["ip_address"] for port in ports}
        return next(a for n in range(10, 200) if (a := f"192.0.2.{n}") not in held)

    def _add_port(self):
        subnet = self._pick(self._subnets)
        make = payloads.router_port if self._random.random() < 0.3 else payloads.port
        address = self._free_address(subnet["network_id"])
        place = {"network_id": subnet["network_id"], "subnet_id": subnet["id"]}
        self._emit("port", self._ports, make(f"port-{next(self._numbers)}", address, **place))

    def _change_port(self):
        if self._ports:
            port, number = self._pick(self._ports), next(self._numbers)
            moved = port["fixed_ips"][0] | {"ip_address": self._free_address(port["network_id"])}
            changes = [
                {"fixed_ips": [moved]},
                {"device_id": f"instance-{number}"},
                {"device_id": ""},
                {"mac_address": payloads.mac(str(number))},
            ]
            change = self._random.choice(changes) | {"revision_number": port["revision_number"] + 1}
            self._emit("port", self._ports, port | change)

    def _delete_port(self):
        if self._ports:
            port = self._ports.pop(self._pick(self._ports)["id"])
            payload = {"port_id": port["id"], "network_id": port["network_id"]}
            self.events.append(("port.delete.end", payload))


def outcome(world):
    """All that NSX and IPAM hold, less the ids and MACs that are drawn at random."""
    lsns = [
        (
            lsn.tag("n_network_id"),
            lsn.dhcp_enabled,
            lsn.proxy.enabled,
            [
                (bool(port.switch_id), port.dhcp_options, port.dhcp_hosts, port.metadata_hosts)
                for port in lsn.ports.values()
            ],
        )
        for lsn in world.nsx.state.lsns.values()
    ]
    ipam = [
        (
            subnet.details,
            [
                (record.ip_address, record.owner.device_owner == "network:dhcp" or record.owner)
                for record in subnet.list_addresses()
            ],
        )
        for subnet in world.driver.list_subnets()
    ]
    switch_ports = sum(len(switch.ports) for switch in world.nsx.state.switches.values())
    return sorted(lsns, key=lambda lsn: lsn[0]), ipam, switch_ports, len(world.neutron.dhcp_ports())


@pytest.mark.parametrize("seed", range(8))
def test_a_disordered_feed_converges_on_the_clean_result(make_world, seed):
    events = History(seed).generate(50)
    clean = make_world().start()
    for event_type, payload in events:
        clean.neutron.learn(event_type, payload)
        clean.cast(event_type, payload)
    clean.settle()

    chance = random.Random(seed)
    messy = make_world().start()
    feeds = [messy.agent.notifier.notify, messy.agent.notifier.observe]
    under_way = []

    def deliver(count):
        for _ in range(min(count, len(under_way))):
            event_type, payload = under_way.pop(chance.randrange(len(under_way)))
            chance.choice(feeds)({}, payload, event_type)
            if chance.random() < 0.5:
                messy.idle()

    for event in events:
        messy.neutron.learn(*event)
        under_way += [event] * chance.choice([0, 1, 1, 2])
        deliver(chance.choice([0, 0, 1, 2]))
    deliver(len(under_way))
    messy.resync()
    messy.settle()

    assert outcome(messy) == outcome(clean)
    assert set(messy.neutron.ports) <= set(messy.neutron.ready)
