"""The parties that differ with Kea: servers and proxies, the links to them, and one writer."""

import contextlib
import dataclasses
import types
from unittest import mock

from neutron_lsn.backend.errors import BackendUnreachable
from neutron_lsn.haproxy.settings import HaproxySettings
from neutron_lsn.kea.backend import KeaBackend
from neutron_lsn.kea.encoding.records import MARK
from neutron_lsn.kea.settings import KeaSettings
from tests.simulation.kea.agreement import KeaAgreement
from tests.simulation.kea.faults import KeaFaults
from tests.simulation.kea.invariants import KeaInvariants, answers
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
from tests.support.haproxy.model import HaproxyModel
from tests.support.kea.model import KeaModel

MACHINES = ("kea-1", "kea-2")
PROXIES = ("proxy-1", "proxy-2")


class OneWriter(Neutron):
    #: The plugin's row.
    writer, held_until = None, 0

    def is_available(self, host):
        return host == self.writer and self.held_until > self._world.now and self.is_alive(host)

    def is_alive(self, host):
        return super().is_available(host)


class OneWriterEndpoint(Endpoint):
    def hold_writer(self, host, writer_group, seconds, is_writing):
        neutron, now = self._neutron, self._world.now
        if not neutron.agents[host].enabled and any(map(neutron.is_alive, neutron.agents)):
            if neutron.writer == host and not is_writing:
                neutron.held_until = now
            return False
        if neutron.writer != host and neutron.held_until > now:
            return False
        neutron.writer, neutron.held_until = host, now + seconds + 2
        return True

    def claim_networks(self, host):
        neutron = self._neutron
        for writer in list(filter(neutron.is_available, neutron.agents)):
            for key in neutron.visible_networks:
                for other in sorted(set(neutron.lsn_hosts(key)) - {writer}):
                    neutron.unbind(key, other)
                    neutron.bind(key, writer)
        super().claim_networks(host)


class KeaNode(Node):
    def _backend(self, database):
        world = self._world
        urls = {v: [each.url for each in world.daemons if each.version == v] for v in (4, 6)}
        haproxy = HaproxySettings(tuple(world.proxies), (WITH_METADATA,), world.identity_ttl)
        more = {"persist": world.persist, "subnet_ids": range(100, 130), "haproxy": haproxy}
        settings = KeaSettings(urls, (WITH_METADATA, "rack2"), **more)
        return KeaBackend(settings, database, self._connect, self._connect_proxy)

    def _connect_proxy(self, name, settings):
        world = self._world

        def send(line, is_write):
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

    @contextlib.contextmanager
    def idling(self):
        """Polls that find nothing are most of a run's cost, so they come less often."""
        with (
            mock.patch("neutron_lsn.kea.watcher._POLL_SECONDS", 12),
            mock.patch("neutron_lsn.haproxy.watcher._POLL_SECONDS", 10),
        ):
            yield

    def add_switch(self, network_id):
        pass

    def ask_kea(self, node, daemon, request, took):
        command, arguments = request["command"], request.get("arguments", {})
        if command.endswith(("-get", "-get-all", "-get-page", "-list", "list-commands")):
            return daemon.send(request, 0)
        if arguments.get("reservation", {}).get("hw-address", "").startswith(REFUSED_BY_KEA):
            return {"result": 1, "text": "not accepted"}
        self.checks.guests.note_writer(node.process)
        self.checks.before_write(node, daemon, command, arguments, took)
        reply = daemon.send(request, 0)
        self.log(node.host, f"{daemon.url} {command} {arguments}: {reply.get('text', '')}")
        self.checks.after_write(node, daemon)
        if command != "config-write":
            is_about_a_guest = command.startswith(("reservation", "lease"))
            self.checks.guests.ask(daemon, str(arguments) * is_about_a_guest)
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
            gained, lost = changed - before, changed & before
            self.log(node.host, f"{name} gains {sorted(gained)} and loses {sorted(lost)}")
            self.checks.after_proxy_write(node, proxy, gained, is_late)
        return reply

    def leases(self):
        return {(daemon.url, *each) for daemon in self.daemons for each in answers(daemon)}

    def backend_writes(self):
        return self._writes

    def _open_backend(self):
        self.persist, self._writes, self.daemons = (
            self.chance.choice([None, None, True, False]),
            0,
            [],
        )
        #: With an older file, which lacks the class DROP, a server restarts with NAKs.
        self.is_supplied = self.chance.random() < 0.8
        names = PROXIES[: self.chance.choice([0, 1, 2, 2, 2])]
        self.proxies = {name: HaproxyModel(name, lambda: self.now) for name in names}
        self.identity_ttl = self.chance.choice([0, 60, 600, 600])
        for version in self.chance.choice([(4,), (4, 6)]):
            for machine in MACHINES:
                url = f"http://{machine}:800{version}/"
                daemon = KeaModel(version, url, lambda: self.now, is_supplied=self.is_supplied)
                if self.persist is None:
                    daemon.use_working_copy()
                daemon.machine = machine
                self.daemons.append(daemon)
        for number, stamp in enumerate([{"cloud": "staging"}, {}], 1):
            self.second_cloud.add(network_id := self.new_id())
            mark = {
                "deployment": "default",
                "network": network_id,
                "subnet": self.new_id(),
                **stamp,
            }
            subnet = {"id": number, "subnet": f"10.9.{number}.0/24", "user-context": {MARK: mark}}
            link = {"name": f"{MARK}:default:{network_id}", "subnet4": [subnet]}
            for daemon in self.daemons[:2]:
                daemon.ask("network{}-add", {"shared-networks": [link]})
                daemon.ask("config-write")
        for daemon in self.daemons[: self.chance.choice([1, 2])]:
            daemon.add_subnet(105, OPERATORS_PREFIX)
            daemon.reserve(105, hw_address="00:00:5e:00:53:01", ip_address="10.0.1.5")
            daemon.ask("config-write")
            self.checks.foreign.append((daemon, daemon.reservations()))
