"""What `net-sync` would list."""

from neutron_lsn.agent.sync.drift import Inspector
from neutron_lsn.model.serving import ServiceSettings
from neutron_lsn.nsx.backend import NsxBackend
from neutron_lsn.nsx.persistent import PersistentLsnManager
from neutron_lsn.nsx.records import LsnRecords
from neutron_lsn.rpc.neutron import NeutronClient
from tests.support.agent.world import PROXY
from tests.support.payloads import NET
from tools.lab.nsx import PLACEMENT, client_for


def differences(world, network_id=NET):
    nsx = PersistentLsnManager(
        client_for(world.controller.url), PLACEMENT, LsnRecords(world.database)
    )
    inspector = Inspector(world.driver, NsxBackend(nsx), ServiceSettings(proxy=PROXY))
    snapshot = NeutronClient(world.neutron, "lsn-1").read_network(network_id)
    return "\n".join(f"{d.store}: {d.detail}" for d in inspector.inspect(network_id, snapshot))
