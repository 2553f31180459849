"""Follows Neutron's ports, and prints what each one gets whenever that changes."""

import ipaddress
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor

from neutron_lsn.model.text import escaped
from tools.lab.neutron.rest import Rest

from .backends.backend import Attachment, Backend, Resource

MAX_PORTS = 10
#: How often a port is looked at before the sandbox waits for a change in Neutron.
_LOOKS = 30
#: A new port or a move needs a moment. Until then, a finding that is not settled is not news.
_GRACE_SECONDS = 4


class Follower:
    """Looks at one port until the finding agrees with Neutron."""

    def __init__(self, backend: Backend, say: Callable[[str], None]) -> None:
        self._backend, self._say = backend, say
        self._said = ""
        #: The watcher replaces it, and sets None once the port is gone.
        self.port: Attachment | None = None

    def follow(self, port_id: str) -> None:
        while port := self.port:
            self._look_until_settled(port)
            while self.port == port:
                time.sleep(0.2)
        self._backend.forget(port_id)

    def _look_until_settled(self, port: Attachment) -> None:
        patient_until = time.monotonic() + _GRACE_SECONDS
        for _ in range(_LOOKS):
            finding = self._backend.look_at(port)
            if self.port != port:
                return
            is_news = finding.settled or time.monotonic() > patient_until
            if is_news and finding.text != self._said:
                self._said = finding.text
                self._say(f"Port {port.name}: {finding.text}")
            if finding.settled:
                return
            time.sleep(1)


class PortWatcher:
    def __init__(self, rest: Rest, backend: Backend, say: Callable[[str], None]) -> None:
        self._rest, self._backend, self._say = rest, backend, say
        self._threads = ThreadPoolExecutor(MAX_PORTS)
        self._followers: dict[str, tuple[Follower, Future[None]]] = {}
        self._passed_over: set[str] = set()

    def poll(self) -> None:
        ports = self._read()
        for port_id, (follower, work) in list(self._followers.items()):
            if work.done():
                work.result()
                del self._followers[port_id]
            else:
                follower.port = ports.get(port_id)
        for port in ports.values():
            if port.port_id in self._followers:
                continue
            if len(self._followers) < MAX_PORTS:
                follower = Follower(self._backend, self._say)
                follower.port = port
                work = self._threads.submit(follower.follow, port.port_id)
                self._followers[port.port_id] = follower, work
            else:
                self._pass_over(port.port_id, port.name, f"it follows at most {MAX_PORTS} ports")

    def _read(self) -> dict[str, Attachment]:
        ports = [p for p in self._list("ports") if not p["device_owner"].startswith("network:")]
        subnets = {
            subnet["id"]: subnet
            for subnet in self._list("subnets")
            if subnet["enable_dhcp"] and ipaddress.ip_network(subnet["cidr"]).version == 4
        }
        networks = {port["network_id"] for port in ports}
        hosting = {each: self._list(f"networks/{each}/dhcp-agents") for each in networks}
        attachments = {}
        for port in ports:
            name, agents = escaped(port["name"] or port["id"]), hosting[port["network_id"]]
            fixed = next((each for each in port["fixed_ips"] if each["subnet_id"] in subnets), None)
            if fixed is None:
                self._pass_over(port["id"], name, "the port has no IPv4 address with DHCP")
                continue
            subnet = subnets[fixed["subnet_id"]]
            attachments[port["id"]] = Attachment(
                port_id=port["id"],
                name=name,
                network_id=port["network_id"],
                mac_address=port["mac_address"],
                address=fixed["ip_address"],
                cidr=subnet["cidr"],
                gateway=subnet["gateway_ip"],
                on_lsn=all(agent["binary"] != "neutron-dhcp-agent" for agent in agents),
                agents=tuple(agent["host"] for agent in agents if agent["admin_state_up"]),
            )
        return attachments

    def _list(self, path: str) -> list[Resource]:
        status, resources = self._rest.send("GET", path)
        return list(resources) if status == 200 else []  # The network may have just gone.

    def _pass_over(self, port_id: str, name: str, reason: str) -> None:
        if port_id not in self._passed_over:
            self._passed_over.add(port_id)
            self._say(f"Port {name}: the sandbox leaves it alone, since {reason}.")
