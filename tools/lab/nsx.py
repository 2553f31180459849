"""The NSX client, pointed at simulated controllers."""

import dataclasses

from neutron_lsn.nsx.client import NsxClient
from neutron_lsn.nsx.settings import ConnectionSettings, Placement
from neutron_lsn.nsx.simulator.cluster import DEFAULT_CLUSTER_ID

ZONE = "7a000000-0000-4000-8000-000000000001"
PLACEMENT = Placement(DEFAULT_CLUSTER_ID, transport_zone_id=ZONE)


def client_for(*urls, **settings):
    quick = ConnectionSettings(urls, "admin", "admin", timeout=5, retry_wait=0.001)
    return NsxClient(dataclasses.replace(quick, **settings))
