"""The dhcp, metadata-proxy and attachment paths of LSNs and their ports."""

import functools
import ipaddress

from .. import checks
from ..behaviour import Behaviour
from ..checks import Check, Json, Refusal
from ..state import LsnPort, Proxy, State
from .options import Dialect
from .routing import Handler, Request, Router, look_up

_ATTACHMENT = checks.shape(
    {"type": checks.one_of("PatchAttachment"), "peer_port_uuid": checks.uuid}
)
_ACTION = checks.shape({"action": checks.one_of("add_host", "remove_host")})
_DHCP_HOST = checks.shape({"mac_address": checks.mac, "ip_address": checks.ipv4})
_METADATA_HOST = checks.shape(
    {
        "instance_id": checks.header_value,
        "tenant_id": checks.header_value,
        "ip_address": checks.ipv4,
    }
)


class ServiceApi:
    def __init__(
        self, router: Router, state: State, behaviour: Behaviour, dialect: Dialect
    ) -> None:
        self._state = state
        self._behaviour = behaviour
        self._dialect = dialect
        lsn, port = "lservices-node/*", "lservices-node/*/lport/*"
        read, on_port = self._if_readable, self._on_port
        router.add(f"{lsn}/dhcp", GET=read(self._show_dhcp_switch), PUT=self._switch_dhcp)
        router.add(f"{lsn}/metadata-proxy", GET=read(self._show_proxy), PUT=self._set_proxy)
        router.add(
            f"{port}/attachment",
            GET=read(on_port(self._show_attachment)),
            PUT=on_port(self._attach),
        )
        router.add(
            f"{port}/dhcp",
            GET=read(on_port(self._show_dhcp)),
            PUT=on_port(self._set_dhcp),
            POST=on_port(self._change_dhcp_host),
        )
        router.add(
            f"{port}/metadata-proxy",
            GET=read(on_port(self._show_metadata_hosts)),
            PUT=on_port(self._set_metadata_hosts),
            POST=on_port(self._change_metadata_host),
        )

    def _if_readable(self, handler: Handler) -> Handler:
        def guarded(request: Request, *ids: str) -> Json | None:
            if self._behaviour.read_status != 200:
                raise Refusal(self._behaviour.read_status, "this path cannot be read")
            return handler(request, *ids)

        return guarded

    def _on_port(self, handler: Handler) -> Handler:
        return lambda request, lsn_id, port_id: handler(
            request, look_up(look_up(self._state.lsns, lsn_id).ports, port_id)
        )

    def _show_dhcp_switch(self, request: Request, lsn_id: str) -> Json:
        return {"enabled": look_up(self._state.lsns, lsn_id).dhcp_enabled}

    def _switch_dhcp(self, request: Request, lsn_id: str) -> Json:
        lsn = look_up(self._state.lsns, lsn_id)
        lsn.dhcp_enabled = checks.shape({"enabled": checks.boolean})(request.body)["enabled"]
        return {}

    def _show_proxy(self, request: Request, lsn_id: str) -> Json:
        proxy = look_up(self._state.lsns, lsn_id).proxy
        return {
            "enabled": proxy.enabled,
            "metadata_server_ip": proxy.server_ip,
            "metadata_server_port": proxy.server_port,
            self._dialect.proxy_options_field: self._dialect.show_options(proxy.options),
        }

    def _set_proxy(self, request: Request, lsn_id: str) -> Json:
        lsn, options = look_up(self._state.lsns, lsn_id), self._dialect.proxy_options_field
        optional: dict[str, Check] = {
            "metadata_server_ip": checks.ipv4,
            "metadata_server_port": checks.port_number,
            options: self._dialect.parse_proxy_options,
        }
        body = checks.shape({"enabled": checks.boolean}, optional)(request.body)
        address, port = body.get("metadata_server_ip"), body.get("metadata_server_port")
        if body["enabled"] and not (address and port):
            raise ValueError("an enabled proxy needs metadata_server_ip and metadata_server_port")
        lsn.proxy = Proxy(body["enabled"], address, port, body.get(options, {}))
        return {}

    def _show_attachment(self, request: Request, port: LsnPort) -> Json:
        if port.peer_id is None:
            return {"type": "NoAttachment"}
        return {"type": "PatchAttachment", "peer_port_uuid": port.peer_id}

    def _attach(self, request: Request, port: LsnPort) -> Json:
        peer_id = _ATTACHMENT(request.body)["peer_port_uuid"]
        switch = next((s for s in self._state.switches.values() if peer_id in s.ports), None)
        if switch is None:
            raise Refusal(404, f"no switch port {peer_id}")
        patched = [other for other in self._state.lsn_ports() if other.switch_id == switch.id]
        if patched and (patched[0] is not port or self._behaviour.replug_conflicts):
            raise Refusal(409, "the switch is already patched to an LSN port")
        port.switch_id, port.peer_id = switch.id, peer_id
        return {}

    def _show_dhcp(self, request: Request, port: LsnPort) -> Json:
        options = self._dialect.show_dhcp_options(port.dhcp_options)
        return {"options": options, "hosts": list(port.dhcp_hosts.values())}

    def _set_dhcp(self, request: Request, port: LsnPort) -> Json:
        options = functools.partial(
            self._dialect.parse_dhcp_options, knows_mtu=self._behaviour.knows_mtu
        )
        optional: dict[str, Check] = {"options": options, "hosts": checks.list_of(_DHCP_HOST)}
        body = checks.shape({}, optional)(request.body)
        merges = self._behaviour.put_merges
        if "hosts" in body or not merges:
            port.dhcp_hosts = _by_address(port, body.get("hosts", []))
        if "options" in body or not merges:
            port.dhcp_options = body.get("options", {})
        return {}

    def _change_dhcp_host(self, request: Request, port: LsnPort) -> Json:
        return self._change_host(request, port, port.dhcp_hosts, _DHCP_HOST(request.body))

    def _show_metadata_hosts(self, request: Request, port: LsnPort) -> Json:
        return {"hosts": list(port.metadata_hosts.values())}

    def _set_metadata_hosts(self, request: Request, port: LsnPort) -> Json:
        body = checks.shape({"hosts": checks.list_of(_METADATA_HOST)})(request.body)
        port.metadata_hosts = _by_address(port, body["hosts"])
        return {}

    def _change_metadata_host(self, request: Request, port: LsnPort) -> Json:
        return self._change_host(request, port, port.metadata_hosts, _METADATA_HOST(request.body))

    def _change_host(
        self, request: Request, port: LsnPort, hosts: dict[str, Json], host: Json
    ) -> Json:
        action = _ACTION(dict(request.query))["action"]
        address, mac = host["ip_address"], host.get("mac_address")
        if (hosts.get(address) == host) == (action == "add_host"):
            if self._behaviour.repeat_status != 200:
                raise Refusal(self._behaviour.repeat_status, f"{action} would change nothing")
        elif action == "remove_host":
            del hosts[address]
        elif address in hosts or (mac and any(h["mac_address"] == mac for h in hosts.values())):
            raise Refusal(409, "a host entry cannot be changed in place")
        else:
            hosts.update(_by_address(port, [host]))
        return {}


def _by_address(port: LsnPort, hosts: list[Json]) -> dict[str, Json]:
    subnet = ipaddress.IPv4Network(port.body["ip_address"])
    by_address = {host["ip_address"]: host for host in hosts}
    macs = [host["mac_address"] for host in hosts if "mac_address" in host]
    if len(by_address) < len(hosts) or len(set(macs)) < len(macs):
        raise ValueError("an address or a MAC is given twice")
    for address in by_address:
        if ipaddress.IPv4Address(address) not in subnet:
            raise ValueError(f"{address} is outside {subnet}")
    return by_address
