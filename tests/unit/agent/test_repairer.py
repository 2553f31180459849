from types import SimpleNamespace

import pytest

from neutron_lsn.agent import repairer
from neutron_lsn.model.capabilities import Capabilities
from neutron_lsn.rpc.lsn_api import AgentSilent
from neutron_lsn.rpc.plugin_api import RegisteredAgent

GROUPS = {"own": "kea", "dead": "kea", "writer": "kea", "elsewhere": "other"}


@pytest.mark.parametrize(
    ("host", "expected"), [(None, ["dead", "writer", "own", "writer", "own"]), ("own", ["own"] * 2)]
)
def test_a_deleted_network_reaches_the_writer_though_our_agent_stands_by(
    monkeypatch, host, expected
):
    asked = []

    def sync(agent, network_id, *, may_delete):
        asked.append(agent)
        if agent == "dead":
            raise AgentSilent(agent)

    monkeypatch.setattr(repairer, "LsnAgentClient", lambda _: SimpleNamespace(sync=sync))
    agents = [
        RegisteredAgent(name, True, {"capabilities": Capabilities(writer_group=group).as_dict()})
        for name, group in GROUPS.items()
    ]
    service = SimpleNamespace(
        bus=SimpleNamespace(rpc_transport=None),
        backend=SimpleNamespace(capabilities=Capabilities(writer_group="kea")),
        neutron=SimpleNamespace(
            host="own", cloud_facts=lambda: SimpleNamespace(dhcp_agents=agents)
        ),
    )
    repair = repairer.Repairer(service).repair
    for network_id in ("one", "two"):
        repair(network_id, host, may_delete=True)
    assert asked == expected
