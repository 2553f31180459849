"""From the options of [kea] to checked values."""

import hashlib
import json
import socket
import ssl
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from urllib.parse import urlsplit

import netaddr
from oslo_config import cfg

from ..conf import lsn_options
from ..conf.loading import ConfigError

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
    persist: bool = False
    timeout: float = 10
    connections: int = 10
    #: As USER:PASSWORD.
    login: str | None = field(default=None, repr=False)
    tls: ssl.SSLContext | None = None


def from_config(conf: cfg.ConfigOpts) -> KeaSettings:
    options = conf.kea
    urls = {version: _urls(conf, f"dhcp{version}_urls") for version in (4, 6)}
    physical_networks = _items(conf, "physical_networks")
    for name, values in (("dhcp4_urls", urls[4]), ("physical_networks", physical_networks)):
        if not values:
            raise ConfigError(f"[kea] {name}: it is required")
    for name in filter(lambda name: ":" in name, physical_networks):  # As ML2's options have it.
        raise ConfigError(f"[kea] physical_networks: write {name!r} without a bridge or a range")
    allowed_prefixes = tuple(map(_prefix, _items(conf, "allowed_prefixes")))
    if len(json.dumps(physical_networks + allowed_prefixes)) > _ROOM_IN_HEARTBEAT:
        problem = f"they are too long for Neutron, which keeps {_ROOM_IN_HEARTBEAT} characters"
        raise ConfigError(f"[kea] physical_networks or allowed_prefixes: {problem}")
    if options.last_subnet_id < options.first_subnet_id:
        raise ConfigError("[kea] last_subnet_id: it is below first_subnet_id")
    for name, needed in (("password", "username"), ("key_file", "cert_file")):
        if options[name] and not options[needed]:
            raise ConfigError(f"[kea] {name}: it needs {needed}")
    for name in ("username", "password"):
        if not (options[name] or "").isascii():
            raise ConfigError(f"[kea] {name}: use only ASCII, since Kea misreads UTF-8 in a login")
    return KeaSettings(
        urls,
        physical_networks,
        allowed_prefixes,
        lsn_options.value(conf, "lsn", "deployment_id"),
        options.server_set or _name_of(urls[4]),
        range(options.first_subnet_id, options.last_subnet_id + 1),
        options.persist,
        options.timeout,
        lsn_options.value(conf, "lsn", "concurrent_connections"),
        f"{options.username}:{options.password}" if options.username else None,
        _tls(conf),
    )


def config_warnings(conf: cfg.ConfigOpts) -> Iterator[str]:
    if conf.kea.insecure:
        yield "[kea] insecure is on: whoever poses as a server gets the password"
    for url in (*_urls(conf, "dhcp4_urls"), *_urls(conf, "dhcp6_urls")):
        if url.startswith("http:") and not _is_loopback(url):
            yield f"{url} has no TLS, so whoever is on the way to it can change what guests get"


def _items(conf: cfg.ConfigOpts, name: str) -> tuple[str, ...]:
    items = tuple(dict.fromkeys(filter(None, conf.kea[name])))
    for item in items:
        if len(item.split()) > 1 or not item.isprintable() or set(item) & set("\"';#\u201c\u201d"):
            problem = "is not one item; put commas between items, with no quotes and no comment"
            raise ConfigError(f"[kea] {name}: {item.rpartition('@')[2]!r} {problem}")
    return items


def _urls(conf: cfg.ConfigOpts, name: str) -> list[str]:
    return list(dict.fromkeys(_url(name, item) for item in _items(conf, name)))


def _url(name: str, item: str) -> str:
    if "@" in item:
        raise ConfigError(f"[kea] {name}: put the login in username and password")
    try:
        parts = urlsplit(item)
        is_usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        is_usable = False
    if not is_usable:
        raise ConfigError(f"[kea] {name}: {item!r} is not a URL such as http://127.0.0.1:8004/")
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


def _name_of(urls: Sequence[str]) -> str:
    """A loopback URL names another server on each machine."""
    servers = sorted(url + socket.gethostname() if _is_loopback(url) else url for url in urls)
    return "kea-" + hashlib.sha256(" ".join(servers).encode()).hexdigest()[:12]


def _tls(conf: cfg.ConfigOpts) -> ssl.SSLContext:
    options, name = conf.kea, "ca_file"
    try:
        context = ssl.create_default_context(cafile=options.ca_file or None)
        name = "cert_file"
        if options.cert_file:  # Without a password, OpenSSL would ask the terminal for one.
            context.load_cert_chain(options.cert_file, options.key_file or None, password="")
    except OSError as error:
        key = " with its key" if name == "cert_file" else ""
        raise ConfigError(f"[kea] {name}: cannot use {options[name]}{key}: {error}") from None
    if options.insecure:
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    return context
