"""Any back end as the table's server. This stands where the agent would."""

import contextlib
import threading
from types import SimpleNamespace

from neutron_lsn.backend.conformance.harness import FakeAgent
from neutron_lsn.backend.contract import Desired, Mode
from neutron_lsn.model.dhcp_options import DhcpSettings
from neutron_lsn.model.messages.fields import Fields
from neutron_lsn.model.messages.parsing import parse_network, parse_snapshot
from neutron_lsn.model.serving import ServiceSettings
from tests.dhcp_table.cloud import DOMAIN, LEASE_SECONDS

_SETTINGS = ServiceSettings(DhcpSettings(DOMAIN, LEASE_SECONDS), dhcp_agents_serve_metadata=False)


class BackendServer(FakeAgent, contextlib.AbstractContextManager):
    seconds_to_free_a_lease = 30

    def __init__(self, backend, path_to):
        """`path_to` takes a network as Neutron sends it, and returns one of `paths`.

        The caller starts the back end, if it is to watch its servers.
        """
        super().__init__(backend)
        self._path_to, self._lock = path_to, threading.RLock()
        #: By network id, the result of the last pass.
        self.results = {}
        self._is_stopped = False
        backend.check()

    def __exit__(self, *exception):
        self.stop()

    def stop(self):
        """Waits for the audit that runs, and drops those that wait."""
        self.backend.stop()
        with self._lock:
            self._is_stopped = True

    def add(self, info):
        self.update(info)
        return self._path_to(info)

    def update(self, info):
        with self._lock:
            if (key := info["id"]) not in self.networks:
                self.networks[key] = SimpleNamespace(lsn=self.backend.lsn(key))
            fields = Fields(info, "network")
            self.networks[key].snapshot = parse_snapshot(fields, parse_network(fields))
            self._apply(key)

    def desired(self, network_id):
        return Desired(self.latest(network_id), Mode.ACTIVE, _SETTINGS)

    def audit(self, network_id):
        """On a thread of its own, since the back end may ask for it during a pass."""
        threading.Thread(target=self._audit, args=[network_id], daemon=True).start()

    def audit_all(self):
        for network_id in list(self.networks):
            self.audit(network_id)

    def _audit(self, network_id):
        with self._lock:
            if network_id in self.networks and not self._is_stopped:
                self.networks[network_id].lsn.invalidate()
                self._apply(network_id)

    def _apply(self, network_id):
        self.results[network_id] = self.networks[network_id].lsn.apply(self.desired(network_id))
