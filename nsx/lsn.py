"""What each mode of the contract means for one network's LSN in NSX."""

import functools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

from ..backend.contract import Desired, Drift, Lsn, Mode, Result
from ..backend.errors import IncompleteSnapshot, RetryLater
from ..model.findings import Finding, Link, State
from ..model.lsn import Unserved
from ..model.resources import Network, Port
from ..model.rules.prefixes import overlap
from ..model.serving import needs_lease, served_subnet
from ..model.sharded_map import not_in
from ..model.sides import Side
from .manager import LsnManager
from .network import losses, plan, port_report
from .network.desired import (
    MTU_OPTION,
    lost_dhcp_port,
    lsn_config,
    with_leases,
    without_mtu,
    without_ports,
)
from .network.identities import Identities
from .network.unserved import is_served, refused_ports, unserved
from .network.writer import DhcpConfigRefused, LsnWriter
from .records import LsnRecords
from .state import Applied, LsnConfig, LsnState

_SUBNET_HIDDEN = Unserved.of_network(
    "neutron-server no longer shows its subnet, so its LSN serves what it has"
)
_SUBNET_UNCONFIRMED = Unserved.of_network(
    "neutron-server lacks its subnet, whose guests keep their leases for now"
)


class NsxLsn(Lsn):
    def __init__(
        self,
        network_id: str,
        writer: LsnWriter,
        identities: Identities,
        nsx: LsnManager,
        records: LsnRecords | None,
    ) -> None:
        """`diff` reads through `nsx` and `records`, since the writer repairs rows as it reads."""
        self._network_id = network_id
        self._writer = writer
        self._identities = identities
        self._nsx = nsx
        self._records = records
        #: The last DHCP host list, for controllers that do not let us read it back.
        self._leases: Mapping[str, str] = {}
        self._refused_mtu: int | None = None

    def apply(self, desired: Desired) -> Result:
        match desired.mode:
            case Mode.ACTIVE:
                return self._serve(desired)
            case Mode.STANDBY:
                self._stand_by(desired)
            case Mode.DISABLED:
                self._writer.switch_off(desired.snapshot.network)
            case Mode.IDENTITIES_ONLY:
                self._writer.correct_identities(desired.snapshot, desired.left_out)
        return Result(corrected=self._writer.take_corrections())

    def diff(self, desired: Desired | None) -> Iterator[Drift]:
        lsn_ids = self._nsx.lsn_ids(self._network_id)
        recorded = self._recorded_id()
        if desired is None:
            yield from (Drift("nsx", f"LSN {lsn_id} is left over") for lsn_id in lsn_ids)
            if recorded and not lsn_ids:
                yield Drift("tables", f"the row of LSN {recorded} is left over")
        elif lsn_ids:
            state = self._read(lsn_ids, recorded)
            lsn_id = state.lsn_id
            if desired.mode is Mode.ACTIVE and self._records:
                rows = set(self._records.ports(lsn_id))
                if recorded != lsn_id or rows != {held.port for held in state.ports}:
                    yield Drift("tables", f"the rows of LSN {lsn_id} are missing or wrong")
            yield from (Drift("nsx", fault) for fault in self._faults(desired, state))
        elif desired.mode in (Mode.ACTIVE, Mode.STANDBY):
            yield Drift("nsx", "it has no LSN")

    def inspect_port(self, desired: Desired, port: Port) -> Iterable[Finding]:
        if not (lsn_ids := self._nsx.lsn_ids(self._network_id)):
            return [Finding(Link.DHCP, State.BROKEN, "NSX has no LSN for the network")]
        state = self._read(lsn_ids, self._recorded_id())
        return port_report.findings(desired.snapshot, port, state, self._wanted(desired, state))

    def losses(self, desired: Desired) -> Iterator[Unserved]:
        is_moving = desired.snapshot.network.placement.side is Side.MIGRATING
        lsn_ids = self._nsx.lsn_ids(self._network_id) if is_moving else ()
        return losses.of(desired, self._read(lsn_ids, self._recorded_id()) if lsn_ids else None)

    def remove(self) -> bool:
        return self._writer.remove()

    def guests(self) -> set[str] | None:
        states = map(self._nsx.read_lsn, self._nsx.lsn_ids(self._network_id))
        found: set[str] = set()
        for held in (held for state in states for held in state.ports):
            if held.dhcp is None or held.metadata_hosts is None:
                return None
            found.update(held.dhcp.hosts.values(), held.metadata_hosts)
        return found

    def invalidate(self) -> None:
        self._writer.invalidate()
        self._writer.offer_refused_again()
        self._refused_mtu = None

    def exists(self) -> bool:
        return self._writer.find_lsn() is not None

    def may_exist(self) -> bool:
        return self._records is None or self._records.lsn_id(self._network_id) is not None

    def prefetch(self, *, create: bool) -> None:
        self._writer.invalidate()
        if create:
            self._writer.ensure_lsn()
            self._writer.take_corrections()  # Or the agent would think that it has to look again.
        else:
            self._writer.find_lsn()

    def may_be_running(self, ports: Iterable[Port]) -> list[Port]:
        state = self._writer.find_lsn() or LsnState("", None, None)
        leases = state.leases or self._leases
        # An LSN that is being built cannot show who runs, as when DHCP agents gave the leases.
        is_new = not leases and not any(held.dhcp and held.dhcp.options for held in state.ports)
        return [
            port
            for port in ports
            if (is_new and port.is_active)
            or leases.get(port.mac_address) in [fixed.ip_address for fixed in port.fixed_ips]
        ]

    def withdraw_identities(self) -> None:
        self._identities.withdraw_stale()

    def invalidate_identities(self) -> None:
        self._identities.invalidate()

    def _recorded_id(self) -> str | None:
        return self._records.lsn_id(self._network_id) if self._records else None

    def _read(self, lsn_ids: Sequence[str], recorded: str | None) -> LsnState:
        """Of several LSNs of the network, the one in our tables counts."""
        lsn_id = recorded if recorded and recorded in lsn_ids else lsn_ids[0]
        return self._nsx.read_network_lsn(self._network_id, lsn_id)

    def _serve(self, desired: Desired) -> Result:
        snapshot, state = desired.snapshot, self._writer.ensure_lsn()
        self._writer.withdraw_identities(state)
        if snapshot.may_lack_ports and state.leases.keys() - snapshot.index.macs:
            raise IncompleteSnapshot
        if _serves_hidden_subnet(desired, state):
            return Result(unserved=[_SUBNET_HIDDEN])
        wanted = self._wanted(desired, state)
        if _awaits_confirmation(desired, state, wanted):
            return Result(lambda port: not needs_lease(snapshot, port), [_SUBNET_UNCONFIRMED])
        applied = self._with_or_without_mtu(self._writer.apply, snapshot.network, wanted)
        self._leases = applied.config.dhcp.hosts
        return Result(
            functools.partial(is_served, snapshot, config=applied.config),
            unserved(snapshot, applied.config, desired.settings)
            + refused_ports(snapshot, wanted, applied),
            self._writer.take_corrections(),
        )

    def _stand_by(self, desired: Desired) -> None:
        """Build it with the MAC of the port that will be claimed, so that only the plug is left."""
        snapshot, state = desired.snapshot, self._writer.ensure_lsn()
        self._writer.withdraw_identities(state)
        wanted = self._wanted(desired, state)
        applied = self._with_or_without_mtu(self._writer.stage, snapshot.network, wanted)
        if refused := refused_ports(snapshot, wanted, applied):
            raise RetryLater(str(refused[0]))  # The move would cost that guest its service.

    def _wanted(self, desired: Desired, state: LsnState) -> LsnConfig:
        """An LSN that serves keeps its subnet, its MAC and its leases wherever it can."""
        snapshot, is_active = desired.snapshot, desired.mode is not Mode.STANDBY
        subnet = served_subnet(snapshot, desired.settings, state.subnet_ids if is_active else ())
        port = None
        if subnet and subnet.enable_dhcp:
            port = desired.dhcp_port(subnet, state.mac_addresses)
            if port is None and is_active:
                port = lost_dhcp_port(state, subnet)
        leases = (is_active and state.leases) or self._leases
        config = lsn_config(snapshot, subnet, port, desired.settings, leases)
        if (
            is_active
            and config.port
            and config.dhcp_enabled
            and config.port.subnet_id in state.subnet_ids
        ):
            config = with_leases(config, _unconfirmed(desired, leases, config))
        return without_ports(config, desired.left_out)

    def _faults(self, desired: Desired, state: LsnState) -> list[str]:
        if desired.mode is Mode.DISABLED:
            return [plan.STILL_SERVING] if state.is_switched_on else []
        if _serves_hidden_subnet(desired, state):
            return []
        wanted = self._wanted(desired, state)
        if _awaits_confirmation(desired, state, wanted):
            return []
        if not any(held.dhcp and MTU_OPTION in held.dhcp.options for held in state.ports):
            wanted = without_mtu(wanted)  # Only a write would show whether NSX knows the option.
        changes = plan.known_faults(state, wanted)
        if desired.mode is Mode.STANDBY:
            changes = [change for change in changes if not isinstance(change, plan.Plug)]
        elif desired.mode is Mode.IDENTITIES_ONLY:
            changes = [change for change in changes if isinstance(change, plan.SetMetadataHosts)]
        return list(map(plan.fault_behind, changes))

    def _with_or_without_mtu(
        self, write: Callable[[Network, LsnConfig], Applied], network: Network, wanted: LsnConfig
    ) -> Applied:
        """NSX may not know the MTU option. If it refuses the options, try again without that."""
        if network.mtu is None or network.mtu != self._refused_mtu:
            try:
                return write(network, wanted)
            except DhcpConfigRefused:
                if MTU_OPTION not in wanted.dhcp.options:
                    raise
        applied = write(network, without_mtu(wanted))
        self._refused_mtu = network.mtu
        return applied


def _serves_hidden_subnet(desired: Desired, state: LsnState) -> bool:
    """Neutron omits a subnet that has no segment once its network has become a routed one."""
    snapshot = desired.snapshot
    return bool(state.subnet_ids & snapshot.subnet_ids_in_use() - snapshot.subnets.keys())


def _unconfirmed(desired: Desired, held: Mapping[str, str], wanted: LsnConfig) -> dict[str, str]:
    """The leases that Neutron lacks, and that may not be deleted yet."""
    macs = [m for m in not_in(held, wanted.dhcp.hosts) if m not in desired.snapshot.index.macs]
    if wanted.port:  # NSX refuses those of a subnet that the LSN served before.
        macs = [mac for mac in macs if overlap(held[mac], wanted.port.cidr)]
    return {mac: held[mac] for mac in sorted(macs) if desired.keeps(held[mac], "")}


def _awaits_confirmation(desired: Desired, state: LsnState, wanted: LsnConfig) -> bool:
    """Whether it serves guests of a subnet that Neutron lacks, and no other subnet needs it."""
    is_lacking = wanted.port is None and state.subnet_ids.isdisjoint(desired.snapshot.subnets)
    return is_lacking and bool(_unconfirmed(desired, state.leases, wanted))
