"""`GET /v2.0/lsns`: the reports of many networks, with Neutron's filters, sorting and paging."""

import contextlib
import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from neutron_lib import exceptions
from neutron_lib.api import converters
from neutron_lib.api.definitions import provider_net
from neutron_lib.plugins import directory

from ...model.messages.fields import canonical_id
from ...model.rules.eligibility import Obstacle
from ...rpc.lsn_api import LsnAgentClient
from ..moves import losses
from ..placement.cloud import CloudReader, read_network
from .network_report import NetworkReport

Json = dict[str, Any]
Filters = Mapping[str, Sequence[object]]

#: How many networks are read together, and so share one picture of the cloud.
_NETWORKS_PER_QUERY = 50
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


def show(context: Any, network_id: str, client: LsnAgentClient) -> Json:
    return _entry(NetworkReport(read_network(context, network_id), client))


def _entry(report: NetworkReport, lost: Sequence[Obstacle] | None = None) -> Json:
    network = report.network.body
    return {
        "id": network["id"],
        "network": network["id"],
        "name": network["name"],
        "project_id": network["project_id"],
        "report": report.as_dict(lost),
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
    markers = [marker]
    # A short reply is not the end: under a provider filter, Neutron's limit counts segments.
    while bodies := _networks_after(context, filters, order, markers, size):
        reports = [NetworkReport(each, client) for each in CloudReader(context).networks(bodies)]
        lost = losses.ask(client, dict(_hosts_to_ask(reports)))
        for report in reports:
            with contextlib.suppress(exceptions.NetworkNotFound):  # Deleted meanwhile.
                yield _entry(report, lost.get(report.network.id))
                markers.append(report.network.id)


def _hosts_to_ask(reports: Sequence[NetworkReport]) -> Iterator[tuple[str, str]]:
    for report in reports:
        with contextlib.suppress(exceptions.NetworkNotFound):
            if agent := report.agent_to_ask:
                yield report.network.id, agent.host


def _networks_after(
    context: Any,
    filters: Filters,
    order: list[tuple[str, bool]],
    markers: list[str | None],
    size: int,
) -> list[Json]:
    """After the last of `markers` that still exists. Only the first, the caller's own, must."""
    while True:
        try:
            get_networks = directory.get_plugin().get_networks
            return list(get_networks(context, dict(filters), None, order, size, markers[-1]))
        except exceptions.NetworkNotFound:
            markers.pop()
            if not markers:
                raise
