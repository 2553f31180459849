"""The parties that differ with Kea: servers and proxies, the links to them, and one writer."""

import dataclasses
import types

from neutron_lsn.backend.errors import BackendUnreachable
from neutron_lsn.kea.backend import KeaBackend
from neutron_lsn.kea.haproxy.settings import HaproxySettings
from neutron_lsn.kea.settings import KeaSettings
from tests.simulation.kea.agreement import KeaAgreement
from tests.simulation.kea.faults import KeaFaults
from tests.simulation.kea.invariants import KeaInvariants
from tests.simulation.kea.operations import (
    OPERATORS_PREFIX,
    REFUSED_BY_KEA,
    WITH_METADATA,
    KeaOperations,
)
from tests.simulation.neutron import Neutron
from tests.simulation.node import Node
from tests.simulation.rpc import Endpoint
from tests.simulation.world import Setup, World
from tests.support.haproxy_model import HaproxyModel
from tests.support.kea_model import KeaModel

MACHINES = ("kea-1", "kea-2")
PROXIES = ("proxy-1", "proxy-2")


class OneWriter(Neutron):
    def is_available(self, host):
        """As the plugin: of the live agents, the one with the most networks."""

        def precedence(candidate):
            return -sum(candidate in self.hosts[key] for key in self.networks), candidate

        return host == min(filter(self.is_alive, self.agents), key=precedence, default=None)

    def is_alive(self, host):
        return super().is_available(host)


class OneWriterEndpoint(Endpoint):
    def is_passive(self, host):
        return any(
            self._neutron.is_available(each) for each in self._neutron.agents if each != host
        )

    def claim_networks(self, host):
        neutron = self._neutron
        for writer in list(filter(neutron.is_available, neutron.agents)):
            for key in neutron.networks:
                for other in filter(neutron.is_alive, set(neutron.lsn_hosts(key)) - {writer}):
                    neutron.unbind(key, other)
                    neutron.bind(key, writer)
        super().claim_networks(host)


class KeaNode(Node):
    def _backend(self, database):
        world = self._world
        urls = {v: [each.url for each in world.daemons if each.version == v] for v in (4, 6)}
        haproxy = HaproxySettings(tuple(world.proxies), (WITH_METADATA,), world.identity_ttl)
        more = {"persist": world.persists, "subnet_ids": range(100, 130), "haproxy": haproxy}
        settings = KeaSettings(urls, (WITH_METADATA, "rack2"), **more)
        return KeaBackend(settings, database, self._connect, self._connect_proxy)

    def _connect_proxy(self, name, settings):
        world = self._world

        def send(line):
            world.checks.before_proxy_write(self, line)
            began, errors = world.now, (BackendUnreachable, BackendUnreachable)
            return self._request(
                name,
                lambda: world.ask_proxy(self, name, line, world.now - began > settings.timeout),
                *errors,
                timeout=settings.timeout,
            )

        return types.SimpleNamespace(send=send, is_open_to_anyone=lambda: False)

    def _connect(self, url, settings):
        world = self._world
        [daemon] = (each for each in world.daemons if each.url == url)

        def send(request, timeout):
            began, errors = world.now, (BackendUnreachable, BackendUnreachable)
            return self._request(
                daemon.machine,
                lambda: world.ask_kea(self, daemon, request, world.now - began),
                *errors,
                timeout=min(timeout, 10),
            )

        return types.SimpleNamespace(send=send)


class KeaWorld(World):
    backend_parties = MACHINES + PROXIES
    backend_faults = ("edit_kea", "restart_kea", "edit_proxy", "restart_proxy", "cut_off_proxy")
    Neutron, Endpoint, Node = OneWriter, OneWriterEndpoint, KeaNode
    Operations, Faults = KeaOperations, KeaFaults
    Invariants, Agreement = KeaInvariants, KeaAgreement

    def draw_setup(self):
        setup = Setup.draw(self.chance)
        return dataclasses.replace(setup, mode=self.chance.choice(["plugin", "combined"]))

    def add_switch(self, network_id):
        pass

    def ask_kea(self, node, daemon, request, took):
        command, arguments = request["command"], request.get("arguments", {})
        if command.endswith(("-get", "-get-all", "-list", "list-commands")):
            return daemon.send(request, 0)
        if arguments.get("reservation", {}).get("hw-address", "").startswith(REFUSED_BY_KEA):
            return {"result": 1, "text": "not accepted"}
        self.checks.before_write(node, daemon, command, arguments, took)
        reply = daemon.send(request, 0)
        self.log(node.host, f"{daemon.url} {command} {arguments}: {reply.get('text', '')}")
        self.checks.after_write(node, daemon)
        self._writes += reply["result"] == 0 and "flex-id" not in str(
            arguments
        )  # A refused port's options are tried anew.
        return reply

    def ask_proxy(self, node, name, line, is_late):
        proxy = self.proxies[name]
        before = set(proxy.rows)
        reply = proxy.admin(line)
        if changed := {row for row in before ^ set(proxy.rows) if row[0] != "0.0.0.0"}:
            self._writes += 1
            self.log(node.host, f"{name} gains {changed - before} and loses {changed & before}")
            self.checks.after_proxy_write(node, proxy, changed - before, is_late)
        return reply

    def backend_writes(self):
        return self._writes

    def _open_backend(self):
        self.persists, self._writes, self.daemons = self.chance.random() < 0.3, 0, []
        names = PROXIES[: self.chance.choice([0, 1, 2, 2, 2])]
        self.proxies = {name: HaproxyModel(name, lambda: self.now) for name in names}
        self.identity_ttl = self.chance.choice([0, 60, 600, 600])
        for version in self.chance.choice([(4,), (4, 6)]):
            for machine in MACHINES:
                daemon = KeaModel(version, f"http://{machine}:800{version}/", lambda: self.now)
                daemon.machine = machine
                self.daemons.append(daemon)
        for daemon in self.daemons[: self.chance.choice([1, 2])]:
            daemon.add_subnet(105, OPERATORS_PREFIX)
            daemon.reserve(105, hw_address="00:00:5e:00:53:01", ip_address="10.0.1.5")
            daemon.ask("config-write")
            self.checks.foreign.append((daemon, daemon.reservations()))
