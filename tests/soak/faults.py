"""Faults in pairs. The seed decides which, on what, and for how long."""

import asyncio
import contextlib
import functools
import math
from typing import NamedTuple

from tests.soak import saves
from tests.soak.duties import DECLINE_SECONDS, START_SECONDS
from tests.soak.packets import Client
from tests.soak.story import CONTROL_PLANE, Fault, now


class Plan(NamedTuple):
    name: str
    #: A function of no arguments, whose context is the fault.
    context: object
    #: What the other fault of the pair must leave alone.
    needs: set
    hits: set = frozenset()
    seconds: float | None = None


class Faults:
    def __init__(self, cloud, story, judge, guests, random):
        self._cloud, self._story, self._judge = cloud, story, judge
        self._guests, self._random = guests, random
        self._deck = []
        self._kinds = [
            *[self._kea_killed, self._kea_cut_off] * 2,
            *[self._kea_killed_while_saving] * 2,
            self._kea_reloaded,
            self._proxy_killed,
            self._proxy_reloaded,
            self._proxy_cut_off,
            self._writer_killed,
            self._agents_killed,
            self._broker_unreachable,
            self._database_unreachable,
            self._neutron_unreachable,
            self._power_cut,
            self._forged_declines,
        ]
        #: These lead the first pairs, since a run may end before the deck does.
        self._first = [self._power_cut, self._kea_cut_off, self._forged_declines]

    async def strike_a_pair(self):
        first = self._first.pop(0)() if self._first else self._draw(set())
        async with asyncio.TaskGroup() as group:
            for plan in (first, self._draw(first.needs)):
                seconds = plan.seconds or self._random.uniform(4, 13)
                group.create_task(self._strike(plan, self._random.uniform(0, 3), seconds))

    def _draw(self, taken):
        """From a deck, so that every kind comes before any comes again."""
        for position in range(2 * len(self._kinds)):
            if position == len(self._deck):
                self._deck += self._random.sample(self._kinds, len(self._kinds))
            if not (plan := self._deck[position]()).needs & taken:
                del self._deck[position]
                return plan
        raise AssertionError("forged declines go with any other fault")

    async def _strike(self, plan, delay, seconds):
        await asyncio.sleep(delay)
        self._story.faults.append(fault := Fault(plan.name, frozenset(plan.hits)))
        self._story.note(f"FAULT: {plan.name}")
        async with plan.context():
            await asyncio.sleep(seconds)
        fault.ended_at = now()
        self._story.note(f"OVER: {plan.name}")
        self._judge.tried["faults"] += 1

    def _some_servers(self):
        """Mostly both daemons of a machine."""
        machine, versions = self._random.choice([1, 2]), self._random.choice(["46", "46", "4", "6"])
        servers = [
            s for s in self._cloud.servers if s.machine == machine and str(s.version) in versions
        ]
        return servers, f"Kea {' and '.join(versions)} on machine {machine}"

    def _kea_killed(self):
        servers, name = self._some_servers()
        seconds = self._random.choice([0.1, None, None])
        name, hit = f"{name} killed", {*servers}
        return Plan(name, lambda: _all(*map(_killed, servers)), hit, hit, seconds)

    def _kea_killed_while_saving(self):
        server, kept = self._random.choice(self._cloud.servers), self._random.uniform(-0.5, 1)

        @contextlib.asynccontextmanager
        async def context():
            async with saves.interrupted(server.daemon, max(kept, 0)) as has_begun:
                self._judge.tried["kills during a save"] += has_begun
                self._story.note(f"{server} is killed {'in' if has_begun else 'without'} a save")
                server.stopping()
                server.daemon.stop()
            async with _killed(server):
                yield

        # Nothing is saved unless the agents can work.
        needs = {server, server.relay, "agents", *self._cloud.control_relays}
        return Plan(f"{server} killed during a save", context, needs, {server}, 1)

    def _kea_reloaded(self):
        servers, name = self._some_servers()

        @contextlib.asynccontextmanager
        async def context():
            for server in servers:
                server.stopping()
                await asyncio.to_thread(self._cloud.reload, server.daemon)
            # The signal only asks. What it answers meanwhile, it may be about to forget.
            await asyncio.sleep(1)
            for server in servers:
                server.starting()
            yield

        return Plan(f"{name} reloaded", context, {*servers}, {*servers}, 0.1)

    def _kea_cut_off(self):
        servers, name = self._some_servers()

        @contextlib.asynccontextmanager
        async def context(server):
            async with _cut(server.relay):
                with server.away():
                    yield

        relays = {server.relay for server in servers}
        seconds = self._random.uniform(8, 20)  # The agent gives up on a server after 10 s.
        name += " cut off from the agents"
        return Plan(name, lambda: _all(*map(context, servers)), relays, {*servers}, seconds)

    def _proxy_killed(self):
        proxy = self._random.choice(self._cloud.proxies)
        return Plan(f"proxy {proxy.address} killed", lambda: _proxy_down(proxy), {proxy})

    def _proxy_reloaded(self):
        proxy = self._random.choice(self._cloud.proxies)

        @contextlib.asynccontextmanager
        async def context():
            await asyncio.to_thread(proxy.reload)
            yield

        return Plan(f"proxy {proxy.address} reloaded", context, {proxy}, seconds=0.1)

    def _proxy_cut_off(self):
        proxy = self._random.choice(self._cloud.proxies)
        relay = self._cloud.proxy_relays[proxy]
        return Plan(f"proxy {proxy.address} cut off from the agents", lambda: _cut(relay), {relay})

    def _writer_killed(self):
        @contextlib.asynccontextmanager
        async def context():
            async with self._agents_down([await asyncio.to_thread(self._cloud.writer)]):
                yield

        seconds = self._random.uniform(3, 18)  # Before or after the standby has taken over.
        return Plan("the writing agent killed", context, {"agents"}, {CONTROL_PLANE}, seconds)

    def _agents_killed(self):
        context = functools.partial(self._agents_down, self._cloud.agents)
        return Plan("both agents killed", context, {"agents"}, {CONTROL_PLANE})

    def _broker_unreachable(self):
        return _unreachable("the broker", self._cloud.broker_relay)

    def _database_unreachable(self):
        return _unreachable("the database", self._cloud.database_relay)

    def _neutron_unreachable(self):
        return _unreachable("neutron-server", self._cloud.neutron_relay)

    def _power_cut(self):
        """The agents start with the machines, and find no broker, database or neutron-server."""
        cloud, machines = self._cloud, self._random.choice([(1,), (2,), (1, 2), (1, 2)])
        servers = [server for server in cloud.servers if server.machine in machines]
        proxies = [cloud.proxies[machine - 1] for machine in machines]
        relays = cloud.control_relays

        @contextlib.asynccontextmanager
        async def context():
            async with _all(*map(_cut, relays)):
                cloud.dark_since = now()
                agents = self._agents_down(cloud.agents)
                async with _all(agents, *map(_killed, servers), *map(_proxy_down, proxies)):
                    await asyncio.sleep(1)
                yield
                cloud.dark_since = math.inf

        name = f"power cut of machine {' and '.join(map(str, machines))}, with no control plane"
        needs = {"agents", *servers, *proxies, *relays}
        return Plan(name, context, needs, {CONTROL_PLANE, *servers}, START_SECONDS + 3)

    def _forged_declines(self):
        async def forge():
            while True:
                for guest in self._guests.running.values():
                    self._decline_for(guest.port, guest.leases)
                await asyncio.sleep(DECLINE_SECONDS + 2)

        @contextlib.asynccontextmanager
        async def context():
            async with asyncio.TaskGroup() as group:
                forging = group.create_task(forge())
                yield
                forging.cancel()

        return Plan("forged declines", context, set())

    def _decline_for(self, port, leases):
        for version, lease in leases.items():
            client = Client(version, port.mac, port.instance)
            for server in self._cloud.servers_of(version):
                self._cloud.wires[port.link].send(client, "decline", lease.address, server)
                self._judge.tried["forged declines"] += 1
            self._story.declined_at[lease.address] = now()

    @contextlib.asynccontextmanager
    async def _agents_down(self, hosts):
        for host in hosts:
            self._cloud.agents[host].kill()
        yield
        for host in list(hosts):
            self._cloud.start_agent(host)


def _unreachable(name, relay):
    return Plan(f"{name} unreachable", lambda: _cut(relay), {relay}, {CONTROL_PLANE})


@contextlib.asynccontextmanager
async def _all(*contexts):
    async with contextlib.AsyncExitStack() as stack:
        for context in contexts:
            await stack.enter_async_context(context)
        yield


@contextlib.asynccontextmanager
async def _cut(relay):
    relay.cut()
    try:
        yield
    finally:
        relay.reset()


@contextlib.asynccontextmanager
async def _killed(server):
    server.stopping()
    server.daemon.stop()
    with server.away():
        yield
    await asyncio.to_thread(server.daemon.start)
    server.starting()


@contextlib.asynccontextmanager
async def _proxy_down(proxy):
    proxy.process.kill()
    yield
    await asyncio.to_thread(proxy.start)
