"""Guests that boot, renew, rebind, reboot and ask for metadata, and the verdict on each answer."""

import asyncio
import functools
import itertools
import math
from typing import NamedTuple

from tests.soak.duties import DECLINE_SECONDS, START_SECONDS, Server, debts, is_overdue
from tests.soak.packets import Client
from tests.soak.story import now, version_of
from tests.soak.wires import addresses_in, prefixes_of

_STRAY_SECONDS = 40


class Lease(NamedTuple):
    address: str
    server: Server


class Guests:
    """All of them, and what they share."""

    def __init__(self, cloud, story, judge, tasks, random):
        self.cloud, self.story, self.judge, self.random = cloud, story, judge, random
        self._tasks, self._strays = tasks, []
        #: By port id.
        self.running = {}

    def follow(self, old, new):
        """Once Neutron has made a change. None stands for no port."""
        guest = self.running.pop(old.id) if old else None
        self._strays = [stray for stray in self._strays if not stray.has_ended()]
        for lease in guest.leases.values() if guest else ():
            if not (new and new.mac == old.mac and lease.address in new.addresses):
                self._strays.append(stray := Stray(self, old, lease.address))
                self._tasks.create_task(stray.live())
        if guest and new and (new.mac, new.instance) == (old.mac, old.instance):
            guest.port, self.running[new.id] = new, guest
            # An address that comes back is a new one: the servers have had to give it up meanwhile.
            returned = {*new.addresses} - {*old.addresses}
            guest.leases = {v: it for v, it in guest.leases.items() if it.address not in returned}
            return
        if guest:
            guest.is_on = False
        if new:
            self.running[new.id] = guest = Guest(self, new)
            for life in (guest.live(4), guest.live(6), guest.fetch_metadata()):
                self._tasks.create_task(life)

    def end_strays(self):
        for stray in self._strays:
            stray.until = 0

    async def send(self, port, client, step, address=None, server=None, on_answer=None):
        """One packet. Returns the answers that came in a second; later ones are judged too."""
        sent_at, answers = now(), []
        about = [port.mac, address]
        servers = self.cloud.servers_of(client.version)
        expected = 1 if server else sum(each.started_at < sent_at for each in servers)
        note = functools.partial(self.story.note_packet, client.version, port.link)
        text = f"{port.mac} sends {step} {client.version}"
        text += (f" for {address}" if address else "") + (f" to {server}" if server else "")

        def receive(answer):
            note(f"{text}: {answer}", [*about, *answer.granted])
            for granted in answer.granted:
                self.judge.check_grant(port.link, port.mac, granted, answer.server, sent_at)
            if on_answer:
                on_answer(answer, sent_at)
            answers.append(answer)

        self.cloud.wires[port.link].send(client, step, address, server, receive)
        for tick in range(20):
            await asyncio.sleep(0.05)
            if answers and (len(answers) >= expected or tick >= 3):
                return list(answers)
        note(f"{text}: silence", about)
        return list(answers)

    async def identity(self, port, address, proxy):
        """The instance as which Nova sees the guest, or None."""
        found = await asyncio.to_thread(self.cloud.wires[port.link].ask_proxy, proxy, address)
        text = f"{address} asks the proxy at {proxy.address}: {found}"
        self.story.note_packet(4, port.link, text, [address])
        return found if isinstance(found, str) else None

    async def pause(self):
        await asyncio.sleep(self.random.uniform(0.2, 1.2))


class Guest:
    """An instance on one MAC. It boots only once its port is ready, as under Nova."""

    def __init__(self, world, port):
        self._world, self._judge, self.port = world, world.judge, port
        self.is_on = True
        #: By IP version.
        self.leases = {}
        #: By Kea server or proxy: when it last served this guest.
        self.served_at = {}

    async def live(self, version):
        client = Client(version, self.port.mac, self.port.instance)
        while self.is_on:
            port, lease = self.port, self.leases.get(version)
            if lease and lease.address in port.addresses and not port.has_ended:
                await self._go_on(port, client, lease)
            elif not port.is_ready:
                await asyncio.sleep(0.05)
                continue
            elif lease:
                await self._hear_of_the_move(port, client, lease)
                continue
            else:
                await self._boot(port, client)
            await self._world.pause()

    async def fetch_metadata(self):
        """Only from an address that the port still has: a Stray covers the other case."""
        for proxy in itertools.cycle(self._world.cloud.proxies):
            await self._world.pause()
            if not self.is_on:
                return
            port, lease = self.port, self.leases.get(4)
            if not (lease and lease.address in port.addresses and not port.has_ended):
                continue
            found = await self._world.identity(port, lease.address, proxy)
            if found == port.instance:
                self.served_at[proxy.address] = now()
                self._judge.tried["own identities"] += 1
                is_used = self._world.story.is_used(port, [lease.address])
                self._judge.tried["own identities on a used address"] += is_used
            elif found and not port.has_ended:
                what = f"{port} is {found} to the proxy at {proxy.address}, from {lease.address}"
                self._judge.fail("identity", what, port.link, [port.mac, lease.address], 4)

    async def _go_on(self, port, client, lease):
        [step] = self._world.random.choices(["renew", "rebind", "reboot", "boot"], [4, 4, 2, 1])
        if step == "boot":
            await self._boot(port, client, lease.address)
            return
        server = lease.server if step == "renew" else None
        answers = await self._insist(port, client, step, lease.address, server)
        if good := [answer for answer in answers if not answer.refuses]:
            self._judge.tried[f"{step} {client.version}"] += 1
            if step == "rebind":
                self._take(port, client, lease.address, self._world.random.choice(good).server)
        if len(good) < len(answers):
            self.leases.pop(client.version, None)
        elif step == "reboot" and not answers:
            await self._boot(port, client, lease.address)

    async def _boot(self, port, client, had=None):
        """A guest that has forgotten its lease may get either address of a port that has two."""
        offers = [each for each in await self._insist(port, client, "discover") if each.granted]
        if not offers:
            return
        offer = self._world.random.choice(offers)
        address = offer.granted[0]
        if port.has_ended or address not in port.addresses or not (port.is_ready or address == had):
            return
        self.leases.pop(client.version, None)
        answers = await self._insist(port, client, "request", address, offer.server)
        if any(address in answer.granted for answer in answers):
            self._judge.tried[f"boot {client.version}"] += 1
            self._take(port, client, address, offer.server)

    async def _hear_of_the_move(self, port, client, lease):
        for server in (lease.server, None):
            step = "renew" if server else "rebind"
            answers = await self._insist(port, client, step, lease.address, server, rule="moved")
            if answers:
                self._judge.tried[f"refusals of a former address {client.version}"] += 1
                break
        self.leases.pop(client.version, None)

    def _take(self, port, client, address, server):
        if not port.has_ended:
            self.leases[client.version] = Lease(address, server)

    async def _insist(self, port, client, step, address=None, server=None, rule="answered"):
        """Ask again for as long as an answer is owed."""
        servers = self._world.cloud.servers_of(client.version)
        asked, tries = [server] if server else servers, {}
        on_answer = functools.partial(self._weigh, port, step, address, rule == "moved")
        while not port.has_ended:
            tries = {debt: tries.get(debt, 0) + 1 for debt in debts(port, asked, servers)}
            self._judge.tried["packets to a restarting server"] += any(
                0 < now() - each.started_at < START_SECONDS for each in asked
            )
            next_try = now() + 1
            answers = await self._world.send(port, client, step, address, server, on_answer)
            if rule == "moved":
                answers = [answer for answer in answers if answer.refuses]
            elif step == "discover":  # "No addresses" is no better than silence.
                answers = [answer for answer in answers if answer.granted]
            owed = tries.keys() & debts(port, asked, servers)
            if answers or not owed or port.has_ended:
                return answers
            if step == "reboot" and self._may_ignore_reboot(port, address, servers):
                self._judge.tried["allowed: silence to a reboot"] += 1
                break
            if overdue := [debt for debt in owed if is_overdue(debt, tries[debt])]:
                debtor = overdue[0][0]
                why = "it is ready" if debtor == "ready" else f"{debtor} has had it"
                what = f"{port} has sent {step} {client.version} in vain, although {why}"
                about = [port.mac, address]
                self._judge.fail(rule, what, port.link, about, client.version)
                break
            await asyncio.sleep(next_try - now())
        return []

    def _may_ignore_reboot(self, port, address, servers):
        """The guest then asks anew, and that must be answered."""
        if version_of(address) == 6:  # Kea can confirm only the relay's own prefix.
            return address in addresses_in(prefixes_of(port.link, 6)[1])
        # A forged decline erases the lease, which Kea needs here. Only an agent can put it back.
        declined_at = self._world.story.declined_at.get(address, -math.inf)
        return any(self.served_at.get(each, 0) < declined_at + DECLINE_SECONDS for each in servers)

    def _weigh(self, port, step, address, has_moved, answer, sent_at):
        server, tried = answer.server, self._judge.tried
        if port.has_ended or has_moved or step == "discover":
            return
        if answer.refuses:
            self._judge.check_refusal(port, step, address, answer, sent_at)
        elif address in answer.granted:
            server.acknowledged(port, sent_at)
            self.served_at[server] = sent_at
            servers = self._world.cloud.servers_of(server.version)
            tried["answers beside a server that is away"] += any(each.is_away for each in servers)
            if self._world.cloud.dark_since < server.started_at < sent_at:
                tried["answers from a restarted server, with no control plane"] += 1


class Stray:
    """A guest that goes on asking for an address that its MAC has lost.

    Its old lease may outlast its port, so another's identity counts only if a server still
    grants that lease afterwards.
    """

    def __init__(self, world, port, address):
        self._world, self._port, self._address = world, port, address
        self.until = now() + _STRAY_SECONDS

    def has_ended(self):
        """Early, if the MAC has got the address back."""
        if any(port.mac == self._port.mac for port in self._holders()):
            self.until = 0
        return now() > self.until

    async def live(self):
        world, port, address = self._world, self._port, self._address
        client = Client(version_of(address), port.mac, port.instance)
        for proxy in itertools.cycle(world.cloud.proxies):
            await asyncio.sleep(world.random.uniform(0.3, 2))
            if self.has_ended():
                return
            if not self._holders():
                continue
            world.judge.tried["packets for an address that is now another's"] += 1
            if client.version == 6:
                await world.send(port, client, "discover", address)
                continue
            found = await world.identity(port, address, proxy)
            if self.has_ended():  # Or it would take the lease from under its MAC's next guest.
                return
            answers = await world.send(port, client, "rebind", address)
            givers = [answer.server for answer in answers if address in answer.granted]
            if givers and found not in (None, port.instance) and not self.has_ended():
                what = f"{givers[0]} leases {address} to {port}, and it is {found} to a proxy"
                world.judge.fail("identity", what, port.link, [port.mac, address], 4)

    def _holders(self):
        ports = self._world.story.ports
        return [p for p in ports if p.link == self._port.link and self._address in p.addresses]
