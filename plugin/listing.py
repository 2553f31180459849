"""`GET /v2.0/lsns`: the reports of many networks, with Neutron's filters, sorting and paging."""

import contextlib
import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from neutron_lib import exceptions
from neutron_lib.api import converters
from neutron_lib.api.definitions import provider_net
from neutron_lib.plugins import directory

from ..model.fields import canonical_id
from ..rpc.lsn_api import LsnAgentClient
from .migration import MigrationManager

Json = dict[str, Any]
Filters = Mapping[str, Sequence[object]]

_NETWORKS_PER_QUERY = 250
_SORTABLE = {"is_filter": True, "is_sort_key": True}
_BOOLEAN = {"is_filter": True, "convert_to": converters.convert_to_boolean}
#: The database applies these.
_OF_THE_NETWORK: dict[str, Json] = {
    "id": _SORTABLE | {"convert_to": canonical_id},
    "name": _SORTABLE,
    "project_id": _SORTABLE,
    "tenant_id": _SORTABLE,
    provider_net.PHYSICAL_NETWORK: {"is_filter": True},
    provider_net.NETWORK_TYPE: {"is_filter": True},
}
#: These are known only once the report is made.
_OF_THE_REPORT: dict[str, Json] = {
    "type": {"is_filter": True},
    "unfinished": {"is_filter": True},
    "qualifies": _BOOLEAN,
    "can_migrate": _BOOLEAN,
    "can_force": _BOOLEAN,
}
#: The query parameters, in the form that `neutron.api.api_common` takes.
ATTRIBUTES = _OF_THE_NETWORK | _OF_THE_REPORT


def entry(context: Any, network: Mapping[str, Any], client: LsnAgentClient) -> Json:
    """One network's resource. `network` is as the core plugin gives it."""
    return {
        "id": network["id"],
        "network": network["id"],
        "name": network["name"],
        "project_id": network["project_id"],
        "report": MigrationManager(context, network["id"], client).report(),
    }


def page(
    context: Any,
    client: LsnAgentClient,
    filters: Filters,
    sorts: Sequence[tuple[str, bool]],
    limit: int | None,
    marker: str | None,
    page_reverse: bool,
) -> list[Json]:
    of_network = {key: values for key, values in filters.items() if key in _OF_THE_NETWORK}
    of_report = {key: values for key, values in filters.items() if key in _OF_THE_REPORT}
    # The id makes the order total, which a marker needs.
    order = [*sorts] if "id" in dict(sorts) else [*sorts, ("id", True)]
    if page_reverse:
        order = [(key, not ascending) for key, ascending in order]
    size = min(limit or _NETWORKS_PER_QUERY, _NETWORKS_PER_QUERY)
    matching = (
        each
        for each in _entries(context, client, of_network, order, marker, size)
        if all(each["report"][key] in values for key, values in of_report.items())
    )
    found = list(itertools.islice(matching, limit))
    return found[::-1] if page_reverse else found


def _entries(
    context: Any,
    client: LsnAgentClient,
    filters: Filters,
    order: list[tuple[str, bool]],
    marker: str | None,
    size: int,
) -> Iterator[Json]:
    """Reads `size` networks at a time, for as long as the caller takes more."""
    while True:
        networks = directory.get_plugin().get_networks(
            context, dict(filters), sorts=order, limit=size, marker=marker
        )
        for network in networks:
            with contextlib.suppress(exceptions.NetworkNotFound):  # Deleted since it was listed.
                yield entry(context, network, client)
                marker = network["id"]
        if len(networks) < size:
            return
