import contextlib

import pytest

from tests.support.agent.world import World
from tests.support.kea.world import KeaWorld
from tests.support.payloads import port
from tools.lab.neutron.fake_neutron import PLUGIN


@pytest.fixture(params=["Kea", "NSX", "NSX on a stock server"])
def make_cloud(request):
    """Each call gives another cloud with every default, whose networks have so many guests."""

    def make(*guest_counts, first=1, beside=None):
        cloud = stack.enter_context(contextlib.closing(KeaWorld() if is_kea else World()))
        if "stock" not in request.param:
            cloud.neutron.plugin = PLUGIN | {"cloud_id": f"cloud{first}"}
        if beside:
            cloud.share_servers_of(beside)
        cloud.guests = set()
        for number, count in enumerate(guest_counts, first):
            ids = {"network_id": f"net-{number}", "subnet_id": f"subnet-{number}"}
            cloud.add_network(**ids, prefix=f"10.0.{number}")
            for address in (f"10.0.{number}.{10 + each}" for each in range(count)):
                cloud.put(port(address, address, **ids))
                cloud.guests.add(address)
        cloud.restart = lambda: cloud.start(isolated_metadata=True)
        return cloud.restart()

    is_kea = request.param == "Kea"
    with contextlib.ExitStack() as stack:
        yield make
