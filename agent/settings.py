"""From parsed options to the settings that each part is given."""

import ssl
from collections.abc import Iterator
from urllib.parse import urlsplit

import netaddr
from oslo_config import cfg

from ..conf import sources
from ..conf.loading import ConfigError
from ..conf.options import list_opts
from ..model.dhcp_options import (
    DhcpSettings,
    differences_from_neutron,
    domain_name_for,
    is_ipv4_address,
    lease_time_for,
)
from ..model.lsn import MetadataProxy
from ..model.serving import ServiceSettings
from ..nsx.settings import ConnectionSettings, Placement
from ..rpc.neutron import CloudFacts

#: Options of Neutron's old NSX plugin that stood in [DEFAULT], and that concerned its client.
_OLD_CLIENT_OPTIONS = ("req_timeout", "conn_idle_timeout")
_SHORT_RESYNC_SECONDS = 60


def require_host(conf: cfg.ConfigOpts) -> None:
    if not conf.host:
        raise ConfigError("host: it has no value, and the machine's name is no valid host name")


def service_settings(conf: cfg.ConfigOpts) -> ServiceSettings:
    metadata = conf.nsx_metadata
    return ServiceSettings(
        _dhcp_settings(conf),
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
    if 0 < conf.resync_interval < _SHORT_RESYNC_SECONDS:  # As dhcp_agent.ini often has it.
        yield (
            f"resync_interval is {conf.resync_interval} s, and unlike a DHCP agent we read every "
            "network each time"
        )
    yield from _differences_from_files(conf)
    yield from _ignored_options(conf)


def differences_from_server(conf: cfg.ConfigOpts, facts: CloudFacts | None) -> list[str]:
    """Beyond those that `doubtful_options` finds in the files."""
    if facts is None:
        return []
    ours, known = _dhcp_settings(conf), set(_differences_from_files(conf))
    found = differences_from_neutron(ours, facts.dns_domain, facts.dhcp_lease_duration)
    return [difference for difference in found if difference not in known]


def _differences_from_files(conf: cfg.ConfigOpts) -> Iterator[str]:
    yield from differences_from_neutron(
        _dhcp_settings(conf), conf.dns_domain, conf.dhcp_lease_duration
    )
    for name in ("enable_isolated_metadata", "force_metadata"):
        if conf[name] and not conf.nsx_metadata.enable_isolated_metadata:
            yield (
                f"{name} gives metadata to networks without a router, and LSNs give none "
                "([nsx_metadata] enable_isolated_metadata)"
            )


def _ignored_options(conf: cfg.ConfigOpts) -> Iterator[str]:
    """Those of an old nsx.ini, such as replication_mode, and those with a typing error."""
    known = {
        spelling
        for group, options in list_opts()
        for option in options
        for spelling in sources.spellings(group, option)
    }
    for setting in sources.settings(conf):
        is_ours = setting.section.startswith(("nsx", "nvp")) or (
            setting.section == "default" and setting.name in _OLD_CLIENT_OPTIONS
        )
        if is_ours and (setting.section, setting.name) not in known:
            yield f"[{setting.section}] {setting.name}, in {setting.source}, is ignored"


def _dhcp_settings(conf: cfg.ConfigOpts) -> DhcpSettings:
    """Neutron's values stand in for ours, so that a move changes nothing for guests."""
    dhcp = conf.nsx_dhcp
    name_servers = tuple(filter(None, dhcp.extra_domain_name_servers))
    for server in name_servers:
        if not is_ipv4_address(server):
            raise ConfigError(
                f"[nsx_dhcp] extra_domain_name_servers: {server!r} is not an IPv4 address"
            )

    def is_unset(name: str) -> bool:
        place = conf.get_location(name, "nsx_dhcp")
        return place is None or place.location is cfg.Locations.opt_default

    domain_name, lease_time = dhcp.domain_name, dhcp.default_lease_time
    if conf.dns_domain is not None and is_unset("domain_name"):
        domain_name = domain_name_for(conf.dns_domain)
    if conf.dhcp_lease_duration is not None and is_unset("default_lease_time"):
        lease_time = lease_time_for(conf.dhcp_lease_duration)
    return DhcpSettings(domain_name, lease_time, name_servers)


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
