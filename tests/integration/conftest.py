import pytest

from tests.support import servers
from tests.support.documented_driver import install_documented_driver
from tests.support.netbox_server import netbox_server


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
    return install_documented_driver(tmp_path_factory.mktemp("driver"))


@pytest.fixture(scope="session")
def netbox(tmp_path_factory):
    with netbox_server(tmp_path_factory.mktemp("netbox")) as server:
        yield server
