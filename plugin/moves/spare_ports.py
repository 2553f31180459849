"""The DHCP ports that a move leaves over. Each stays reserved for one lease time, and then goes.

Until they renew, guests send renewals to such a port's address, and may use it as their resolver
or their route to metadata. Deleted at once, it could be given to another tenant.

The deadline is kept in the port's description, where it outlives the server and operators see it.
"""

import contextlib
import datetime
import functools
import logging
from collections.abc import Callable, Iterator

from neutron_lib import constants, exceptions
from neutron_lib.plugins import directory

from ...db.neutron.ports import DescribedPort, NeutronPorts
from ...db.side_records import SideRecords
from ...model.resources import DHCP_OWNER, RESERVED_DHCP_DEVICE
from ...model.sides import Side
from ...rpc.neutron import dhcp_device_id
from ..placement import agents
from ..placement.cloud import NetworkReader
from ..placement.picture import Agent
from ..server.database import SeparateDatabase

LOG = logging.getLogger(__name__)

_NOTE = "Spare DHCP port, which neutron-lsn deletes after %Y-%m-%dT%H:%M:%S%z"
_NEVER = datetime.datetime.max.replace(tzinfo=datetime.UTC)
#: On a subnet without name servers, dnsmasq gives guests every DHCP port as a resolver, so there a
#: spare port gets this device. Neutron still deletes a port of this owner with its network.
_HIDDEN = {"device_owner": constants.DEVICE_OWNER_DISTRIBUTED, "device_id": "spare_dhcp_port"}

_Chore = Callable[[], None]


def dhcp_ports(network_id: str = "") -> list[DescribedPort]:
    """The DHCP ports of one network or of all, including spare ones hidden from dnsmasq."""
    ports = NeutronPorts(SeparateDatabase())
    found = ports.owned_by(DHCP_OWNER, _HIDDEN["device_owner"], network_id=network_id)
    return [port for port in found if port.device_owner == DHCP_OWNER or _is_hidden(port)]


def deadline_of(port: DescribedPort) -> datetime.datetime | None:
    try:
        return datetime.datetime.strptime(port.description, _NOTE)  # noqa: DTZ007
    except ValueError:
        return None


def is_overdue(port: DescribedPort) -> bool:
    deadline = deadline_of(port)
    return deadline is not None and deadline < datetime.datetime.now(datetime.UTC)


def is_unclaimed(port: DescribedPort) -> bool:
    return port.device_id == RESERVED_DHCP_DEVICE or _is_hidden(port)


class SparePorts:
    """One network's spare ports. Only the holder of its `Move` may tidy them."""

    def __init__(self, network: NetworkReader) -> None:
        self._network, self._context = network, network.context
        self._core = directory.get_plugin()

    @functools.cached_property
    def dhcp_ports(self) -> list[DescribedPort]:
        """The network's DHCP ports, spare or not."""
        return dhcp_ports(self._network.id)

    def needs_tidying(self) -> bool:
        return any(self._chores())

    def tidy(self) -> None:
        for chore in list(self._chores()):
            with contextlib.suppress(exceptions.PortNotFound):
                chore()

    def warnings(self) -> list[str]:
        strays = [
            f"the DHCP agent on {agent.host} may answer beside the LSN, from port {port.id}, "
            "until the server's periodic worker tells it to stop"
            for port, agent in self._strays()
        ]
        return strays + [
            f"the spare DHCP port {port.id} is kept until {deadline.isoformat(timespec='seconds')}"
            for port in self._spare()
            if (deadline := deadline_of(port))
        ]

    def _chores(self) -> Iterator[_Chore]:
        for port in self.dhcp_ports:
            if deadline_of(port) and not is_unclaimed(port):
                yield functools.partial(self._update, port, description="")
        for port, agent in self._strays():
            yield functools.partial(self._evict, port, agent)
        for port in self._spare():
            if is_overdue(port):
                yield functools.partial(self._delete, port)
                continue
            if not deadline_of(port):
                yield functools.partial(self._keep, port)
            if not _is_hidden(port) and self._would_be_a_resolver():
                yield functools.partial(self._hide, port)

    def _spare(self) -> list[DescribedPort]:
        """The unclaimed ports, less those that agents have yet to claim."""
        reserved = [port for port in self.dhcp_ports if port.device_id == RESERVED_DHCP_DEVICE]
        reserved.sort(key=lambda port: (deadline_of(port) is not None, port.id))
        awaited = self._claims_to_come() if reserved else 0
        return reserved[awaited:] + list(filter(_is_hidden, self.dhcp_ports))

    def _claims_to_come(self) -> int:
        """How many agents have yet to claim a port. A network without an agent will get one."""
        on_lsn = self._network.side.takes_lsn_agent
        subnets = self._network.subnets
        if not any(subnet.enable_dhcp and (subnet.is_ipv4 or not on_lsn) for subnet in subnets):
            return 0
        if on_lsn and not self._network.agent.capabilities.needs_dhcp_port:
            return 0
        hosting = self._network.hosting
        held = {port.device_id for port in self.dhcp_ports}
        return sum(self._device_id(agent) not in held for agent in hosting) if hosting else 1

    def _strays(self) -> list[tuple[DescribedPort, Agent]]:
        """The ports that DHCP agents hold on an LSN network which they do not host."""
        if self._network.side is not Side.LSN:
            return []
        hosting = set(map(self._device_id, self._network.hosting))
        legacy = {self._device_id(agent): agent for agent in self._network.cloud.dhcp_agents}
        return [
            (p, legacy[p.device_id])
            for p in self.dhcp_ports
            if p.device_id in legacy.keys() - hosting
        ]

    def _would_be_a_resolver(self) -> bool:
        return not self._network.side.takes_lsn_agent and any(
            subnet.needs_dhcp and not subnet.dns_nameservers for subnet in self._network.subnets
        )

    def _evict(self, port: DescribedPort, agent: Agent) -> None:
        """Stop the agent as Neutron would. Reserve its port first, or the agent would delete it."""
        LOG.warning(
            "Telling the DHCP agent on %s to stop serving network %s, which has an LSN",
            *(agent.host, self._network.id),
        )
        self._update(port, device_id=RESERVED_DHCP_DEVICE, description=self._note(agent.host))
        agents.notifier().network_removed_from_agent(self._context, self._network.id, agent.host)

    def _keep(self, port: DescribedPort) -> None:
        self._update(port, description=self._note())

    def _hide(self, port: DescribedPort) -> None:
        self._update(port, **_HIDDEN)
        agents.nudge(self._context, self._network.id)  # Neutron casts no change of a device.

    def _delete(self, port: DescribedPort) -> None:
        self._core.delete_port(self._context, port.id)
        LOG.info("Deleted the spare DHCP port %s of network %s", port.id, self._network.id)

    def _update(self, port: DescribedPort, **changes: str) -> None:
        self._core.update_port(self._context, port.id, {"port": changes})

    def _note(self, *more_hosts: str) -> str:
        """A description whose deadline outlasts any lease that a DHCP agent has just given."""
        hosts = {*SideRecords(SeparateDatabase()).get(self._network.id).legacy_hosts, *more_hosts}
        durations = agents.lease_durations(
            [a for a in self._network.cloud.dhcp_agents if a.host in hosts]
        )
        if min(durations) < 0:
            return _NEVER.strftime(_NOTE)
        # The note has whole seconds, so round up.
        lease = datetime.timedelta(seconds=max(durations) + 1)
        return (datetime.datetime.now(datetime.UTC) + lease).strftime(_NOTE)

    def _device_id(self, agent: Agent) -> str:
        return dhcp_device_id(agent.host, self._network.id)


def _is_hidden(port: DescribedPort) -> bool:
    return _HIDDEN.items() <= port._asdict().items()
