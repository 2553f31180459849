"""One seed: churn and faults for some minutes, then calm, and then an empty cloud."""

import asyncio
import math
import os
import random
import signal

from neutron_lsn.backend.errors import BackendError
from tests.soak import leftovers
from tests.soak.churn import Churn
from tests.soak.duties import SAVE_SECONDS
from tests.soak.faults import Faults
from tests.soak.guests import Guests
from tests.soak.story import now

#: Without faults, everything must come right in this time. The agent's retries take up to 30 s.
#: An overloaded machine gets up to four times as long.
_RECOVERY_SECONDS = 75
#: A deletion whose event was lost is carried out after the agent's next resync.
_RESYNC_SECONDS = 300


class Run:
    def __init__(self, seed, cloud, story, judge):
        self._cloud, self._story, self._judge = cloud, story, judge
        self._random = lambda part: random.Random(f"{part} {seed}")
        self._refusals = {}

    async def play(self, minutes):
        for each in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(each, asyncio.current_task().cancel)
        for wire in self._cloud.wires.values():
            wire.listen(self._cloud.servers)
        parts = self._cloud, self._story, self._judge
        async with asyncio.TaskGroup() as tasks:
            self._guests = guests = Guests(*parts, tasks, self._random("guests"))
            self._churn = churn = Churn(*parts, guests, self._random("churn"))
            watching = tasks.create_task(churn.watch_readiness())
            await churn.populate()
            await self._settle()
            # Residents have no options, so these are the classes that the agent always keeps.
            classes = {server: leftovers.classes_of(server) for server in self._cloud.servers}
            until = now() + 60 * minutes
            churning = tasks.create_task(churn.run())
            await asyncio.sleep(SAVE_SECONDS + 1)
            faults, rests = Faults(*parts, guests, self._random("faults")), self._random("rests")
            while now() < until:
                await faults.strike_a_pair()
                await self._recover()
                await asyncio.sleep(rests.uniform(0, 5))
            churn.is_wanted = False
            await churning
            await self._settle()
            await self._expect_no_leftovers()
            await churn.delete_everything()
            await self._expect_no_leftovers(classes)
            guests.end_strays()
            watching.cancel()

    async def _recover(self):
        """The next pair of faults waits until a change goes through again."""
        since = now()

        def problems():
            has_one = any(since < p.asked_at and p.ready_at < math.inf for p in self._story.ports)
            return [] if has_one else ["no new port has become ready"]

        await self._expect("recovers", problems)

    async def _settle(self):
        """Every port is ready, and is served by all four Kea daemons and by both proxies."""
        since = now()
        servers = [*self._cloud.servers, *(proxy.address for proxy in self._cloud.proxies)]

        def problems():
            for guest in list(self._guests.running.values()):
                if not guest.port.is_ready:
                    yield f"{guest.port} is not ready"
                elif lacking := [s for s in servers if guest.served_at.get(s, 0) < since]:
                    yield f"{guest.port} is not served by {', '.join(map(str, lacking))}"

        await self._expect("recovers", problems)

    async def _expect_no_leftovers(self, classes=None):
        def problems():
            ports, prefixes = self._story.ports, self._churn.prefixes()
            try:
                yield from leftovers.leftovers(self._cloud, ports, prefixes)
                for server, expected in (classes or {}).items():
                    for name in leftovers.classes_of(server) - expected:
                        yield f"{server} has the class {name}"
            except (BackendError, AssertionError) as error:  # As when a subnet goes meanwhile.
                yield str(error)

        await self._expect("leftovers", problems, grace=_RESYNC_SECONDS)

    async def _expect(self, rule, problems, grace=0):
        since, slowness = now(), 1
        while found := await asyncio.to_thread(lambda: list(problems())):
            slowness = max(slowness, min(os.getloadavg()[0] / os.cpu_count() / 3, 4))
            if now() > since + grace + _RECOVERY_SECONDS * slowness:
                self._judge.fail(rule, f"after {now() - since:.0f} s, " + "; ".join(found[:12]))
                return
            if now() > since + 15:
                await self._confirm_deletions()
            await asyncio.sleep(0.5)

    async def _confirm_deletions(self):
        """As the operator must, when an agent has missed many deletions and holds them back."""
        refusals = {each: each.log.count("Not deleting") for each in self._cloud.agents.values()}
        if any(count > self._refusals.get(each, 0) for each, count in refusals.items()):
            self._refusals = refusals
            done = await asyncio.to_thread(self._cloud.manage, "net-sync", "--confirm-deletions")
            self._story.note(f"The operator confirms deletions, with status {done.returncode}")
            self._judge.tried["deletions that an operator had to confirm"] += 1
