"""A move whose server fails, or dies, after each of its steps."""

import pytest

from tests.support.plugin.recording_bus import NOTHING_AMISS
from tools.lab.neutron.api_process import STEPS, STEPS_BACK
from tools.lab.neutron.rest import RESOLVER

ON_DHCP_AGENTS, ON_LSN = ("agent", None, ["dhcp-1"]), ("lsn", None, ["nsx-1"])


class Death(BaseException):
    """Nothing catches it, so nothing is undone."""


class Network:
    """One on a DHCP agent. The LSN agent agrees to everything."""

    def __init__(self, cloud):
        self._cloud = cloud
        self.id = cloud.admin.add_subnet("192.0.2.0/24", **RESOLVER)["network_id"]

    def migrate(self):
        return self._cloud.admin.send("POST", "lsns", {"lsn": {"network": self.id}})

    def roll_back(self):
        return self._cloud.admin.send("DELETE", f"lsns/{self.id}")

    def state(self):
        report = self._cloud.admin.send("GET", f"lsns/{self.id}")[1]["report"]
        return report["type"], report["unfinished"], self._cloud.hosts(self.id)

    def last_told(self):
        """The last step that the LSN agent was asked to take."""
        asked = [message.method for message in self._cloud.bus.messages]
        return [method for method in asked if method in ("prepare", "activate", "discard")][-1]


@pytest.fixture
def network(cloud, monkeypatch):
    cloud.set("lsn", new_networks=["none"])
    cloud.add_dhcp_agent()
    cloud.add_nsx_agent()
    cloud.bus.answers |= dict.fromkeys(("prepare", "activate", "discard"), lambda *_, **__: None)
    cloud.bus.answers |= NOTHING_AMISS
    # No DHCP agent runs here that could report that it serves again.
    monkeypatch.setattr("neutron_lsn.plugin.builder._wait_for", lambda *arguments: [])
    return Network(cloud)


@pytest.fixture
def strike(monkeypatch):
    """Raises the error once, after the step."""
    from neutron_lsn.plugin.builder import DhcpMetadataBuilder

    def strike(step, error):
        take = getattr(DhcpMetadataBuilder, step)

        def take_and_fail(*arguments):
            take(*arguments)
            monkeypatch.setattr(DhcpMetadataBuilder, step, take)
            raise error

        monkeypatch.setattr(DhcpMetadataBuilder, step, take_and_fail)

    return strike


@pytest.mark.parametrize("step", STEPS)
def test_a_migration_that_fails_is_undone(network, strike, step):
    strike(step, RuntimeError)
    status, error = network.migrate()
    assert (status, error["type"]) == (503, "LsnMoveFailed")
    assert "It is back on DHCP agents" in error["message"]
    assert (network.state(), network.last_told()) == (ON_DHCP_AGENTS, "discard")


@pytest.mark.parametrize("step", STEPS_BACK)
def test_a_rollback_that_fails_is_undone(network, strike, step):
    assert network.migrate()[0] == 201
    strike(step, RuntimeError)
    status, error = network.roll_back()
    assert (status, "It is back on its LSN" in error["message"]) == (503, True)
    assert (network.state(), network.last_told()) == (ON_LSN, "activate")


@pytest.mark.parametrize("step", STEPS)
def test_a_migration_whose_server_dies_leaves_an_agent_and_a_rerun_finishes(network, strike, step):
    strike(step, Death)
    with pytest.raises(Death):
        network.migrate()
    _, unfinished, hosts = network.state()
    assert (unfinished, bool(hosts)) == ("migration", True)
    assert network.migrate()[0] == 201
    assert (network.state(), network.last_told()) == (ON_LSN, "activate")
