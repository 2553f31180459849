"""What has happened in a run: ports, faults, and the log that a failure quotes."""

import dataclasses
import math
import time
from typing import NamedTuple

now = time.monotonic
#: In `Fault.hits`: the agents may be unable to work.
CONTROL_PLANE = "control plane"


def version_of(address):
    return 6 if ":" in address else 4


@dataclasses.dataclass(eq=False)
class Port:
    """One state of a port. Each change ends it, and begins another."""

    name: str
    link: int
    mac: str
    addresses: tuple
    instance: str
    id: str = ""
    #: A resident is never changed, unless its network is deleted.
    is_resident: bool = False
    #: By address: when it was asked for, if the port had another already.
    gained: dict = dataclasses.field(default_factory=dict)
    #: Before the request that made this state was sent.
    asked_at: float = dataclasses.field(default_factory=now)
    #: After it was first seen without a provisioning block.
    ready_at: float = math.inf
    #: Set before the request that ends this state is sent.
    has_ended: bool = False
    #: By server: when that first acknowledged a lease, unless it may have forgotten since.
    known_by: dict = dataclasses.field(default_factory=dict)

    @property
    def is_ready(self):
        return self.ready_at < math.inf and not self.has_ended

    def __str__(self):
        return f"{self.name} ({self.mac}, {', '.join(self.addresses)}, {self.instance})"


@dataclasses.dataclass(eq=False)
class Fault:
    name: str
    #: The servers that the agents may not reach meanwhile, or CONTROL_PLANE.
    hits: frozenset
    began_at: float = dataclasses.field(default_factory=now)
    ended_at: float = math.inf


class Line(NamedTuple):
    at: float
    text: str
    #: A link's number, and the MACs and addresses that the line is about. None concerns everyone.
    link: int | None
    about: frozenset
    #: A packet's IP version.
    version: int | None = None


class Story:
    def __init__(self, file):
        self._file, self._lines = file, []
        #: Those that exist.
        self.ports = []
        self.faults = []
        #: By address: when a decline was last forged for it.
        self.declined_at = {}
        #: By link, and MAC or address: the instances that have had it.
        self._users = {}

    def begin(self, port, text):
        self.ports.append(port)
        self.note_port(port, text)
        for each in (port.mac, *port.addresses):
            self._users.setdefault((port.link, each), set()).add(port.instance)

    def end(self, port):
        port.has_ended = True
        self.ports.remove(port)

    def is_used(self, port, macs_or_addresses):
        return any(len(self._users[port.link, each]) > 1 for each in macs_or_addresses)

    def note(self, text, link=None, about=(), version=None):
        self._lines.append(line := Line(now(), text, link, frozenset(about) - {None}, version))
        print(self._format(line), file=self._file, flush=True)

    def note_packet(self, version, link, text, about):
        self.note(f"  {text}", link, about, version)

    def note_port(self, port, text):
        self.note(f"{port} {text}", port.link, [port.mac, *port.addresses])

    def history(self, link, about, version):
        """The last packets of these MACs or addresses, among their last changes and the faults."""
        lines = [
            line
            for line in self._lines
            if line.link is None or (line.link == link and (not line.about or line.about & about))
        ]
        packets = [line for line in lines if line.version and line.version == version]
        chosen = packets[-8:] + [line for line in lines if not line.version][-16:]
        return [self._format(line) for line in sorted(chosen, key=lambda line: line.at)]

    def faults_in_force(self):
        return [fault for fault in self.faults if fault.ended_at == math.inf]

    def was_spared(self, targets, since, until):
        """Whether no fault hit any of the targets in that time."""
        return not any(
            fault.hits & targets and fault.began_at <= until and fault.ended_at >= since
            for fault in self.faults
        )

    def _format(self, line):
        """With the time of day, as the servers' logs have it."""
        wall = time.time() - now() + line.at
        clock = time.strftime("%H:%M:%S", time.localtime(wall)) + f"{wall % 1:.3f}"[1:]
        return f"{clock} {line.text}"
