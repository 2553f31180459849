"""What each server has been sent of one network, and so which reservations it has to lose."""

import contextlib
from collections.abc import Collection, Iterator, Mapping

from ..db.database import DatabaseError
from ..db.former_records import Former
from ..model.sharded_map import not_in
from .attempt import Attempt
from .formers import Formers
from .reservations import Tables
from .server import Server


class Sent:
    def __init__(self, network_id: str, formers: Formers) -> None:
        self._network_id = network_id
        self._formers = formers
        #: The last plan that each server was tried with. It cannot have anything newer.
        self._plans: dict[Server, Tables] = {}
        #: By subnet id, for the subnets of those plans.
        self._cidrs: dict[str, str] = {}

    def forget(self) -> None:
        """Another agent may have sent more."""
        self._plans = {}

    def before_removing_subnets(self, attempt: Attempt, staying: Collection[str]) -> None:
        self._note(attempt, {}, staying)

    def before_writing(self, attempt: Attempt, plan: Tables, cidrs: Mapping[str, str]) -> None:
        self._cidrs.update(cidrs)
        self._note(attempt, plan, ())
        plans = {replica.server: plan for replica in attempt.failures} | self._plans
        self._plans = plans = plans | {replica.server: plan for replica in attempt.replicas}
        self._cidrs = {key: self._cidrs[key] for tables in plans.values() for key in tables}

    def after_writing(self, attempt: Attempt) -> None:
        for replica in attempt.replicas:
            self._formers.confirm(replica.server, attempt.epochs[replica], self._network_id.__eq__)

    def _note(self, attempt: Attempt, wanted: Tables, skipped: Collection[str]) -> None:
        seen: list[Former] = []
        for replica in attempt.replicas:
            self._cidrs.update({key: replica.cidr_of(key) for key in replica.tables})
            own = list(self._lost(replica.tables, wanted, skipped))
            self._formers.add(replica.server, own)
            seen += own
        for server in (replica.server for replica in attempt.failures):
            if (plan := self._plans.get(server)) is None:  # It may have whatever its peers have.
                lost = [each for each in seen if (":" in each.cidr) == (server.version == 6)]
            else:
                lost = list(self._lost(plan, wanted, skipped, server.version))
            self._formers.add(server, lost)
        # Once its peers have lost them, only the database could tell another agent.
        if attempt.failures:
            with contextlib.suppress(DatabaseError):  # The pass tries again at its end.
                self._formers.store_additions()

    def _lost(
        self, held: Tables, wanted: Tables, skipped: Collection[str], version: int = 0
    ) -> Iterator[Former]:
        for subnet_id in held.keys() - skipped:
            table, cidr = wanted.get(subnet_id, {}), self._cidrs[subnet_id]
            if version and (":" in cidr) != (version == 6):
                continue
            for key in not_in(held[subnet_id], table):
                staying = table[key].addresses if key in table else ()
                for address in {*held[subnet_id][key].addresses} - {*staying}:
                    yield Former(self._network_id, cidr, address, key.value)
