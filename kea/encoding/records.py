"""Subnets, reservations and options as we put them into Kea, to and from its JSON.

Each carries our mark in its `user-context`. Whatever lacks the mark is the operator's.
"""

import hashlib
import json
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple, Self

Json = Mapping[str, Any]

MARK = "neutron-lsn"
#: Kea stores a longer DHCPv4 option, and then breaks off each reply that should have it.
LONGEST_OPTION = 253
#: The class of every client whose reservation has a `PortClass` or `Sizes`.
LABELLED = f"EXTERNAL_{MARK}"
_MAIN_SPACES = ("dhcp4", "dhcp6")
_IDENTIFIER_KINDS = ("hw-address", "client-id", "duid", "circuit-id", "flex-id")
_NO_ADDRESS = "0.0.0.0"


def digest_of(value: object, digits: int = 12) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:digits]


def mark_of(body: Json) -> Json:
    mark = body.get("user-context", {}).get(MARK)
    return mark if isinstance(mark, Mapping) else {}


def stamp_of(body: Json) -> str:
    """The generated id of the cloud that a subnet or a shared network belongs to, if it has one."""
    return str(mark_of(body).get("cloud", ""))


class Option(NamedTuple):
    code: int
    #: Always sent as hexadecimal: in text, Kea would act on commas, spaces and backslashes.
    data: bytes
    #: Only members of this class get the option. Commas divide several classes.
    client_class: str = ""
    #: For a suboption.
    space: str = ""
    always_send: bool = False
    never_send: bool = False

    def as_json(self) -> Json:
        optional = {
            "client-classes": self.client_class and self.client_class.split(","),
            "space": self.space,
            "always-send": self.always_send,
            "never-send": self.never_send,
        }
        body = {"code": self.code, "csv-format": False, "data": self.data.hex()}
        return body | {key: value for key, value in optional.items() if value}

    @classmethod
    def from_json(cls, body: Json) -> Self:
        text, space = body.get("data", ""), body.get("space", "")
        try:
            data = text.encode() if body.get("csv-format") else bytes.fromhex(text)
        except ValueError:  # Someone has edited it, so it only has to differ from ours.
            data = text.encode()
        return cls(
            body["code"],
            data,
            ",".join(body.get("client-classes", ())),
            "" if space in _MAIN_SPACES else space,
            body.get("always-send", False),
            body.get("never-send", False),
        )


def options_of(body: Json) -> frozenset[Option]:
    return frozenset(map(Option.from_json, body.get("option-data", ())))


def options_as_json(options: Iterable[Option]) -> list[Json]:
    return [option.as_json() for option in sorted(options)]


class PortOption(NamedTuple):
    """What one of a port's `extra_dhcp_opts` becomes. Kea takes or refuses it as a whole."""

    name: str
    parts: frozenset[Option]

    @property
    def digest(self) -> str:
        return digest_of(options_as_json(self.parts))


class PortClass(NamedTuple):
    """What a reservation cannot hold for some of its clients. All ports that need it share it."""

    #: The fixed class of those clients, or empty for all.
    client_class: str = ""
    next_server: str = ""
    boot_file: str = ""
    server_name: str = ""
    #: The codes of options that these clients must not get.
    withheld: tuple[int, ...] = ()
    #: Option 43, in hexadecimal.
    vendor_data: str = ""

    def as_json(self) -> Json:
        return json.loads(json.dumps({k: v for k, v in self._asdict().items() if v}))  # type: ignore[no-any-return]

    @classmethod
    def from_json(cls, body: Json) -> Self:
        known = cls(**{key: body[key] for key in cls._fields if key in body})
        return known._replace(withheld=tuple(known.withheld))


#: For each of a port's options: its code, its bytes in a reply, and whether it goes unasked.
Sizes = tuple[tuple[int, int, bool], ...]


def label_of(needed: PortClass | Sizes) -> str:
    """The reservation's client joins this class. With this prefix it needs no definition."""
    return f"{LABELLED}-{digest_of(tuple(needed), 24)}"


class Identifier(NamedTuple):
    kind: str
    #: Hexadecimal, in lower case and with colons, as a MAC is written.
    value: str


class Reservation(NamedTuple):
    identifier: Identifier
    #: None if the reservation is the operator's.
    port_id: str | None
    #: One for IPv4. For IPv6 any number, and none if it is stateless.
    addresses: tuple[str, ...] = ()
    hostname: str = ""
    next_server: str = _NO_ADDRESS
    boot_file: str = ""
    server_name: str = ""
    #: As read from Kea, they form one group without a name.
    options: tuple[PortOption, ...] = ()
    classes: tuple[PortClass, ...] = ()
    sizes: Sizes = ()
    #: Only with one of those two: whose share of the network's classes it uses.
    project_id: str = ""
    #: Several addresses, in the order in which Kea gives them. It is no reason for a write.
    order: tuple[str, ...] = ()

    def sent_options(self, refusals: Mapping[str, str]) -> frozenset[Option]:
        taken = (each for each in self.options if not (refusals and each.digest in refusals))
        return frozenset(part for each in taken for part in each.parts)

    def is_held_as(self, held: "Reservation", refusals: Mapping[str, str]) -> bool:
        is_alike = self._replace(options=(), order=()) == held._replace(options=(), order=())
        return is_alike and self.sent_options(refusals) == held.sent_options(refusals)

    def preferring(self, first: Iterable[str]) -> Self:
        """Kea gives a guest without a lease the first free address, whichever it asks for.

        If nothing speaks for another, that is the last, which dnsmasq would give.
        """
        if len(self.addresses) < 2:
            return self
        order = dict.fromkeys([*first, *self.order, *reversed(self.addresses)])
        return self._replace(order=tuple(each for each in order if each in self.addresses))

    def as_json(self, version: int, subnet_id: int, refusals: Mapping[str, str]) -> Json:
        """`refusals` says by digest why options are left out. Kea keeps it for the next agent."""
        mark: dict[str, Any] = {"port": self.port_id, **({"refused": refusals} if refusals else {})}
        body: dict[str, Any] = {
            "subnet-id": subnet_id,
            self.identifier.kind: self.identifier.value,
            "hostname": self.hostname,
            "option-data": options_as_json(self.sent_options(refusals)),
            "user-context": {MARK: mark},
        }
        if self.classes or self.sizes:
            mark["classes"] = [each.as_json() for each in self.classes]
            mark |= {"sizes": [list(each) for each in self.sizes], "project": self.project_id}
            of_sizes = [label_of(self.sizes)] if self.sizes else []
            body["client-classes"] = [LABELLED, *map(label_of, self.classes), *of_sizes]
        if version == 6:
            return body | {"ip-addresses": list(self.order or self.addresses)}
        return body | {
            **({"ip-address": self.addresses[0]} if self.addresses else {}),
            "next-server": self.next_server,
            "boot-file-name": self.boot_file,
            "server-hostname": self.server_name,
        }

    @classmethod
    def from_json(cls, body: Json) -> Self:
        kind = next(kind for kind in _IDENTIFIER_KINDS if kind in body)
        addresses = body.get("ip-addresses") or [body.get("ip-address", _NO_ADDRESS)]
        options, mark, labels = options_of(body), mark_of(body), body.get("client-classes", ())
        classes = map(PortClass.from_json, mark.get("classes", ()))
        sizes = tuple(map(tuple, mark.get("sizes", ())))
        return cls(
            Identifier(kind, bytes.fromhex(body[kind].replace(":", "")).hex(":")),
            mark.get("port"),
            tuple(sorted(address for address in addresses if address != _NO_ADDRESS)),
            body.get("hostname", ""),
            body.get("next-server", _NO_ADDRESS),
            body.get("boot-file-name", ""),
            body.get("server-hostname", ""),
            (PortOption("", options),) if options else (),
            tuple(each for each in classes if label_of(each) in labels),
            sizes if sizes and label_of(sizes) in labels else (),
            mark.get("project", ""),
            tuple(addresses) if len(addresses) > 1 else (),
        )


class KeaSubnet(NamedTuple):
    """A subnet without its reservations, and without its id, which each server may choose."""

    cidr: str
    #: The name of the shared network that stands for its link.
    link: str
    options: frozenset[Option]
    #: The rest of its JSON.
    parameters: Json

    @property
    def version(self) -> int:
        return 6 if ":" in self.cidr else 4

    def as_json(self, version: int, subnet_id: int) -> Json:
        own = {"id": subnet_id, "subnet": self.cidr, "option-data": options_as_json(self.options)}
        return {f"subnet{version}": [{**self.parameters, **own}]}

    def is_held_as(self, body: Json) -> bool:
        """Kea adds what the subnet inherits, so only what we set is compared."""
        is_alike = all(body.get(key) == value for key, value in self.parameters.items())
        return is_alike and self.options == options_of(body)
