"""Which agent gets a network, case by case."""

from dataclasses import replace

import pytest

from neutron_lsn.model.capabilities import Capabilities
from neutron_lsn.model.resources import Network, Subnet
from neutron_lsn.model.sides import AgentMode, Side
from neutron_lsn.model.snapshot import Snapshot
from neutron_lsn.plugin.placement.decision import (
    Reason,
    as_migrating,
    objection,
    place,
    starts_on_an_lsn,
)
from neutron_lsn.plugin.placement.picture import UNKNOWN_AGENT, Agent, CloudPicture, NetworkPicture


def lsn_agent(host, backend, mode="combined", **capabilities):
    told = {"backend": backend, "agent_mode": mode}
    told["capabilities"] = Capabilities(**capabilities).as_dict()
    return Agent(host, host, zone="a", configurations=told)


def dead(agent):
    return replace(agent, is_alive=False)


def in_zone_b(agent):
    return replace(agent, zone="b")


def two_subnets():
    subnets = [Subnet(f"s{n}", "net", f"10.0.{n}.0/24") for n in (1, 2)]
    return Snapshot(Network("net"), {subnet.id: subnet for subnet in subnets})


ON_RACK = {"physical_networks": ("rack1",), "writer_group": "site", "beside_ovn": True}
KEA, KEA2 = (lsn_agent(host, "kea", external_networks=True, **ON_RACK) for host in ("kea", "kea2"))
NSX, NSX2 = lsn_agent("nsx", "nsx"), lsn_agent("nsx2", "nsx")
ABLER = lsn_agent("abler", "other", several_subnets=True)
AGENTLESS = lsn_agent("agentless", "nsx", mode="agentless")
STOCK = Agent("stock", "stock", is_lsn_agent=False)
VLAN = {"segments": [("vlan", "rack1")], "is_admin_approved": True}
CLOUD_FACTS = ("mode", "runs_ovn", "writers", "loads")


def pictures(agents, facts):
    """By default a member's VXLAN, in a cloud where `kea` writes to its servers."""
    of_cloud = {"writers": {"site": "kea"}} | {k: v for k, v in facts.items() if k in CLOUD_FACTS}
    of_network = {k: v for k, v in facts.items() if k not in CLOUD_FACTS}
    defaults = {"snapshot": two_subnets, "segments": [("vxlan", None)]}
    return CloudPicture(agents, **of_cloud), NetworkPicture(**defaults | of_network)


#: The agents; the facts; who may have the network, best first; the reasons against the others.
CASES = {
    "no agent": ([], {}, [], {}),
    "only a stock agent": ([STOCK], {}, [], {}),
    "one agent": ([NSX, STOCK], {}, ["nsx"], {}),
    "the idlest first": ([NSX, NSX2], {"loads": {"nsx": 2, "nsx2": 1}}, ["nsx2", "nsx"], {}),
    "a dead agent": ([dead(NSX), NSX2], {}, ["nsx2"], {"nsx": "DEAD"}),
    "a disabled agent": ([replace(NSX, admin_state_up=False)], {}, [], {"nsx": "DISABLED"}),
    "a tunnel is beyond Kea": (
        [KEA, NSX],
        {},
        ["nsx"],
        {"kea": "UNREACHED NOT_A_PROVIDER_NETWORK"},
    ),
    "one segment of two is beyond Kea": (
        *([KEA], VLAN | {"segments": [("vlan", "rack1"), ("flat", "rack2")]}),
        *([], {"kea": "UNREACHED"}),
    ),
    "a VLAN that Neutron picked": (
        *([KEA, NSX], VLAN | {"is_admin_approved": False}),
        *(["nsx"], {"kea": "NOT_A_PROVIDER_NETWORK"}),
    ),
    "a provider network": ([NSX, KEA], VLAN, ["kea"], {"nsx": "OUTRANKED"}),
    "it waits for a dead Kea": ([NSX, dead(KEA)], VLAN, [], {"nsx": "OUTRANKED", "kea": "DEAD"}),
    "but not for one in another zone": (
        *([NSX, in_zone_b(KEA)], VLAN | {"zones": ["a"]}),
        *(["nsx"], {"kea": "OUT_OF_ZONE"}),
    ),
    "it keeps its back end": (
        [NSX, KEA],
        VLAN | {"backend": "nsx"},
        ["nsx"],
        {"kea": "OTHER_BACKEND"},
    ),
    "under OVN": ([NSX], {"runs_ovn": True}, [], {"nsx": "NOT_BESIDE_OVN"}),
    "Kea beside OVN": ([KEA], VLAN | {"runs_ovn": True}, ["kea"], {}),
    "only the writer": ([KEA2, KEA], VLAN, ["kea"], {"kea2": "PASSIVE"}),
    "nobody writes yet": ([KEA], VLAN | {"writers": {}}, [], {"kea": "NO_WRITER"}),
    "the back end that serves more": ([NSX, ABLER], {}, ["abler"], {"nsx": "SERVES_LESS"}),
    "partly served is better than not": ([NSX, dead(ABLER)], {}, ["nsx"], {"abler": "DEAD"}),
    "it stays with its agent": (
        *([NSX, NSX2], {"hosted_by": ["nsx"], "loads": {"nsx": 9}}),
        *(["nsx"], {"nsx2": "HOSTED"}),
    ),
    "even where an operator has overridden its zones": (
        *([in_zone_b(NSX), NSX2], {"hosted_by": ["nsx"], "zones": ["a"]}),
        *(["nsx"], {"nsx2": "HOSTED"}),
    ),
    "failover": ([dead(NSX), NSX2], {"hosted_by": ["nsx"]}, ["nsx2"], {"nsx": "DEAD"}),
    "its agent is no longer the writer": (
        *([KEA2, KEA], VLAN | {"hosted_by": ["kea2"]}),
        *(["kea"], {"kea2": "PASSIVE"}),
    ),
    "an agentless agent": ([AGENTLESS], {}, ["agentless"], {}),
    "but not for a move": (
        [AGENTLESS],
        {"side": Side.MIGRATING},
        [],
        {"agentless": "NOT_COMBINED"},
    ),
}


@pytest.mark.parametrize(("agents", "facts", "chosen", "refused"), CASES.values(), ids=CASES)
def test_place(agents, facts, chosen, refused):
    choice = place(*pictures(agents, facts))
    assert [agent.host for agent in choice.agents] == chosen
    assert {a.host: " ".join(r.name for r in why) for a, why in choice.refused.items()} == refused


def test_every_reason_has_a_case():
    named = {name for *_, refused in CASES.values() for name in " ".join(refused.values()).split()}
    assert named == {reason.name for reason in Reason}


def test_the_ports_are_read_only_to_compare_back_ends():
    def forbidden():
        pytest.fail("the snapshot was read")

    assert place(*pictures([NSX, NSX2, KEA], {"snapshot": forbidden})).best == NSX
    assert place(*pictures([NSX, ABLER], {"snapshot": forbidden, "hosted_by": ["nsx"]})).best == NSX


def test_during_an_outage_a_network_is_judged_by_the_agent_that_will_get_it():
    choice = place(*pictures([dead(NSX), dead(ABLER), KEA], {}))
    assert (choice.best, choice.likeliest) == (None, dead(ABLER))
    assert choice.eligible == [dead(NSX), dead(ABLER)]
    assert place(*pictures([KEA], {})).likeliest is UNKNOWN_AGENT


@pytest.mark.parametrize(
    ("side", "host"), [(Side.LEGACY, "kea"), (Side.RETURNED, "kea"), (Side.LEAVING, "nsx")]
)
def test_only_a_new_migration_may_change_the_back_end(side, host):
    facts = VLAN | {"side": side, "backend": "nsx", "is_admin_approved": False}
    cloud, network = pictures([NSX, KEA], facts)
    assert place(cloud, as_migrating(network)).best.host == host


NEW_NETWORKS = {
    "it waits for the first agent": ([], {}, True),
    "an external one does not wait": ([], {"is_external": True}, False),
    "nor does any under OVN": ([], {"runs_ovn": True}, False),
    "only a stock agent": ([STOCK], {}, False),
    "a dead agent will serve it": ([dead(NSX), STOCK], {}, True),
    "no agent reaches it": ([KEA], {}, False),
    "NSX serves no external one": ([NSX], {"is_external": True}, False),
    "Kea does": ([KEA], VLAN | {"is_external": True}, True),
}


@pytest.mark.parametrize(("agents", "facts", "expected"), NEW_NETWORKS.values(), ids=NEW_NETWORKS)
def test_a_new_networks_side(agents, facts, expected):
    assert starts_on_an_lsn(*pictures(agents, facts)) is expected


BY_HAND = {
    "a dead agent in another zone": (dead(in_zone_b(NSX)), {"zones": ["a"]}, None),
    "an outranked agent": (NSX, VLAN, None),
    "an agent that has yet to write": (KEA2, VLAN | {"writers": {}}, None),
    "a passive agent": (KEA2, VLAN, "this one is passive"),
    "a second agent": (KEA2, VLAN | {"hosted_by": ["kea"]}, "has an LSN agent already"),
    "another back end": (NSX, {"backend": "kea"}, "its back end is kea"),
    "an LSN agent, for the other side": (NSX, {"side": Side.LEGACY}, "net-migrate"),
    "a stock agent": (STOCK, {"side": Side.LEAVING}, None),
    "a stock agent, for the other side": (STOCK, {}, "net-rollback"),
    "a stock agent in agentless mode": (STOCK, {"mode": AgentMode.AGENTLESS}, "not supported"),
}


@pytest.mark.parametrize(("agent", "facts", "words"), BY_HAND.values(), ids=BY_HAND)
def test_adding_a_network_by_hand(agent, facts, words):
    reason = objection(*pictures([KEA, agent], facts), agent)
    assert words in reason if words else reason is None
