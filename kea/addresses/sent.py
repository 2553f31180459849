"""What each server has been sent of one network, and so which reservations it has to lose."""

from collections.abc import Collection, Iterator, Mapping

from ...model.sharded_map import not_in
from ..api.server import Server
from ..desired.reservations import Tables
from ..replicas.attempt import Attempt
from ..replicas.replica import Replica
from .former_records import Former
from .formers import Formers


class Sent:
    def __init__(self, network_id: str, formers: Formers) -> None:
        self._network_id = network_id
        self._formers = formers
        #: The last plan that each server was tried with. It cannot have anything newer.
        self._plans: dict[Server, Tables] = {}
        #: By subnet id, for the subnets of those plans.
        self._cidrs: dict[str, str] = {}
        #: Those that we have read. Any other may have what an earlier agent sent to these.
        self._read: set[Server] = set()

    @property
    def has_read_ipv4(self) -> bool:
        return any(server.version == 4 for server in self._read)

    def forget(self) -> None:
        """Another agent may have sent more, or nothing."""
        self._read = set()

    def before_removing_subnets(self, attempt: Attempt, staying: Collection[str]) -> None:
        self._note(attempt, {}, staying)

    def before_writing(self, attempt: Attempt, plan: Tables, cidrs: Mapping[str, str]) -> None:
        self._cidrs.update(cidrs)
        plan = {key: plan.get(key, {}) for key in cidrs}
        self._note(attempt, plan, ())
        reached = {replica.server for replica in attempt.replicas}
        newly_read = {server.version for server in reached - self._read}
        self._read = self._read | reached
        self._plans |= dict.fromkeys(reached, plan)
        for server in {replica.server for replica in attempt.failures} - self._read:
            # It may have any of this, which now includes what its peers were found to have.
            if server not in self._plans or server.version in newly_read:
                self._plans[server] = plan
        self._cidrs = {key: self._cidrs[key] for tables in self._plans.values() for key in tables}

    def before_adding(self, attempt: Attempt) -> None:
        """In a pass, after `before_writing`: note the reservations that no server has yet."""
        for version in (4, 6):
            replicas, is_one_away = attempt.of_version(version), _has_lost_one(attempt, version)
            if replicas and (len(replicas) > 1 or is_one_away):
                new = set.intersection(*map(self._lacking, replicas))
                self._formers.begin_write(self._network_id, version, new)
                if is_one_away and new:
                    self._formers.end_write(self._network_id, version, has_reached_all=False)
                    self._formers.try_to_store()

    def after_writing(self, attempt: Attempt) -> None:
        for version in (4, 6):
            has_reached_all = not _has_lost_one(attempt, version)
            self._formers.end_write(self._network_id, version, has_reached_all=has_reached_all)
        for replica in attempt.replicas:
            server, epoch = replica.server, attempt.epochs[replica]
            orphans = self._surplus(replica, self._plans[server], ())
            self._formers.confirm(server, epoch, lambda key: key == self._network_id, kept=orphans)

    def _surplus(self, replica: Replica, wanted: Tables, skipped: Collection[str]) -> set[Former]:
        self._cidrs.update({key: replica.cidr_of(key) for key in replica.tables})
        return set(self._lost(replica.tables, wanted, skipped))

    def _lacking(self, replica: Replica) -> set[Former]:
        plan, is_ipv6 = self._plans[replica.server], replica.server.version == 6
        own = {key: table for key, table in plan.items() if (":" in self._cidrs[key]) == is_ipv6}
        return {each for each in self._lost(own, replica.tables, ()) if each.address}

    def _note(self, attempt: Attempt, wanted: Tables, skipped: Collection[str]) -> None:
        held = {each.server: self._surplus(each, wanted, skipped) for each in attempt.replicas}
        inherited = {each for server in held.keys() - self._read for each in held[server]}
        # Also one that answers: its file may have what someone has deleted from its memory.
        tried = [replica.server for replica in (*attempt.replicas, *attempt.failures)]
        unread = [server for server in self._plans if server not in self._read]
        for server in dict.fromkeys(tried + unread):  # A refill tries only one.
            sent = self._lost(self._plans.get(server, {}), wanted, skipped)
            lost = {*held.get(server, ()), *sent, *(() if server in self._read else inherited)}
            self._formers.add(server, [each for each in lost if each.version == server.version])
        # Once the servers have lost them, only the database could tell another agent of them.
        self._formers.try_to_store()

    def _lost(self, held: Tables, wanted: Tables, skipped: Collection[str]) -> Iterator[Former]:
        for subnet_id in held.keys() - skipped:
            table, cidr = wanted.get(subnet_id, {}), self._cidrs[subnet_id]
            if subnet_id not in wanted:
                yield Former(self._network_id, cidr)
            for key in not_in(held[subnet_id], table):
                old, staying = held[subnet_id][key], table[key].addresses if key in table else ()
                for address in {*old.addresses} - {*staying}:
                    yield Former(
                        self._network_id, cidr, address, key.kind, key.value, old.port_id or ""
                    )


def _has_lost_one(attempt: Attempt, version: int) -> bool:
    return any(replica.server.version == version for replica in attempt.failures)
