"""From parsed options to the settings that each part is given."""

import ssl
from collections.abc import Iterator
from urllib.parse import urlsplit

import netaddr
from oslo_config import cfg

from ..conf.loading import ConfigError
from ..model.dhcp_options import DhcpSettings, is_ipv4_address
from ..model.lsn import MetadataProxy
from ..model.serving import ServiceSettings
from ..nsx.settings import ConnectionSettings, Placement


def service_settings(conf: cfg.ConfigOpts) -> ServiceSettings:
    dhcp, metadata = conf.nsx_dhcp, conf.nsx_metadata
    name_servers = tuple(filter(None, dhcp.extra_domain_name_servers))
    for server in name_servers:
        if not is_ipv4_address(server):
            raise ConfigError(
                f"[nsx_dhcp] extra_domain_name_servers: {server!r} is not an IPv4 address"
            )
    return ServiceSettings(
        DhcpSettings(dhcp.domain_name, dhcp.default_lease_time, name_servers),
        MetadataProxy(
            enabled=True,
            server_address=metadata.metadata_server_address,
            server_port=metadata.metadata_server_port,
            secret=metadata.metadata_shared_secret,
        ),
        metadata.enable_isolated_metadata,
    )


def connection_settings(conf: cfg.ConfigOpts) -> ConnectionSettings:
    controllers = tuple(map(_controller_url, filter(None, conf.nsx_controllers)))
    if not controllers:
        raise ConfigError("nsx_controllers: it is required unless agent_mode is agent")
    return ConnectionSettings(
        controllers=controllers,
        user=conf.nsx_user,
        password=conf.nsx_password,
        timeout=conf.http_timeout,
        retries=conf.retries,
        redirects=conf.redirects,
        connections=conf.nsx.concurrent_connections,
        verify=_verification(conf),
    )


def placement(conf: cfg.ConfigOpts) -> Placement:
    if not conf.default_service_cluster_uuid:
        raise ConfigError("default_service_cluster_uuid: it is required unless agent_mode is agent")
    return Placement(
        service_cluster_id=conf.default_service_cluster_uuid,
        transport_zone_id=conf.default_tz_uuid or None,
        transport_type=conf.nsx.default_transport_type,
        deployment_id=conf.nsx.deployment_id,
    )


def doubtful_options(conf: cfg.ConfigOpts) -> Iterator[str]:
    if conf.nsx.metadata_mode:
        yield "[nsx] metadata_mode has no effect on LSN networks"
    address = conf.nsx_metadata.metadata_server_address
    if netaddr.IPAddress(address).is_loopback():
        yield f"[nsx_metadata] metadata_server_address is {address}, which NSX cannot reach"
    if conf.nsx_insecure:
        yield "nsx_insecure is on: whoever poses as a controller gets the NSX password"


def _controller_url(entry: str) -> str:
    if "@" in entry:
        raise ConfigError("nsx_controllers: put the account in nsx_user and nsx_password")
    try:
        parts = urlsplit(entry if "://" in entry else f"https://{entry}")
        usable = (
            parts.scheme in ("http", "https")
            and parts.hostname
            and parts.port != 0
            and parts.path.rstrip("/") in ("", "/ws.v1")
            and len(entry.split()) == 1
        )
    except ValueError:
        usable = False
    if not usable:
        raise ConfigError(f"nsx_controllers: {entry!r} is neither host[:port] nor a URL")
    return f"{parts.scheme}://{parts.netloc}"


def _verification(conf: cfg.ConfigOpts) -> bool | str:
    if conf.nsx_insecure:
        return False
    if not conf.nsx_ca_file:
        return True
    try:
        ssl.create_default_context(cafile=conf.nsx_ca_file)
    except OSError as error:
        raise ConfigError(f"nsx_ca_file: cannot use {conf.nsx_ca_file}: {error}") from None
    return str(conf.nsx_ca_file)
