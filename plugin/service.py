"""The service plugin `lsn`."""

import logging
from collections.abc import Sequence
from typing import Any, ClassVar

from neutron import worker
from neutron.api import extensions as neutron_extensions
from neutron_lib import rpc as neutron_rpc
from neutron_lib.plugins import directory
from neutron_lib.services import base
from oslo_config import cfg

from ..conf.neutron_logger import log_where_neutron_does
from ..db import schema
from ..model.messages.fields import canonical_id
from ..rpc.lsn_api import LsnAgentClient
from ..rpc.neutron import LSN_PLUGIN_TOPIC
from . import extensions
from .api import listing, port_report
from .feed import blocks
from .feed.announcer import Announcer
from .feed.endpoint import AgentEndpoint
from .guards import rbac, served_networks
from .migration import MigrationManager
from .moves import leftovers
from .placement.failover import keep_bindings_without_successor, watch_for_failovers
from .scheduler import LsnScheduler
from .server import ids, snapshots
from .server.database import SeparateDatabase
from .server.settings import (
    leftover_check_interval,
    new_networks_get_lsns,
    ovn_leaves_baremetal,
    rollback_timeout,
    runs_ovn,
)

LOG = logging.getLogger(__name__)


class LsnPlugin(base.ServicePluginBase):
    supported_extension_aliases: ClassVar[list[str]] = ["lsn"]

    def __init__(self) -> None:
        super().__init__()
        log_where_neutron_does()
        _require_the_other_parts()
        schema.require_current(SeparateDatabase())
        neutron_extensions.append_api_extensions_path(list(extensions.__path__))
        self._announcer = Announcer()
        keep_bindings_without_successor()
        watch_for_failovers()
        ids.fold_new_subnets()
        rbac.watch_policies()
        served_networks.watch_segments()
        rollback_timeout()  # A wrong value stops the start, rather than a rollback.
        interval = leftover_check_interval()
        for task in (leftovers.collect, blocks.sweep_periodically):
            self.add_worker(worker.PeriodicWorker(task, interval, interval))
        if runs_ovn() and new_networks_get_lsns() and not ovn_leaves_baremetal():
            LOG.warning(
                "OVN answers bare-metal ports itself, and no LSN will, unless you set "
                "[ovn] disable_ovn_dhcp_for_baremetal_ports"
            )

    @classmethod
    def get_plugin_type(cls) -> str:
        return extensions.PLUGIN_TYPE

    def get_plugin_description(self) -> str:
        return "DHCP and metadata from Logical Services Nodes"

    def start_rpc_listeners(self) -> Any:
        self._connection = neutron_rpc.Connection()
        self._connection.create_consumer(LSN_PLUGIN_TOPIC, [AgentEndpoint()], fanout=False)
        return self._connection.consume_in_threads()

    def get_lsn(self, context: Any, network: str) -> dict[str, Any]:
        """`network` is an id or a name, here and below."""
        admin = context.elevated()
        return listing.show(admin, snapshots.network_id(admin, network), _client())

    def get_lsns(
        self,
        context: Any,
        filters: listing.Filters,
        sorts: Sequence[tuple[str, bool]] = (),
        limit: int | None = None,
        marker: str | None = None,
        page_reverse: bool = False,
    ) -> list[dict[str, Any]]:
        admin = context.elevated()
        return listing.page(admin, _client(), filters, sorts, limit, marker, page_reverse)

    def get_lsn_port_report(self, context: Any, port_id: str) -> dict[str, Any]:
        port_id = canonical_id(port_id)
        findings = port_report.findings(context.elevated(), port_id, _client())
        return {"id": port_id, "findings": [finding.as_dict() for finding in findings]}

    def create_lsn(self, context: Any, network: str, *, force: bool = False) -> dict[str, Any]:
        network_id = snapshots.network_id(context.elevated(), network)
        _manager(context, network_id).migrate(force=force)
        return self.get_lsn(context, network_id)

    def delete_lsn(self, context: Any, network: str) -> None:
        _manager(context, snapshots.network_id(context.elevated(), network)).roll_back()


def _manager(context: Any, network_id: str) -> MigrationManager:
    return MigrationManager(context.elevated(), network_id, _client())


def _client() -> LsnAgentClient:
    """One for each request, since a client remembers which agents have left a report unanswered."""
    return LsnAgentClient(neutron_rpc.TRANSPORT)


def _require_the_other_parts() -> None:
    """Without our mechanism driver and scheduler, both sides could end up serving one network."""
    if "lsn" not in cfg.CONF.ml2.mechanism_drivers:
        raise SystemExit("The service plugin lsn needs lsn in [ml2] mechanism_drivers")
    if not isinstance(getattr(directory.get_plugin(), "network_scheduler", None), LsnScheduler):
        raise SystemExit(
            "The service plugin lsn needs enable_traditional_dhcp, RPC workers, and "
            f"network_scheduler_driver = {LsnScheduler.__module__}.{LsnScheduler.__name__}"
        )
