"""What befalls a Kea server, beyond an outage of the way to it."""

from tests.simulation.faults import Faults
from tests.simulation.kea.invariants import our_subnets


class KeaFaults(Faults):
    def restart_kea(self):
        """Soon after an operation, and so between any two requests."""
        daemon = self._chance.choice(self._world.daemons)
        self._world.scheduler.after(self._chance.uniform(0, 0.2), daemon.restart)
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
