"""What a server can be expected to know, and so which silence is a fault."""

import contextlib
import math

from tests.soak.story import CONTROL_PLANE, now

#: Kea may take this long from its start, or from a reload, to answer.
START_SECONDS = 10
#: A guest that is owed an answer asks this often, a second apart, before silence counts.
TRIES = 6
#: What a server has held for this long, with the agents in touch, must survive its restart.
SAVE_SECONDS = 10
#: The agent may take this long to notice that a server has restarted.
NOTICE_SECONDS = 5
#: After a fault, the agent may take this long to bring a server up to date.
CATCH_UP_SECONDS = 30
#: Kea cannot ignore a forged DHCPv4 decline, whose victim may get a NAK for this long.
DECLINE_SECONDS = 3


class Server:
    """One Kea daemon, and what it owes to guests, going by the faults and its earlier answers."""

    def __init__(self, story, daemon, machine, relay, server_id):
        self._story, self.daemon, self.machine, self.relay = story, daemon, machine, relay
        self.version = daemon.version
        #: As its answers give it.
        self.id = server_id
        #: Infinite while it is down.
        self.started_at = -math.inf
        #: Pairs of times: a port was asked for, and this server first acknowledged its lease.
        self._lessons = []
        self._absences = []

    def __str__(self):
        return f"kea-dhcp{self.version} on machine {self.machine}"

    def acknowledged(self, port, sent_at):
        if sent_at > self.started_at and self not in port.known_by:
            port.known_by[self] = now()
            self._lessons.append((port.asked_at, now()))

    def saved_until(self):
        """An answer to a new port shows that an agent was at work, and so had time to save."""
        ends = (
            learnt
            for asked, learnt in reversed(self._lessons)
            if learnt + SAVE_SECONDS < now()
            and self._story.was_spared({self, CONTROL_PLANE}, asked, learnt + SAVE_SECONDS)
        )
        return next(ends, -math.inf)

    def stopping(self):
        """It may forget what it has not had time to save."""
        saved_until, self.started_at = self.saved_until(), math.inf
        for port in self._story.ports:
            if port.known_by.get(self, math.inf) > saved_until:
                port.known_by.pop(self, None)

    def starting(self):
        self.started_at = now()

    def may_have_missed(self, change_at):
        return not self._story.was_spared({self}, change_at - CATCH_UP_SECONDS, now())

    def knows(self, port):
        return self.started_at < math.inf and self in port.known_by

    @contextlib.contextmanager
    def away(self):
        """While no agent can possibly write to it."""
        self._absences.append(absence := [now(), math.inf])
        try:
            yield
        finally:
            absence[1] = now()

    def may_have_got(self, port):
        """False if it was away for all the time that the port waited."""
        return not any(a < port.asked_at and port.ready_at < b for a, b in self._absences)

    @property
    def is_away(self):
        return any(until == math.inf for _, until in self._absences)

    def has_run_since(self, port):
        return self.started_at < min(port.asked_at, port.ready_at - NOTICE_SECONDS)


def debts(port, asked, servers):
    """Why a guest must get an answer from one of the servers that it has asked.

    Each reason is a server and its start. Only a reason that lasts through all tries counts.
    """
    found = {(server, server.started_at) for server in asked if server.knows(port)}
    if not port.is_ready:
        return found
    # Ready means that one server has the port. We cannot tell which, so all must be there still.
    candidates = [server for server in servers if server.may_have_got(port)] or servers
    if all(server in asked and server.has_run_since(port) for server in candidates):
        found.add(("ready", max(server.started_at for server in candidates)))
    return found


def is_overdue(debt, tries):
    return tries >= TRIES and now() > debt[1] + START_SECONDS
