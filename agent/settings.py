"""From parsed options to the settings of DHCP and metadata, and warnings about those options."""

import functools
from collections.abc import Iterator

from oslo_config import cfg

from ..backend.loader import load_backend_class
from ..conf import lsn_options, our_lines, sources
from ..conf.loading import ConfigError
from ..model.capabilities import DEFAULT_CAPABILITIES, Capabilities
from ..model.dhcp_options import (
    DhcpSettings,
    differences_from_neutron,
    domain_name_for,
    is_ipv4_address,
    lease_time_for,
)
from ..model.lsn import MetadataProxy
from ..model.serving import ServiceSettings
from ..rpc.plugin_api import CloudFacts

_SHORT_RESYNC_SECONDS = 60


def require_host(conf: cfg.ConfigOpts) -> None:
    if not conf.host:
        raise ConfigError("host: it has no value, and the machine's name is no valid host name")


def service_settings(conf: cfg.ConfigOpts, facts: CloudFacts | None = None) -> ServiceSettings:
    metadata = conf.lsn_metadata
    proxy = MetadataProxy(
        enabled=True,
        server_address=metadata.metadata_server_address,
        server_port=metadata.metadata_server_port,
        secret=metadata.metadata_shared_secret,
    )
    is_isolated = metadata.enable_isolated_metadata
    is_said = lsn_options.is_set(conf, "lsn_metadata", "enable_isolated_metadata")
    return ServiceSettings(
        _dhcp_settings(conf, facts), proxy, is_isolated, is_isolated or not is_said
    )


def config_warnings(
    conf: cfg.ConfigOpts, capabilities: Capabilities = DEFAULT_CAPABILITIES
) -> Iterator[str]:
    """About values that are valid, but probably not meant."""
    yield from load_backend_class(conf.lsn.backend).config_warnings(conf)
    if 0 < conf.resync_interval < _SHORT_RESYNC_SECONDS:  # As dhcp_agent.ini often has it.
        yield (
            f"resync_interval is {conf.resync_interval} s, and unlike a DHCP agent we read every "
            "network each time"
        )
    yield from _differences(conf, None)
    yield from _metadata_differences(conf, capabilities)
    yield from map(our_lines.is_ignored, our_lines.ignored(conf))


def differences_from_server(conf: cfg.ConfigOpts, facts: CloudFacts | None) -> list[str]:
    """What guests would notice, beyond what `config_warnings` has found in the files."""
    if facts is None:
        return []
    known = set(_differences(conf, None))
    found = _differences(conf, facts)
    return [difference for difference in found if difference not in known]


def _metadata_differences(conf: cfg.ConfigOpts, capabilities: Capabilities) -> Iterator[str]:
    proxied = set(capabilities.metadata_physical_networks)  # There, no Neutron router is needed.
    needs_no_router = proxied and proxied.issuperset(capabilities.physical_networks)
    for name in ("enable_isolated_metadata", "force_metadata"):
        if conf[name] and not (service_settings(conf).isolated_metadata or needs_no_router):
            option = sources.as_spelled(conf, "lsn_metadata", "enable_isolated_metadata")
            problem = f"{name} gives metadata to networks without a router, and LSNs give none"
            yield f"{problem} ({option})"


def _differences(conf: cfg.ConfigOpts, facts: CloudFacts | None) -> Iterator[str]:
    spell, neutron = functools.partial(sources.as_spelled, conf, "lsn_dhcp"), facts or conf
    ours = _dhcp_settings(conf, facts)
    return differences_from_neutron(ours, neutron.dns_domain, neutron.dhcp_lease_duration, spell)


def _dhcp_settings(conf: cfg.ConfigOpts, facts: CloudFacts | None) -> DhcpSettings:
    """Where ours are unset, the server's values count, or without our plugin those in our files."""
    dhcp = conf.lsn_dhcp
    is_set = functools.partial(lsn_options.is_set, conf, "lsn_dhcp")
    name_servers = tuple(filter(None, dhcp.extra_domain_name_servers))
    for server in name_servers:
        if not is_ipv4_address(server):
            option = sources.as_spelled(conf, "lsn_dhcp", "extra_domain_name_servers")
            raise ConfigError(f"{option}: {server!r} is not an IPv4 address")
    domain_name, lease_time = dhcp.domain_name, dhcp.default_lease_time
    neutron = facts or conf
    if neutron.dns_domain is not None and not is_set("domain_name"):
        domain_name = domain_name_for(neutron.dns_domain)
    if neutron.dhcp_lease_duration is not None and not is_set("default_lease_time"):
        lease_time = lease_time_for(neutron.dhcp_lease_duration)
    return DhcpSettings(domain_name, lease_time, name_servers)
