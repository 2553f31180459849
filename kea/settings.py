"""From the options of [kea] to checked values."""

import functools
import json
import posixpath
import socket
import ssl
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from urllib.parse import urlsplit

import netaddr
from oslo_config import cfg

from ..backend.kit import config_values
from ..conf import metadata_secret
from ..conf.loading import ConfigError
from ..db.server_records import digest_of
from ..haproxy import settings as haproxy_settings
from ..haproxy.settings import HaproxySettings
from ..model.capabilities import Capabilities

#: Neutron stores 4,095 characters of a heartbeat, and the rest of ours needs some of them.
_ROOM_IN_HEARTBEAT = 3000


@dataclass(frozen=True)
class KeaSettings:
    #: By IP version.
    urls: Mapping[int, Sequence[str]]
    physical_networks: tuple[str, ...]
    allowed_prefixes: tuple[str, ...] = ()
    deployment_id: str = "default"
    server_set: str = "kea"
    subnet_ids: range = range(1_000_000_000, 2_000_000_000)
    #: None saves only where Kea runs on a working copy.
    persist: bool | None = None
    timeout: float = 10
    connections: int = 10
    #: As USER:PASSWORD.
    login: str | None = field(default=None, repr=False)
    tls: ssl.SSLContext | None = None
    haproxy: HaproxySettings = field(default_factory=HaproxySettings)

    @property
    def server_ids(self) -> dict[str, str]:
        """Each URL, by a digest that is the same on each machine where it names the same server."""
        return {digest_of(_anywhere(url)): url for urls in self.urls.values() for url in urls}

    @property
    def proxy_ids(self) -> dict[str, str]:
        return {digest_of(_anywhere(name)): name for name in self.haproxy.sockets}

    @functools.cached_property
    def capabilities(self) -> Capabilities:
        return Capabilities(
            several_subnets=True,
            dhcpv6=bool(self.urls.get(6)),
            dhcpv6_is_optional=True,
            port_options=True,
            host_names=True,
            external_networks=True,
            routed_networks=True,
            metadata=bool(self.haproxy.physical_networks),
            metadata_physical_networks=self.haproxy.physical_networks,
            beside_ovn=True,
            needs_dhcp_port=False,
            writer_group=self.server_set,
            physical_networks=self.physical_networks,
            overlapping_subnets=False,
            allowed_prefixes=self.allowed_prefixes,
            servers=tuple(sorted(self.server_ids)),
            proxies=tuple(sorted(self.proxy_ids)),
        )


def from_config(conf: cfg.ConfigOpts) -> KeaSettings:
    options = conf.kea
    urls = {version: _urls(conf, f"dhcp{version}_urls") for version in (4, 6)}
    physical_networks = config_values.physical_networks(conf, "kea")
    for name, values in (("dhcp4_urls", urls[4]), ("physical_networks", physical_networks)):
        if not values:
            raise ConfigError(f"[kea] {name}: it is required")
    allowed_prefixes = tuple(map(_prefix, config_values.items(conf, "kea", "allowed_prefixes")))
    haproxy = haproxy_settings.from_config(conf)
    reported = physical_networks + allowed_prefixes + haproxy.physical_networks
    if len(json.dumps(reported)) > _ROOM_IN_HEARTBEAT:
        problem = f"they are too long for Neutron, which keeps {_ROOM_IN_HEARTBEAT} characters"
        raise ConfigError(f"[kea] physical_networks or allowed_prefixes: {problem}")
    if options.last_subnet_id < options.first_subnet_id:
        raise ConfigError("[kea] last_subnet_id: it is below first_subnet_id")
    if options.password and not options.username:
        raise ConfigError("[kea] password: it needs username")
    for name in ("username", "password"):
        if not (options[name] or "").isascii():
            raise ConfigError(f"[kea] {name}: use only ASCII, since Kea misreads UTF-8 in a login")
    return KeaSettings(
        urls,
        physical_networks,
        allowed_prefixes,
        conf.lsn.deployment_id,
        options.server_set or _name_of(urls[4]),
        range(options.first_subnet_id, options.last_subnet_id + 1),
        options.persist,
        options.timeout,
        conf.lsn.concurrent_connections,
        f"{options.username}:{options.password}" if options.username else None,
        _tls(conf),
        haproxy,
    )


def config_warnings(conf: cfg.ConfigOpts) -> Iterator[str]:
    if conf.kea.insecure:
        yield "[kea] insecure is on: whoever poses as a server gets the password"
    yield from haproxy_settings.config_warnings(conf)


def config_faults(conf: cfg.ConfigOpts) -> Iterator[str]:
    for url in (*_urls(conf, "dhcp4_urls"), *_urls(conf, "dhcp6_urls")):
        if url.startswith("http:") and not _is_loopback(url):
            yield (
                f"{url} has no TLS, so whoever is on the way to it can change what guests get; "
                "give Kea a certificate, and use https"
            )
    if haproxy_settings.from_config(conf).sockets:
        yield from metadata_secret.faults(conf)


def _urls(conf: cfg.ConfigOpts, name: str) -> list[str]:
    return list(dict.fromkeys(_url(name, item) for item in config_values.items(conf, "kea", name)))


def _url(name: str, item: str) -> str:
    if item.startswith(("/", "unix:/")):
        return "/" + posixpath.normpath(item.removeprefix("unix:")).lstrip("/")
    if "@" in item:
        raise ConfigError(f"[kea] {name}: put the login in username and password")
    try:
        parts = urlsplit(item)
        is_usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        is_usable = False
    if not is_usable:
        examples = "https://192.0.2.2:8004/, nor a path such as /run/kea/kea4-ctrl-socket"
        raise ConfigError(f"[kea] {name}: {item!r} is not a URL such as {examples}")
    return f"{parts.scheme}://{parts.netloc.lower()}{parts.path or '/'}"


def _prefix(item: str) -> str:
    try:
        prefix = netaddr.IPNetwork(item)
    except (netaddr.AddrFormatError, ValueError):
        prefix = None
    if prefix is None or "/" not in item or prefix.ip != prefix.network:
        raise ConfigError(f"[kea] allowed_prefixes: {item!r} is not a prefix such as 10.0.0.0/8")
    return str(prefix)


def _is_loopback(url: str) -> bool:
    host = urlsplit(url).hostname or ""
    return host in ("localhost", "::1") or host.startswith("127.")


def _anywhere(name: str) -> str:
    """A loopback address or a path names another server on each machine."""
    is_local = name.startswith("/") or _is_loopback(name if "//" in name else f"//{name}")
    return name + socket.gethostname() if is_local else name


def _name_of(urls: Sequence[str]) -> str:
    return "kea-" + digest_of(" ".join(sorted(map(_anywhere, urls))))


def _tls(conf: cfg.ConfigOpts) -> ssl.SSLContext:
    context = config_values.tls_context(conf, "kea")
    if conf.kea.insecure:
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    return context
