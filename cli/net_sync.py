"""`net-sync`."""

import argparse
import contextlib
import time
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from ..agent import settings
from ..agent.drift import Drift, Inspector
from ..agent.service import Service
from ..agent.sweep import Holdings
from ..conf.loading import ConfigError
from ..db import schema
from ..db.lsn_records import LsnRecords
from ..model.fields import MalformedPayload, canonical_id
from ..model.resources import Network
from ..nsx.errors import NsxNotFound, NsxRefused
from ..nsx.manager import LsnManager
from ..rpc.errors import NeutronRefused
from ..rpc.lsn_api import AgentFailed
from .listing import ListCommand
from .menders import Menders

_COLUMNS = ("network_id", "store", "difference", "mended")
#: For the agent to catch up with the changes that a first look has caught on their way.
_SETTLE_SECONDS = 1


class NetSync(ListCommand):
    """Compare Neutron, our tables, IPAM and NSX; mend and list what differs."""

    def get_parser(self, prog_name: str) -> Any:
        parser = super().get_parser(prog_name)
        parser.add_argument("network", nargs="?", help="an id or a name (default: all)")
        parser.add_argument(
            "--dry-run", action="store_true", help="change nothing, and exit 1 if anything differs"
        )
        parser.add_argument(
            "--confirm-deletions",
            action="store_true",
            help="delete what is held for networks that Neutron lacks, however many they are",
        )
        return parser

    def take_action(self, parsed_args: argparse.Namespace) -> tuple[Sequence[str], list[Any]]:
        self._service = service = Service(self.app.conf)
        with contextlib.closing(service.database):
            if service.database.is_absent_file:  # Ours would not be the agent's to write.
                raise ConfigError(
                    f"[database] connection: no agent has made {service.database.name}"
                )
            schema.require_current(service.database)
            service.bus.compare_settings()
            service.neutron.look_for_plugin()
            self._inspector = self._make_inspector()
            rows = self._sync(parsed_args)
        left = sum(not mended for *_, mended in rows)
        self.failed |= bool(left)
        self.app.LOG.info("%d differences mended, %d left", len(rows) - left, left)
        return _COLUMNS, rows

    def _sync(self, arguments: argparse.Namespace) -> list[tuple[str, str, str, bool]]:
        holdings = Holdings.survey(self._inspector.driver, self._service.lsns)
        networks = self._service.neutron.networks()
        chosen = networks.keys() | holdings.network_ids
        if arguments.network is not None:
            chosen = {_network_id(arguments.network, networks, chosen)}
        gone = chosen - networks.keys()
        found = self._lasting_drifts(chosen)
        mendable = [] if arguments.dry_run else list(found)
        if not arguments.confirm_deletions and (objection := holdings.objection(gone)):
            self.app.LOG.error("Not deleting: %s", objection)
            mendable = []
        left = found | self._mend(mendable, gone)
        return [
            (network_id, drift.store, drift.detail, drift not in left[network_id])
            for network_id, drifts in found.items()
            for drift in drifts
        ]

    def _lasting_drifts(self, network_ids: Collection[str]) -> dict[str, list[Drift]]:
        first = {key: d for key in self.progress(sorted(network_ids)) if (d := self._inspect(key))}
        if first:
            time.sleep(_SETTLE_SECONDS)
        again = {key: [d for d in self._inspect(key) or () if d in first[key]] for key in first}
        return {key: drifts for key, drifts in again.items() if drifts}

    def _mend(self, network_ids: Sequence[str], gone: Collection[str]) -> dict[str, list[Drift]]:
        """Returns what differs afterwards."""
        left = {}
        with contextlib.closing(Menders(self._service)) as menders:
            for network_id in network_ids:
                snapshot = self._service.neutron.read_network(network_id)
                host = self._inspector.host_of(snapshot) if snapshot else None
                problem = None
                try:
                    menders.mend(network_id, host, may_delete=network_id in gone)
                except AgentFailed as error:
                    problem = str(error)
                if (drifts := self._inspect(network_id)) is not None:
                    left[network_id] = drifts
                if drifts:
                    self.app.LOG.error(
                        "Network %s: %s", network_id, problem or self._why(network_id)
                    )
        return left

    def _why(self, network_id: str) -> str:
        subnets = self._inspector.driver.list_subnets(network_id)
        if any(subnet.details.server_allocates for subnet in subnets):
            return "neutron-server allocates its addresses, so only ipam-sync mends IPAM"
        return "it still differs, though the agent has been over it"

    def _inspect(self, network_id: str) -> list[Drift] | None:
        try:
            snapshot = self._service.neutron.read_network(network_id)
            return self._inspector.inspect(network_id, snapshot)
        except (MalformedPayload, NeutronRefused, NsxNotFound, NsxRefused) as error:
            self.app.LOG.error("Skipped network %s: %s", network_id, error)
            self.failed = True
            return None

    def _make_inspector(self) -> Inspector:
        conf, service = self.app.conf, self._service
        nsx = LsnManager(service.lsns.client, settings.placement(conf)) if service.lsns else None
        records = LsnRecords(service.database)
        return Inspector(service.agent.ipam.driver, nsx, records, settings.service_settings(conf))


def _network_id(wanted: str, networks: Mapping[str, Network], known_ids: Collection[str]) -> str:
    if (network_id := canonical_id(wanted)) in known_ids:
        return network_id
    named = sorted(key for key, network in networks.items() if wanted and network.name == wanted)
    if not named:
        raise LookupError(f"No network has the id or name {wanted!r}")
    if len(named) > 1:
        raise LookupError(f"Several networks are named {wanted!r}; give an id: {', '.join(named)}")
    return named[0]
