"""Which cloud this is, and what its server says that guests should get."""

import functools
import threading
from collections.abc import Callable

from ...backend.errors import RetryLater
from ...db.cloud_records import CloudRecords
from ...model.cloud_id import CloudId
from ...model.sides import AgentMode
from ...rpc.errors import NeutronUnreachable
from ...rpc.neutron import NeutronClient
from ...rpc.plugin_api import CloudFacts


class Cloud:
    """Nothing is written before `id` is known, since every object carries it."""

    def __init__(
        self,
        neutron: NeutronClient,
        records: CloudRecords,
        on_change: Callable[[CloudId, CloudId | None], None],
        needs_plugin: bool,
    ) -> None:
        """The id in `records` counts without our plugin. `on_change` gets a new id and the last."""
        self._neutron = neutron
        self._records = records
        self._on_change = on_change
        self._needs_plugin = needs_plugin or neutron.mode is AgentMode.COMBINED
        self._lock = threading.Lock()
        self._id: CloudId | None = None
        #: As our plugin has last reported them.
        self.facts: CloudFacts | None = None
        #: Whether the server has since reported another id, as on a new database.
        self.is_another = False
        self._has_served = False

    @functools.cached_property
    def own_id(self) -> CloudId:
        return self._records.get()

    def id(self) -> CloudId:
        if self._id is None:
            with self._lock:
                return self._id or self._read()
        return self._id

    def refresh(self) -> None:
        with self._lock:
            self._read()

    def require_same(self, read_under: CloudId) -> None:
        """Before each write. Once we have served a cloud, we wait for its database to return.

        `read_under` is the id at the start of the pass.
        """
        if self.is_another or not self._has_served:
            with self._lock:
                if self.is_another or not self._has_served:
                    self._confirm(read_under)
        if self.is_another:
            raise RetryLater(
                f"neutron-server's database no longer has the cloud's id {self.id().value}; "
                "restore it, or restart the agent to serve the new cloud"
            )

    def record(self) -> None:
        self._records.note_served(self.id())

    def _confirm(self, read_under: CloudId) -> None:
        """The server may have had another database when we started."""
        facts = self.facts
        if self._read() != read_under:
            raise RetryLater("the cloud's id has changed since the network was read")
        if facts and self.facts is facts:
            raise RetryLater("our plugin does not say which cloud this is")
        self._has_served = True

    def _read(self) -> CloudId:
        self.facts = self._ask_plugin() or self.facts
        old = self._id
        # A plugin that is late or was removed changes nothing about which cloud this is.
        new = self.facts.cloud_id if self.facts else old or self._records.served()
        self.is_another = bool(old and old != new and self._has_served and not old.is_local)
        if old and (old == new or self.is_another):
            return old
        self._on_change(new, old)
        self._id = new
        return new

    def _ask_plugin(self) -> CloudFacts | None:
        try:
            facts = self._neutron.cloud_facts()
        except NeutronUnreachable:
            if self.facts:  # It may only be busy.
                return None
            if self._needs_plugin:
                raise
            # If the server answers, a plugin that was removed has left its queue behind.
            self._neutron.ping()
            return None
        if facts is None and self._needs_plugin:
            raise RetryLater("our plugin does not answer; is lsn among the service_plugins?")
        if facts or not self.facts:  # After the broker's restart, its queue may only be late.
            is_used = self._neutron.mode is not AgentMode.AGENT
            self._neutron.has_plugin = facts is not None and is_used
        return facts
