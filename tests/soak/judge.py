"""The rules, how often each was put to the test, and the report of a broken one."""

import collections
import math

from tests.soak.duties import DECLINE_SECONDS

RULES = {
    "keeps": "a guest whose port has not changed never gets a NAK or lifetime 0",
    "answered": "a ready port never meets silence from every live server that has it",
    "address": "nobody gets another's address",
    "identity": "nobody gets another's identity",
    "moved": "a guest whose address has changed gets a NAK",
    "recovers": "once the faults end, ports become ready and every server serves them",
    "leftovers": "nothing is left over",
}

#: What a run must have tried, and how often for each of its minutes. Packets count if answered.
QUOTAS = {
    **{f"{step} {v}": 10 for v in (4, 6) for step in ("boot", "renew", "rebind", "reboot")},
    "packets to a restarting server": 3,
    "answers beside a server that is away": 5,
    "answers from a restarted server, with no control plane": 1,
    "ports made ready": 5,
    "ports made ready on a used address": 2,
    "ports made ready on a used MAC": 2,
    "own identities": 20,
    "own identities on a used address": 5,
    "packets for an address that is now another's": 3,
    "refusals of a former address 4": 0.2,
    "refusals of a former address 6": 0,
    "faults": 2,
    "kills during a save": 0.2,
    "forged declines": 0.2,
}


class Judge:
    def __init__(self, seed, story):
        self._seed, self._story = seed, story
        self.tried, self.broken = collections.Counter(), collections.Counter()
        self._reported = set()

    def fail(self, rule, what, link=None, about=(), version=None):
        """The run goes on. Only the first failure of each rule and IP version is printed."""
        self.broken[rule] += 1
        self._story.note_packet(version, link, f"BROKEN, {rule}: {what}", about)
        if (rule, version) in self._reported:
            return
        self._reported.add((rule, version))
        faults = "; ".join(fault.name for fault in self._story.faults_in_force()) or "none"
        lines = [f"Seed {self._seed} breaks the rule that {RULES[rule]}:", f"  {what}"]
        lines += [f"  Faults in force: {faults}", "  History:"]
        lines += [f"    {line}" for line in self._story.history(link, {*about}, version)]
        print("\n".join(lines), flush=True)

    def check_grant(self, link, mac, address, server, sent_at):
        """Any offer or lease, to anyone, against the ports that were ready when it was asked."""
        ports = [port for port in self._story.ports if port.link == link]
        for port in ports:
            is_due = port.is_ready and port.ready_at < sent_at
            if not is_due or (port.mac == mac) == (address in port.addresses):
                continue
            # One lost server must not stop the cloud, and an IPv6 address carries no identity.
            is_living = any(each.mac == mac and each.asked_at <= port.asked_at for each in ports)
            if server.version == 6 and not is_living and server.may_have_missed(port.asked_at):
                self.tried["allowed: a stale server offers a former MAC its IPv6 address"] += 1
                continue
            what = f"{server} gives {address} to {mac}, although {port} is ready"
            self.fail("address", what, link, [mac, address], server.version)

    def check_refusal(self, port, step, address, answer, sent_at):
        """Of an address that the port has had ever since the guest got it."""
        server, gained_at = answer.server, port.gained.get(address)
        if server.version == 6 and gained_at and server.may_have_missed(gained_at):
            self.tried["allowed: a stale server refuses an IPv6 address that a port gained"] += 1
            return
        declined_at = self._story.declined_at.get(address, -math.inf)
        if server.version == 4 and sent_at < declined_at + DECLINE_SECONDS:
            self.tried["allowed: a NAK just after a forged decline"] += 1
            return
        what = f"{port} sends {step} for {address}, and gets {answer}"
        self.fail("keeps", what, port.link, [port.mac, address], server.version)

    def shortfalls(self, minutes):
        return [name for name, quota in QUOTAS.items() if self.tried[name] < int(quota * minutes)]
