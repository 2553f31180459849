"""What the conformance tests share: a stand-in for the agent, and networks to give it."""

import uuid
from collections.abc import Collection
from dataclasses import replace
from ipaddress import ip_network
from typing import Protocol

import pytest

from ...model.lsn import MetadataProxy
from ...model.resources import DHCP_OWNER, FixedIp, Network, Port, Subnet
from ...model.serving import ServiceSettings
from ...model.snapshot import Snapshot
from ..contract import Authority, Backend, Desired, Mode, Result
from ..errors import RetryLater

#: With an empty secret, or on loopback, a back end may report metadata as unserved.
_PROXY = MetadataProxy(True, "203.0.113.10", 8775, "secret")


class Servers(Protocol):
    """What a back end's servers really do. Ask them, and not the back end."""

    def addresses(self, network_id: str, mac_address: str) -> set[str]:
        """The addresses that a guest with this MAC would be given now."""

    def instance(self, network_id: str, ip_address: str) -> str | None:
        """The instance that Nova would be told of. Only a back end with metadata needs this."""

    def lose(self, network_id: str) -> None:
        """Delete the network's leases behind the back end's back."""


class FakeAgent:
    def __init__(self, backend: Backend) -> None:
        self.backend = backend
        self.may_write = True
        self.granted: Authority | None = Authority.OWNER
        self.networks: dict[str, FakeNetwork] = {}
        #: The networks for which the back end has asked for a pass.
        self.audited: list[str] = []
        backend.attach(self)

    def require_write_access(self) -> None:
        if not self.may_write:
            raise RetryLater("the heartbeats have lapsed")

    def latest(self, network_id: str) -> Snapshot:
        return self.networks[network_id].snapshot

    def authority(self, network_id: str) -> Authority | None:
        return self.granted

    def is_confirmed(self, network_id: str) -> bool:
        return network_id in self.networks

    def has_caught_up(self) -> bool:
        return True

    def audit(self, network_id: str) -> None:
        self.audited.append(network_id)

    def audit_all(self) -> None:
        self.audited.extend(self.networks)

    def add_network(self, prefix: str) -> "FakeNetwork":
        network = FakeNetwork(self.backend, prefix)
        self.networks[network.id] = network
        return network


class FakeNetwork:
    """It starts with the subnet `prefix`.0/24, and no ports."""

    def __init__(self, backend: Backend, prefix: str) -> None:
        self.id = _new_id()
        self.lsn = backend.lsn(self.id)
        on = backend.capabilities.metadata_physical_networks[:1]
        self.snapshot = Snapshot(Network(self.id, "project", mtu=1500, physical_networks=on))
        self.subnet = self.add_subnet(f"{prefix}.0/24")
        self.asked_for_dhcp_port = False
        self._dhcp_port = Port(_new_id(), self.id, _new_mac(), device_owner=DHCP_OWNER)

    def add_subnet(self, cidr: str, ipv6_address_mode: str | None = None) -> Subnet:
        servers = () if ipv6_address_mode else ("198.51.100.53",)
        subnet = Subnet(
            _new_id(),
            self.id,
            cidr,
            gateway_ip=str(ip_network(cidr)[1]),
            dns_nameservers=servers,
            ipv6_address_mode=ipv6_address_mode,
            standard_attr_id=len(self.snapshot.subnets),
        )
        self.snapshot = replace(self.snapshot, subnets={**self.snapshot.subnets, subnet.id: subnet})
        return subnet

    def add_port(self, address: str, subnet: Subnet | None = None) -> Port:
        fixed = FixedIp((subnet or self.subnet).id, address)
        port = Port(_new_id(), self.id, _new_mac(), (fixed,), "project", _new_id(), "compute:nova")
        return self.put(port)

    def put(self, port: Port) -> Port:
        self.snapshot = replace(self.snapshot, ports={**self.snapshot.ports, port.id: port})
        return port

    def delete(self, port: Port) -> None:
        ports = {key: other for key, other in self.snapshot.ports.items() if key != port.id}
        self.snapshot = replace(self.snapshot, ports=ports)

    def desired(self, mode: Mode = Mode.ACTIVE, *left_out: Port) -> Desired:
        settings = ServiceSettings(proxy=_PROXY, isolated_metadata=True)
        return Desired(self.snapshot, mode, settings, left_out, self._give_dhcp_port)

    def apply(self, mode: Mode = Mode.ACTIVE, *left_out: Port) -> Result:
        return self.lsn.apply(self.desired(mode, *left_out))

    def _give_dhcp_port(self, subnet: Subnet, macs: Collection[str]) -> Port:
        self.asked_for_dhcp_port = True
        return self._dhcp_port


class Fixtures:
    @pytest.fixture
    def agent(self, backend: Backend) -> FakeAgent:
        return FakeAgent(backend)

    @pytest.fixture
    def network(self, agent: FakeAgent) -> FakeNetwork:
        return agent.add_network("192.0.2")


def is_served(result: Result, port: Port) -> bool:
    return result.is_served is not None and result.is_served(port)


def _new_id() -> str:
    return str(uuid.uuid4())


def _new_mac() -> str:
    return "fa:16:3e:" + uuid.uuid4().bytes[:3].hex(":")
