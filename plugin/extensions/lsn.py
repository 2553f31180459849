"""/v2.0/lsns. Neutron loads this file by its path, so it has no relative imports."""

from typing import Any

import webob.exc
from neutron import policy
from neutron.api import extensions
from neutron.api.v2 import resource
from neutron_lib import exceptions
from neutron_lib.api import extensions as api_extensions
from neutron_lib.api import faults
from neutron_lib.plugins import directory

from neutron_lsn.model.fields import Fields, MalformedPayload, as_bool, as_text
from neutron_lsn.plugin.service import PLUGIN_TYPE


class LsnController:
    def show(self, request: Any, id: str, **_: object) -> dict[str, Any]:  # noqa: A002
        policy.enforce(request.context, "get_lsn", {})
        return {"lsn": directory.get_plugin(PLUGIN_TYPE).get_lsn(request.context, id)}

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

    def index(self, request: Any, **_: object) -> None:
        raise webob.exc.HTTPMethodNotAllowed("Use GET or DELETE /lsns/{network}, or POST /lsns.")

    update = index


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
        controller = resource.Resource(LsnController(), faults.FAULT_MAP)
        return [extensions.ResourceExtension("lsns", controller)]
