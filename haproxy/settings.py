"""From the options of [haproxy] to checked values."""

import ssl
from collections.abc import Iterator
from dataclasses import dataclass
from urllib.parse import urlsplit

from oslo_config import cfg

from ..backend.kit import config_values
from ..conf.loading import ConfigError

#: With Neutron's defaults, a dead agent's networks get another after 150 s, or up to 37 s more.
_FAILOVER_SECONDS = 210


@dataclass(frozen=True)
class HaproxySettings:
    #: Each is a path, or HOST:PORT.
    sockets: tuple[str, ...] = ()
    physical_networks: tuple[str, ...] = ()
    #: In seconds. 0 stands for no limit.
    identity_ttl: int = 600
    timeout: float = 3
    tls: ssl.SSLContext | None = None


def from_config(conf: cfg.ConfigOpts) -> HaproxySettings:
    options, sockets = conf.haproxy, config_values.items(conf, "haproxy", "sockets")
    physical_networks = config_values.physical_networks(conf, "haproxy")
    if physical_networks and not sockets:
        raise ConfigError("[haproxy] physical_networks: it needs sockets")
    remote = [host_and_port(name) for name in sockets if not name.startswith("/")]
    if remote and not options.cert_file:
        raise ConfigError("[haproxy] sockets: a proxy at HOST:PORT needs TLS, and so cert_file")
    if 0 < options.identity_ttl < 3:  # The agent vouches once a second at most.
        raise ConfigError("[haproxy] identity_ttl: give at least 3 seconds, or 0 for no limit")
    tls = config_values.tls_context(conf, "haproxy") if remote else None
    return HaproxySettings(sockets, physical_networks, options.identity_ttl, options.timeout, tls)


def config_warnings(conf: cfg.ConfigOpts) -> Iterator[str]:
    settings = from_config(conf)
    if not settings.sockets:
        return
    if not settings.physical_networks:
        yield "[haproxy] physical_networks is empty, so no guest gets metadata"
    for name in settings.physical_networks:
        if name not in conf.kea.physical_networks:
            yield f"guests on {name} get no metadata, since [kea] physical_networks lacks it"
    if 0 < settings.identity_ttl < _FAILOVER_SECONDS:
        yield "[haproxy] identity_ttl is so short that guests can lose metadata during a failover"


def host_and_port(name: str) -> tuple[str, int]:
    try:
        parts = urlsplit(f"//{name}")
        if parts.hostname and parts.port and parts.netloc == name and "@" not in name:
            return parts.hostname.encode("idna").decode(), parts.port
    except ValueError:
        pass
    problem = "is neither a path such as /run/haproxy/lsn.sock, nor HOST:PORT"
    raise ConfigError(f"[haproxy] sockets: {name!r} {problem}")
