"""A guest of one row: the steps from which a history is made, and the record of its replies."""

import contextlib
import copy
import os
import queue
import socket
import time
from collections import Counter

from tests.dhcp_table.cloud import addresses_of, extra_dhcp_opts
from tools.lab.network import dhcp_client as wire
from tools.lab.network.dhcp_client import packed

_PATIENCE, _GRACE = 0.5, 0.25
#: Options that say who answered, or that only relays see.
_NOT_COMPARED = {4: (52, 53, 54, 82), 6: (2, 3, 13, "address", "times")}


class Guest:
    def __init__(self, site, port, client, relay, transcript):
        """`site` is a `run.Site`. `transcript` gets each step's reply, or None, by its name."""
        self.site, self.transcript = site, transcript
        self.network, self.port, self.client, self.relay = site.network, port, client, relay
        self.mac_address = port["mac_address"]
        #: What it last leased. At first, what it would have from another server.
        self.address = max(addresses_of(port, 4), default=None)
        self.addresses_6 = dict(
            zip(client.iaids, sorted(addresses_of(port, 6))[::-1], strict=False)
        )
        self.server_ids = {}

    def boot(self, step="boot"):
        if offer := self.ask(f"{step}: DISCOVER", "DISCOVER"):
            chosen = {50: packed(offer["address"]), 54: self.server_ids[4]}
            self.ask(step, "REQUEST", chosen)

    def reboot(self, step="reboot"):
        self.ask(step, "REQUEST", {50: packed(self.address)})

    def renew(self, step="renew"):
        self.ask(step, "REQUEST", unicast=True, ciaddr=self.address, flags=0)

    def rebind(self, step="rebind"):
        self.ask(step, "REQUEST", ciaddr=self.address, flags=0)

    def inform(self, step="inform"):
        self.ask(step, "INFORM", ciaddr=self.address, flags=0)

    def bootp(self, step="BOOTP"):
        self.ask(step, "BOOTP", {55: None, 57: None})

    def release(self, of=None):
        """With `of`, it is forged in that guest's name."""
        of, options = of or self, {54: self.server_ids.get(4), 55: None, 57: None}
        self.tell(of.message("RELEASE", options, ciaddr=of.address), unicast=True)

    def decline(self, of=None):
        of, options = of or self, {54: self.server_ids.get(4), 55: None, 57: None}
        self.tell(of.message("DECLINE", options | {50: packed(of.address)}))

    def boot_6(self, step="boot"):
        wanted = [wire.ia_na(iaid) for iaid in self.client.iaids]
        offer = self.ask_6(f"{step}: Solicit", "Solicit", {3: wanted})
        if offer and offer["kind"] == "Advertise" and is_granted(offer):
            self.extend_6("Request", step)

    def persist(self, version):
        """Ask for an address as often as a real client would. It leaves no record."""
        until = time.monotonic() + self.site.server.seconds_to_free_a_lease
        probe = copy.copy(self)
        while time.monotonic() < until:
            probe.transcript = {}
            wanted = {3: [wire.ia_na(iaid) for iaid in self.client.iaids]}
            if is_granted(
                probe.ask("", "DISCOVER") if version == 4 else probe.ask_6("", "Solicit", wanted)
            ):
                return
            time.sleep(0.5)

    def extend_6(self, kind, step=None):
        """Any message that names its addresses: Renew, Rebind, Confirm, Release or Decline."""
        named = [wire.ia_na(iaid, address) for iaid, address in self.addresses_6.items()]
        server = None if kind in ("Rebind", "Confirm") else self.server_ids.get(6)
        self.ask_6(step or kind, kind, {2: server, 3: named})

    def inform_6(self, step="inform"):
        self.ask_6(step, "Information-request")

    def change_port(self, on=None, options=None, options_6=None, **fields):
        """It returns once the server has the change. With `on`, the port gets new addresses."""
        with self.network.lock:
            if on:
                fields["fixed_ips"] = [self.network.allocate_anew(self.port, name) for name in on]
            if options is not None or options_6 is not None:
                fields["extra_dhcp_opts"] = extra_dhcp_opts(options, options_6)
            self.port.update(fields)
        self.site.update()

    def delete_port(self):
        with self.network.lock:
            del self.network.ports[self.port["id"]]
        self.site.update()

    def message(self, kind, options=None, **header):
        options = self.client.all_options(4, self.mac_address) | (options or {})
        header = {"mac_address": self.mac_address} | self.client.header | header
        return wire.build_ipv4(kind, transaction=os.urandom(4), options=options, **header)

    def message_6(self, kind, options=None):
        options = self.client.all_options(6, self.mac_address) | (options or {})
        return wire.build_ipv6(kind, os.urandom(3), options)

    def ask(self, step, kind, options=None, unicast=False, **header):
        seen = None
        if reply := self.exchange(4, self.message(kind, options, **header), unicast):
            parsed = wire.parse_ipv4(reply)
            self.server_ids[4] = parsed.get(54) or self.server_ids.get(4)
            seen = _compared(4, parsed) | {"kind": wire.kind_of(parsed)}
            if packed(seen["next server"]) == self.server_ids[4]:
                seen["next server"] = "the DHCP server"
            if seen["address"] != "0.0.0.0" and seen["kind"] != "OFFER":
                self.address = seen["address"]
        return self._note(step, seen)

    def ask_6(self, step, kind, options=None):
        seen = None
        if reply := self.exchange(6, self.message_6(kind, options)):
            parsed, bindings = wire.parse_ipv6(reply), wire.bindings_ipv6(reply)
            self.server_ids[6] = parsed[2]
            listed = list(wire.options_6(reply[4:]))
            for code, count in Counter(code for code, _ in listed).items():
                if count > 1:
                    parsed[code] = sorted(data for each, data in listed if each == code)
            seen = _compared(6, parsed) | {"kind": wire.KINDS_6[reply[0]]}
            seen |= {"status": wire.status_of(parsed)}
            # These come back as they were sent.
            seen[1] = seen[1] == self.client.all_options(6, self.mac_address)[1]
            order = {iaid: number for number, iaid in enumerate(self.client.iaids, 1)}
            for iaid, binding in bindings.items():
                number = order.get(iaid, f"unasked {iaid}")
                seen[f"T1 of IA {number}"], seen[f"T2 of IA {number}"] = binding.pop("timers")
                seen[f"IA {number}"] = binding
            if leased := _leased(bindings):
                self.addresses_6 = leased
        return self._note(step, seen)

    def tell(self, *messages, version=4, unicast=False):
        """For messages that need no reply. It returns once the server has dealt with them."""
        for message in messages:
            self._send(version, message, unicast)
        self.site.catch_up(version)

    def exchange(self, version, message, unicast=False, tries=2):
        """The reply's bytes. Silence counts only once the server has answered a later message."""
        with self.site.path.replies_to(message[4:8] if version == 4 else message[1:4]) as replies:
            while tries:
                with self.site.updating:
                    before = self.site.sent
                    self._send(version, message, unicast)
                with contextlib.suppress(queue.Empty):
                    return replies.get(timeout=_PATIENCE)
                if self is not self.site.witness:
                    self.site.catch_up(version)
                with contextlib.suppress(queue.Empty):
                    return replies.get(timeout=_GRACE)
                with self.site.updating:  # A server may lose a message while it takes a change.
                    tries -= self.site.sent is before
        return None

    def _send(self, version, message, unicast):
        server = self.server_ids.get(4) if unicast else None
        source = socket.inet_ntoa(message[12:16]) if version == 4 and len(message) > 15 else None
        self.site.path.send(self, version, message, source, server and socket.inet_ntoa(server))

    def _note(self, step, seen):
        assert step not in self.transcript, f"two steps are named {step!r}"
        self.transcript[step] = seen
        return seen


def is_granted(seen):
    if not seen or seen["kind"] == "NAK" or seen.get("status"):
        return False
    bindings = {key: value for key, value in seen.items() if str(key).startswith("IA ")}
    return len(_leased(bindings)) == len(bindings)


def _leased(bindings):
    return {
        iaid: address
        for iaid, binding in bindings.items()
        for address, (_, valid) in binding["addresses"].items()
        if valid
    }


def _compared(version, parsed):
    return {key: value for key, value in parsed.items() if key not in _NOT_COMPARED[version]}
