"""The plugin's routes. Neutron loads this file by its path, so it has no relative imports."""

from typing import Any

import webob.exc
from neutron import policy
from neutron.api import api_common, extensions
from neutron.api.v2 import resource
from neutron_lib import exceptions
from neutron_lib.api import extensions as api_extensions
from neutron_lib.api import faults
from neutron_lib.plugins import directory

from neutron_lsn.model.messages.fields import Fields, MalformedPayload, as_bool, as_text
from neutron_lsn.plugin.api import listing
from neutron_lsn.plugin.extensions import PLUGIN_TYPE

_NOT_FILTERS = ("fields", "sort_key", "sort_dir", "limit", "marker", "page_reverse")


class LsnController:
    def show(self, request: Any, id: str, **_: object) -> dict[str, Any]:  # noqa: A002
        policy.enforce(request.context, "get_lsn", {})
        lsn = directory.get_plugin(PLUGIN_TYPE).get_lsn(request.context, id)
        return {"lsn": _with_chosen_fields(request, lsn)}

    def create(self, request: Any, body: object = None) -> dict[str, Any]:
        policy.enforce(request.context, "create_lsn", {})
        try:
            lsn = Fields(body, "body").child("lsn")
            network, force = lsn.required("network", as_text), lsn.optional("force", as_bool)
        except MalformedPayload as error:
            raise exceptions.BadRequest(resource="lsn", msg=str(error)) from None
        plugin = directory.get_plugin(PLUGIN_TYPE)
        return {"lsn": plugin.create_lsn(request.context, network, force=bool(force))}

    def delete(self, request: Any, id: str, **_: object) -> None:  # noqa: A002
        policy.enforce(request.context, "delete_lsn", {})
        directory.get_plugin(PLUGIN_TYPE).delete_lsn(request.context, id)

    def index(self, request: Any, **_: object) -> dict[str, Any]:
        policy.enforce(request.context, "get_lsn", {})
        attributes = dict(listing.ATTRIBUTES)  # Neutron's helpers write to it.
        limit, marker = api_common.get_limit_and_marker(request)
        page_reverse = bool(limit) and api_common.get_page_reverse(request)
        lsns = directory.get_plugin(PLUGIN_TYPE).get_lsns(
            request.context,
            api_common.get_filters(request, attributes, _NOT_FILTERS, True),
            api_common.get_sorts(request, attributes),
            limit,
            marker,
            page_reverse,
        )
        reply = {"lsns": [_with_chosen_fields(request, lsn) for lsn in lsns]}
        links = api_common.get_pagination_links(request, lsns, limit, marker, page_reverse)
        return reply | {"lsns_links": links} if links else reply

    def update(self, request: Any, **_: object) -> None:
        raise webob.exc.HTTPMethodNotAllowed("Use POST /lsns, or DELETE /lsns/{network}.")


class PortReportController:
    def show(self, request: Any, id: str, **_: object) -> dict[str, Any]:  # noqa: A002
        policy.enforce(request.context, "get_lsn", {})
        report = directory.get_plugin(PLUGIN_TYPE).get_lsn_port_report(request.context, id)
        return {"lsn_port_report": report}

    def index(self, request: Any, **_: object) -> None:
        raise webob.exc.HTTPMethodNotAllowed("Use GET /lsn-port-reports/{port_id}.")

    create = update = delete = index


def _with_chosen_fields(request: Any, lsn: dict[str, Any]) -> dict[str, Any]:
    fields = api_common.list_args(request, "fields")
    return {key: value for key, value in lsn.items() if not fields or key in fields}


class Lsn(api_extensions.ExtensionDescriptor):
    @classmethod
    def get_name(cls) -> str:
        return "Logical Services Nodes"

    @classmethod
    def get_alias(cls) -> str:
        return "lsn"

    @classmethod
    def get_description(cls) -> str:
        return "Reports who serves a network, and moves it between DHCP agents and an LSN."

    @classmethod
    def get_updated(cls) -> str:
        return "2026-12-25T00:00:00-00:00"

    @classmethod
    def get_resources(cls) -> list[Any]:
        controllers = {"lsns": LsnController(), "lsn-port-reports": PortReportController()}
        return [
            extensions.ResourceExtension(name, resource.Resource(controller, faults.FAULT_MAP))
            for name, controller in controllers.items()
        ]
