"""Reading and writing the DHCP and metadata configuration of LSNs and their ports."""

import abc
import logging
from collections.abc import Callable, Mapping
from typing import TypeVar

from ...model.lsn import Identity, LsnPort, MetadataHosts, MetadataProxy
from ...model.messages.fields import Fields, as_bool, as_int, as_text
from ...model.sharded_map import differing
from ..client import Json, NsxClient, path
from ..errors import NsxNotFound, NsxRefused, ReplyLost
from ..state import DhcpConfig, PortState
from ..wire import replies
from .dialects import Dialect

LOG = logging.getLogger(__name__)

V = TypeVar("V")

_SECRET_OPTION = "metadata_proxy_shared_secret"
#: Beyond this many additions and removals, one write of the whole list is cheaper.
_MOST_SINGLE_CHANGES = 2
#: On a large network there may be more, since this many hosts of a list cost about one request.
_HOSTS_A_REQUEST = 1000


def lsn_path(lsn_id: str, *rest: str) -> str:
    return path("lservices-node", lsn_id, *rest)


def port_path(port: LsnPort, *rest: str) -> str:
    return lsn_path(port.lsn_id, "lport", port.id, *rest)


class LsnServices(abc.ABC):
    """The read methods give None if the controller disallows the GET, or returns malformed data."""

    def __init__(self, client: NsxClient) -> None:
        self.client = client

    @property
    @abc.abstractmethod
    def dialect(self) -> Dialect: ...

    def set_dhcp_enabled(self, lsn_id: str, enabled: bool) -> None:
        self.client.put(lsn_path(lsn_id, "dhcp"), {"enabled": enabled})

    def set_metadata_proxy(self, lsn_id: str, proxy: MetadataProxy) -> None:
        body: Json = {"enabled": proxy.enabled}
        if proxy.enabled:
            body["metadata_server_ip"] = proxy.server_address
            body["metadata_server_port"] = proxy.server_port
            options = {_SECRET_OPTION: proxy.secret} if proxy.secret else {}
            body |= self.dialect.write_proxy_options(options)
        self.client.put(lsn_path(lsn_id, "metadata-proxy"), body, secret=True)

    def set_dhcp(
        self, port: LsnPort, wanted: DhcpConfig, present: DhcpConfig | None = None
    ) -> None:
        """Write the port's DHCP configuration. Given `present`, a small change is sent alone."""
        target = port_path(port, "dhcp")
        if (
            present is not None
            and present.options == wanted.options
            and self._change_singly(target, present.hosts, wanted.hosts, _dhcp_host)
        ):
            return
        # Whether a PUT merges or replaces is unknown, so it always carries both parts.
        hosts = [_dhcp_host(*host) for host in wanted.hosts.items()]
        self.client.put(target, self.dialect.write_dhcp_options(wanted.options) | {"hosts": hosts})

    def set_metadata_hosts(
        self, port: LsnPort, wanted: MetadataHosts, present: MetadataHosts | None = None
    ) -> None:
        target = port_path(port, "metadata-proxy")
        if present is None or not self._change_singly(target, present, wanted, _metadata_host):
            self.client.put(target, {"hosts": [_metadata_host(*host) for host in wanted.items()]})

    def remove_metadata_host(self, port: LsnPort, ip_address: str, identity: Identity) -> None:
        """Remove exactly this entry, if it still exists, without rewriting the whole list."""
        target = f"{port_path(port, 'metadata-proxy')}?action=remove_host"
        try:
            self.client.post(target, _metadata_host(ip_address, identity))
        except (NsxNotFound, NsxRefused) as error:
            LOG.debug("The metadata host %s was not removed: %s", ip_address, error)

    def read_dhcp_enabled(self, lsn_id: str) -> bool | None:
        return self._read(lsn_path(lsn_id, "dhcp"), _is_enabled)

    def read_metadata_proxy(self, lsn_id: str) -> MetadataProxy | None:
        def parse(body: Fields) -> MetadataProxy:
            if not _is_enabled(body):
                return MetadataProxy()
            return MetadataProxy(
                enabled=True,
                server_address=body.optional("metadata_server_ip", as_text) or "",
                server_port=body.optional("metadata_server_port", as_int) or 0,
                secret=self.dialect.read_proxy_options(body).get(_SECRET_OPTION, ""),
            )

        return self._read(lsn_path(lsn_id, "metadata-proxy"), parse)

    def read_port(self, port: LsnPort) -> PortState:
        plugged = self._read(port_path(port, "attachment"), _is_patched)
        return PortState(port, plugged, self._read_dhcp(port), self.read_metadata_hosts(port))

    def read_metadata_hosts(self, port: LsnPort) -> MetadataHosts | None:
        return self._read(port_path(port, "metadata-proxy"), replies.metadata_hosts)

    def _read_dhcp(self, port: LsnPort) -> DhcpConfig | None:
        def parse(body: Fields) -> DhcpConfig:
            return DhcpConfig(self.dialect.read_dhcp_options(body), replies.dhcp_hosts(body))

        return self._read(port_path(port, "dhcp"), parse)

    def _read(self, target: str, parse: Callable[[Fields], V]) -> V | None:
        try:
            body = self.client.get(target)
        except NsxNotFound:
            return None
        except NsxRefused as error:
            if error.status == 405:
                return None
            raise
        return replies.configuration(body, target, parse)

    def _change_singly(
        self,
        target: str,
        present: Mapping[str, V],
        wanted: Mapping[str, V],
        encode: Callable[[str, V], Json],
    ) -> bool:
        """Add and remove hosts one by one. Returns False if the whole list must be written.

        An entry cannot change in place: it is removed, then added.
        """
        keys = differing(present, wanted)
        changes = [("remove_host", (key, present[key])) for key in keys if key in present]
        changes += [("add_host", (key, wanted[key])) for key in keys if key in wanted]
        if len(changes) > max(_MOST_SINGLE_CHANGES, len(wanted) // _HOSTS_A_REQUEST):
            return False
        try:
            for action, host in changes:
                self.client.post(f"{target}?action={action}", encode(*host))
        except (NsxNotFound, NsxRefused, ReplyLost) as error:
            LOG.info("Writing the whole host list, since one entry failed: %s", error)
            return False
        return True


def _is_enabled(service: Fields) -> bool:
    return service.optional("enabled", as_bool) or False


def _is_patched(attachment: Fields) -> bool:
    return attachment.optional("type", as_text) == "PatchAttachment"


def _dhcp_host(mac_address: str, ip_address: str) -> Json:
    return {"mac_address": mac_address, "ip_address": ip_address}


def _metadata_host(ip_address: str, identity: Identity) -> Json:
    return {
        "instance_id": identity.instance_id,
        "tenant_id": identity.project_id,
        "ip_address": ip_address,
    }
