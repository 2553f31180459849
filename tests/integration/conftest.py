import fcntl
from pathlib import Path

import pytest

from tests.support.documented import install_documented
from tools.lab import servers
from tools.lab.deployment import Simulator
from tools.lab.netbox.server import netbox_server
from tools.lab.neutron.server import neutron_server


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


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_protocol(item):
    """The other workers pause for a test that is marked `alone`. Any two files do as locks."""
    is_alone = item.get_closest_marker("alone")
    with Path(__file__).open() as running:
        with Path(servers.__file__).open() as turnstile:
            fcntl.flock(turnstile, fcntl.LOCK_EX)
            fcntl.flock(running, fcntl.LOCK_EX if is_alone else fcntl.LOCK_SH)
        return (yield)
