"""Reading and validating the [netbox] section. neutron-server does not validate it for us."""

import re
import urllib.parse
import uuid
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from oslo_config import cfg

from ..errors import DriverMisconfigured
from .mapping import Labelling, Mapping, project_key
from .options import NETBOX
from .texts import is_dns_name

_EVERY_EXTERNAL_NETWORK = "external"


@dataclass(frozen=True)
class Connection:
    url: str
    token: str = field(repr=False)
    #: The `verify` argument of requests: a boolean, or the path of a CA bundle.
    verify: bool | str
    timeout: float


@dataclass(frozen=True)
class Settings:
    connection: Connection
    deployment_id: str
    mapping: Mapping
    labelling: Labelling = field(default_factory=Labelling)
    #: Values for the operator's own custom fields, as typed.
    custom_fields: dict[str, str] = field(default_factory=dict)

    @classmethod
    def read(cls, conf: cfg.ConfigOpts) -> Self:
        # Register only once: each registration clears neutron-server's whole option cache.
        if NETBOX[-1].dest not in getattr(conf, "netbox", ()):
            conf.register_opts(NETBOX, "netbox")
        values = {option.dest: _value(conf, option) for option in NETBOX}
        connection = Connection(
            _url(values["url"]),
            _token(values["token"]),
            False if values["insecure"] else _ca_file(values["ca_file"]),
            values["timeout"],
        )
        return cls(
            connection,
            _deployment_id(values["deployment_id"]),
            _mapping(values),
            _labelling(values),
            _custom_fields(values["custom_fields"]),
        )


def _value(conf: cfg.ConfigOpts, option: cfg.Opt) -> Any:
    try:
        value = conf.netbox[option.dest]
    except cfg.Error as error:
        raise _wrong(option.dest, "it cannot be read" if option.secret else str(error)) from None
    if value is None and option.default is not None:
        raise _wrong(option.dest, "it has no value")
    return value


def _url(text: str | None) -> str:
    if not re.fullmatch(r"https?://[^\s@?#/]+(/[^\s@?#]*)?", text or "", re.IGNORECASE):
        raise _wrong("url", "give NetBox's address as https://HOST[:PORT][/PATH], with no login")
    try:
        parts = urllib.parse.urlsplit(str(text))
        _ = parts.port
    except ValueError as error:
        raise _wrong("url", str(error)) from None
    return parts.geturl().rstrip("/").removesuffix("/api")


def _token(text: str | None) -> str:
    # NetBox shows a new token with its "Bearer" or "Token" prefix, which is often pasted too.
    match = re.fullmatch(r"(?:Bearer +|Token +)?([!-~]+)", text or "")
    if not match:
        raise _wrong("token", "give one of NetBox's API tokens, as nbt_KEY.SECRET")
    return match[1]


def _ca_file(path: str | None) -> bool | str:
    try:
        if path:
            Path(path).open("rb").close()
    except OSError as error:
        raise _wrong("ca_file", f"{path}: {error.strerror}") from None
    return path or True


def _deployment_id(text: str) -> str:
    # The id becomes part of a custom field's name, so NetBox's naming rules apply.
    if not re.fullmatch(r"[a-z0-9]+(_[a-z0-9]+)*", text) or len(text) > 30:
        problem = f"{text!r} is not up to 30 small letters, digits and single underscores"
        raise _wrong("deployment_id", problem)
    return text


def _mapping(values: dict[str, Any]) -> Mapping:
    networks = {text.lower() for text in values["only_networks"]}
    vrfs = {_id("vrfs", key): _vrf("vrfs", name) for key, name in values["vrfs"].items()}
    return Mapping(
        only_ids=_ids("only_networks", networks - {_EVERY_EXTERNAL_NETWORK})
        | _ids("only_subnet_pools", values["only_subnet_pools"])
        | _ids("only_address_scopes", values["only_address_scopes"]),
        only_external=_EVERY_EXTERNAL_NETWORK in networks,
        default_vrf=_vrf("default_vrf", values["default_vrf"]),
        vrfs=vrfs,
    )


def _labelling(values: dict[str, Any]) -> Labelling:
    tenants = _pairs("tenants", values["tenants"])
    return Labelling(
        tenants={project_key(project_id): tenant for project_id, tenant in tenants.items()},
        dns_domains=tuple(_domain(text) for text in values["dns_domains"] if text),
        vlan_groups=_pairs("vlan_groups", values["vlan_groups"]),
    )


def _pairs(option: str, pairs: dict[str, str]) -> dict[str, str]:
    for key, value in pairs.items():
        if not value:
            raise _wrong(option, f"{key!r} has nothing after its colon")
    return {key: value.replace("\xa0", " ") for key, value in pairs.items()}  # As pasted.


def _domain(text: str) -> str:
    domain = text.lower().strip(".")
    if not is_dns_name(domain):
        raise _wrong("dns_domains", f"{text!r} is not a domain name; separate several with commas")
    return domain


def _custom_fields(pairs: dict[str, str]) -> dict[str, str]:
    for name in pairs:
        if name.startswith("neutron_"):
            raise _wrong("custom_fields", f"{name} is the driver's own field")
    return _pairs("custom_fields", pairs)


def _ids(option: str, texts: Iterable[str]) -> frozenset[str]:
    return frozenset(_id(option, text) for text in texts if text)


def _id(option: str, text: str) -> str:
    try:
        return str(uuid.UUID(text))
    except ValueError:  # A name would silently match nothing.
        raise _wrong(option, f"{text!r} is not a UUID") from None


def _vrf(option: str, name: str) -> str:
    if not name:
        raise _wrong(option, "give the name of a VRF, or the word global")
    return name


def _wrong(option: str, problem: str) -> DriverMisconfigured:
    return DriverMisconfigured(f"[netbox] {option}: {problem}")
