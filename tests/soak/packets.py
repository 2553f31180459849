"""The steps of a guest's life as DHCP messages, and what an answer means to it."""

import hashlib
import itertools
from typing import NamedTuple

from tools.lab.network import dhcp_client as dhcp

_KINDS_6 = {"discover": "Solicit", "reboot": "Confirm"}
_transactions = itertools.count(1)


class Client(NamedTuple):
    version: int
    mac: str
    instance: str


class Answer(NamedTuple):
    server: object
    text: str
    granted: tuple
    #: Whether the guest must give up the address that it has asked about.
    refuses: bool

    def __str__(self):
        return f"{self.text} from {self.server}"


def build(client, step, address, server_id):
    """The transaction's id, and the message."""
    transaction = next(_transactions).to_bytes(4 if client.version == 4 else 3)
    if client.version == 6:
        # Each instance has a DUID of its own, which does not show the MAC.
        duid = b"\0\4" + hashlib.sha256(client.instance.encode()).digest()[:16]
        held = [] if step == "discover" else [address]
        options = {1: duid, 2: server_id, 3: dhcp.ia_na(1, *held), 8: bytes(2)}
        return transaction, dhcp.build_ipv6(_KINDS_6.get(step, step.title()), transaction, options)
    kind = step.upper() if step in ("discover", "decline") else "REQUEST"
    if step in ("renew", "rebind"):
        return transaction, dhcp.build_ipv4(kind, client.mac, transaction, ciaddr=address, flags=0)
    options = {} if step == "discover" else {50: dhcp.packed(address), 54: server_id}
    return transaction, dhcp.build_ipv4(kind, client.mac, transaction, options)


def transaction_of(version, message):
    return message[4:8] if version == 4 else message[1:4]


def answer_in(version, message, address, servers):
    if version == 4:
        found = dhcp.parse_ipv4(message)
        kind, server = dhcp.kind_of(found), servers[found[54]]
        if kind == "NAK":
            return Answer(server, "a NAK", (), True)
        given = found["address"]
        return Answer(server, f"{kind} {given}", (given,), kind == "ACK" and given != address)
    found, binding = dhcp.parse_ipv6(message), dhcp.bindings_ipv6(message).get(1)
    kind, server = dhcp.KINDS_6[message[0]], servers[found[2]]
    if binding is None:  # As to a Confirm.
        status = dhcp.status_of(found)
        return Answer(server, f"{kind} with status {status}", (), status != 0)
    lifetimes = {each: valid for each, (_, valid) in binding["addresses"].items()}
    granted = tuple(each for each in lifetimes if lifetimes[each])
    text = ", ".join(f"{each} with lifetime {valid}" for each, valid in lifetimes.items())
    text = f"{kind} {text}" if text else f"{kind} with status {binding['status']}"
    return Answer(server, text, granted, address not in granted)
