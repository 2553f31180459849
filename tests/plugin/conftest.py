"""The plugin inside a real ML2 on SQLite. See tests/support/plugin/embedded_neutron.py."""

import importlib.util

import pytest

from tools.lab.servers import require


@pytest.fixture(scope="session")
def embedded_neutron(tmp_path_factory):
    require(importlib.util.find_spec("neutron"), "Neutron: pip install 'neutron==29.*'")
    from tests.support.plugin.embedded_neutron import EmbeddedNeutron

    return EmbeddedNeutron(tmp_path_factory.mktemp("neutron"))


@pytest.fixture
def cloud(embedded_neutron):
    """In combined mode, with no agent and no network."""
    yield embedded_neutron
    embedded_neutron.reset()


@pytest.fixture
def alice(cloud):
    return cloud.caller("a11ce" * 6 + "00")


@pytest.fixture
def bob(cloud):
    return cloud.caller("b0b" * 10 + "00")
