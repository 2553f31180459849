"""What befalls a Kea server or a proxy, beyond an outage of the way to it."""

from tests.simulation.faults import Faults
from tests.simulation.kea.invariants import our_subnets


class KeaFaults(Faults):
    def restart_kea(self):
        """Soon after an operation, and so between any two requests."""
        daemon = self._chance.choice(self._world.daemons)

        def restart():
            daemon.restart()
            self._world.checks.guests.ask(daemon)

        self._world.scheduler.after(self._chance.uniform(0, 0.2), restart)
        return daemon.url

    def edit_kea(self):
        daemon = self._chance.choice(self._world.daemons)
        if not (ours := our_subnets(daemon)):
            return "nothing to edit"
        key, mark = self._chance.choice(list(ours.items()))
        edits = {
            "delete the subnet": lambda: daemon.ask("subnet{}-del", {"id": key}),
            "drop its options": lambda: daemon.by_id[key].update({"option-data": []}),
            "clear its reservations": daemon.hosts[key].clear,
            "delete the classes": daemon.classes.clear,
            "decline the leases": lambda: [n.update(state=1) for n in daemon.leases.values()],
        }
        if link := daemon.link_of(key):
            edits["take it off its link"] = lambda: daemon.links[link].remove(key)
        edits[name := self._chance.choice(list(edits))]()
        self._world.checks.on_tampering(mark["network"])
        return f"{name}, on {daemon.url} for {mark['network']}"

    def restart_proxy(self):
        if proxy := self._proxy():
            self._world.scheduler.after(self._chance.uniform(0, 0.2), proxy.restart)
        return proxy and proxy.name

    def cut_off_proxy(self):
        """For longer than an outage of any other party, and so beyond `identity_ttl`."""
        if not (proxy := self._proxy()):
            return None
        seconds, hangs = self._chance.choice([30, 200, 900]), self._chance.random() < 0.5
        self._world.outages[proxy.name] = self._world.now + seconds, hangs
        return f"{proxy.name}, for {seconds} s"

    def edit_proxy(self):
        proxy = self._proxy()
        if not (rows := [row for row in (proxy.rows if proxy else ()) if row[0] != "0.0.0.0"]):
            return "nothing to edit"
        address, value = self._chance.choice(rows)
        forged = "forged:" + value.partition(":")[2]
        command = self._chance.choice(["del map {} {}", "set map {} {} {}", "add map {} {} {}"])
        proxy.admin(command.format(proxy.map, address, forged))
        return f"{command[:3]} {address}, on {proxy.name}"

    def _proxy(self):
        return self._chance.choice([*self._world.proxies.values()] or [None])
