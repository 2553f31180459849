"""From the options of the back end `nsx` to its manager."""

import ssl
from collections.abc import Iterator
from urllib.parse import urlsplit

import netaddr
from oslo_config import cfg

from ..conf import metadata_secret, our_lines, sources
from ..conf.loading import ConfigError
from ..db.database import Database
from .client import NsxClient
from .persistent import PersistentLsnManager
from .records import LsnRecords
from .settings import ConnectionSettings, Placement

#: Options that the client of Neutron's VMware plugin had in [DEFAULT], and ours has not.
_OLD_CLIENT_OPTIONS = ("req_timeout", "conn_idle_timeout")


def open_lsns(conf: cfg.ConfigOpts, database: Database) -> PersistentLsnManager:
    return PersistentLsnManager(
        NsxClient(connection_settings(conf)),
        placement(conf),
        LsnRecords(database),
        sync_on_missing_data=conf.nsx_lsn.sync_on_missing_data,
        host=conf.host,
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
        connections=conf.lsn.concurrent_connections,
        verify=_verification(conf),
    )


def placement(conf: cfg.ConfigOpts) -> Placement:
    if not conf.default_service_cluster_uuid:
        raise ConfigError("default_service_cluster_uuid: it is required unless agent_mode is agent")
    return Placement(
        service_cluster_id=conf.default_service_cluster_uuid,
        transport_zone_id=conf.default_tz_uuid or None,
        transport_type=conf.nsx.default_transport_type,
        deployment_id=conf.lsn.deployment_id,
    )


def config_warnings(conf: cfg.ConfigOpts) -> Iterator[str]:
    if conf.nsx.metadata_mode:
        yield f"{sources.as_spelled(conf, 'nsx', 'metadata_mode')} has no effect on LSN networks"
    if conf.nsx_insecure:
        yield "nsx_insecure is on: whoever poses as a controller gets the NSX password"
    for line in sources.settings(conf):
        if line.section == "default" and line.name in _OLD_CLIENT_OPTIONS:
            yield our_lines.is_ignored(line)


def config_faults(conf: cfg.ConfigOpts) -> Iterator[str]:
    option = "lsn_metadata", "metadata_server_address"
    if netaddr.IPAddress(address := conf.lsn_metadata.metadata_server_address).is_loopback():
        yield (
            f"{sources.as_spelled(conf, *option)} is {address}, which NSX cannot reach, so guests "
            "get no metadata; give the address of Nova's metadata server"
        )
    yield from metadata_secret.faults(conf)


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
