import itertools

import pytest

from tests.support.clouds.kea_cloud import KeaCloud
from tests.support.clouds.proxied_cloud import CloudWithProxies
from tests.support.documented import install_documented
from tools import CLONE
from tools.lab import servers
from tools.lab.deployment import Simulator
from tools.lab.netbox.server import netbox_server
from tools.lab.neutron.server import neutron_server

#: The files of a group share servers, so one worker runs them, in this order. The longest groups
#: come first, so that all workers finish together. Any other file follows as a group of its own.
GROUPS = (
    ("test_combined",),
    ("test_kea_guests", "test_kea_cloud"),
    ("test_netbox_driver", "test_netbox_records"),
    ("test_daemon",),
    ("test_port_report", "test_metadata"),
    ("test_netbox_in_neutron", "test_kea_failover"),
    ("test_several_agents",),
    ("test_ipam_in_neutron",),
    ("test_ipam_differential",),
    ("test_outages",),
    ("test_two_backends",),
    ("test_with_neutron",),
    ("test_kea_answers",),
    ("test_server_costs",),
    ("test_kea_api",),
    ("test_haproxy",),
    ("test_databases",),
    ("test_sql_driver_on_servers",),
    ("test_kea_table",),
)


@pytest.fixture(scope="session", autouse=True)
def thrifty_processes():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONPATH", str(CLONE / "tests/support/site"), prepend=":")
        patch.setenv("NEUTRON_LSN_TEST_QUICK_NETBOX", "1")
        patch.setenv("OS_DEFAULT__ENABLE_DVR", "false")
        patch.setenv("OS_QUOTAS__QUOTA_DRIVER", "neutron.db.quota.driver_null.DbQuotaDriverNull")
        yield


@pytest.fixture
def transport_url():
    with servers.virtual_host() as url:
        yield url


@pytest.fixture
def nsx(tmp_path):
    with Simulator(tmp_path, "--no-data-plane") as simulator:
        yield simulator


@pytest.fixture(params=["sqlite", "mariadb", "postgresql"])
def database_url(request, tmp_path):
    if request.param == "sqlite":
        yield f"sqlite:///{tmp_path}/test.sqlite"
    else:
        with servers.empty_database(request.param) as url:
            yield url


@pytest.fixture(scope="session")
def documented_driver(tmp_path_factory):
    """The folder in which it is installed."""
    return install_documented("writing-a-driver.md", tmp_path_factory.mktemp("driver"))


@pytest.fixture(scope="session")
def documented_backend(tmp_path_factory):
    return install_documented("writing-a-backend.md", tmp_path_factory.mktemp("backend"))


@pytest.fixture(scope="session")
def netbox(tmp_path_factory):
    with netbox_server(tmp_path_factory.mktemp("netbox")) as server:
        yield server


@pytest.fixture(scope="module")
def neutron(tmp_path_factory):
    with neutron_server(tmp_path_factory.mktemp("neutron")) as server:
        server.start()
        yield server


@pytest.fixture(scope="session")
def kea_cloud(tmp_path_factory):
    with KeaCloud(tmp_path_factory.mktemp("cloud")) as cloud:
        yield cloud.start()


@pytest.fixture(scope="session")
def cloud_with_proxies(tmp_path_factory):
    with CloudWithProxies(tmp_path_factory.mktemp("cloud")) as cloud:
        yield cloud.start()


def _group_of(item):
    return next((group[0] for group in GROUPS if item.path.stem in group), item.path.stem)


@pytest.hookimpl(tryfirst=True)  # xdist reads the marks in the same hook.
def pytest_collection_modifyitems(items):
    positions = {name: number for number, name in enumerate(itertools.chain(*GROUPS))}
    items.sort(key=lambda item: positions.get(item.path.stem, len(positions)))
    for item in items:
        item.add_marker(pytest.mark.xdist_group(_group_of(item)))


@pytest.hookimpl(trylast=True)
def pytest_runtest_teardown(item, nextitem):
    """An idle cloud's heartbeats take a tenth of a core, so it ends with its group."""
    if nextitem and _group_of(nextitem) != _group_of(item):
        for name in item.funcargs.keys() & {"kea_cloud", "cloud_with_proxies"}:
            item.funcargs[name].close()
