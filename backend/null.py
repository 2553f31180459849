"""The back end of `agent` mode, in which DHCP agents serve every network."""

from typing import Self

from oslo_config import cfg

from ..conf.lsn_options import DEFAULT_BACKEND
from ..db.database import Database
from .contract import Backend, Checked, Desired, Drift, Lsn, Result


class NullBackend(Backend):
    """It holds nothing, and calls nobody."""

    #: So that metrics have the same names and labels in every mode.
    name = DEFAULT_BACKEND

    @classmethod
    def from_config(cls, conf: cfg.ConfigOpts, database: Database) -> Self:
        return cls()

    def check(self) -> Checked:
        return Checked("agent mode uses no back end")

    def lsn(self, network_id: str) -> Lsn:
        return _NoLsn()

    def network_ids(self) -> set[str]:
        return set()


class _NoLsn(Lsn):
    def apply(self, desired: Desired) -> Result:
        return Result()

    def diff(self, desired: Desired | None) -> list[Drift]:
        return []

    def remove(self) -> bool:
        return False
