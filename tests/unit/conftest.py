import pytest
from hypothesis import HealthCheck, settings

from neutron_lsn.ipam_drivers.contract import DriverContext
from neutron_lsn.ipam_drivers.sql.driver import NeutronIPAM
from neutron_lsn.nsx.simulator.cluster import Cluster
from neutron_lsn.nsx.simulator.server import ControllerServer
from tests.support.agent.world import World
from tests.support.database import database_in_memory

_ANY_PACE = {"database": None, "deadline": None, "suppress_health_check": [HealthCheck.too_slow]}
settings.register_profile("seeded", derandomize=True, max_examples=100, **_ANY_PACE)
settings.register_profile("fuzz", derandomize=False, max_examples=15_000, **_ANY_PACE)
settings.load_profile("seeded")  # --hypothesis-profile is read after this file.


@pytest.fixture
def make_world():
    worlds = []

    def make(*arguments):
        worlds.append(World(*arguments))
        return worlds[-1]

    yield make
    for world in worlds:
        world.close()


@pytest.fixture
def world(make_world):
    """A running agent that serves one network, with 192.0.2.0/24 and no ports."""
    world = make_world().start()
    world.add_network()
    return world


@pytest.fixture
def make_controller():
    controllers = []

    def make(cluster=None, **arguments):
        controllers.append(ControllerServer(cluster or Cluster(), **arguments))
        return controllers[-1]

    yield make
    for controller in controllers:
        controller.stop()


@pytest.fixture
def database():
    database = database_in_memory()
    yield database
    database.close()


@pytest.fixture
def driver(database):
    return NeutronIPAM(DriverContext(None, database))
