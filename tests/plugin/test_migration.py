"""Dry runs, reports and moves, with the agent's own answer to what guests would lose."""

import dataclasses
import types

import pytest

from neutron_lsn.agent.sync.losses import Losses
from neutron_lsn.backend.conformance.harness import FakeAgent
from neutron_lsn.cli.commands.net_move import NetMigrate
from neutron_lsn.cli.neutron_api import NetworkRef
from neutron_lsn.db import schema
from neutron_lsn.db.database import EngineDatabase
from neutron_lsn.model.lsn import MetadataProxy
from neutron_lsn.model.serving import ServiceSettings
from neutron_lsn.rpc.lsn_api import ControlEndpoint
from neutron_lsn.rpc.neutron import AGENT_BINARY, NeutronClient
from tests.support.haproxy.model import HaproxyModel
from tests.support.haproxy.suite import Site
from tests.support.plugin.recording_bus import NOTHING_AMISS, through_the_wire

KEA_HOST, DHCP_HOST = "kea-1", "dhcp-1"
UNKNOWN_TAG = {"extra_dhcp_opts": [{"opt_name": "tag:gpxe,67", "opt_value": "a"}]}


class KeaAgent:
    """Answers `losses` as the agent does, on a model of Kea. Of a move, it only notes the steps."""

    def __init__(self, cloud, database):
        self._cloud, self.steps, self.during = cloud, [], {}
        self.site = Site([HaproxyModel(f"/run/haproxy/{n}.sock") for n in (1, 2)], database)
        self.settings = ServiceSettings(proxy=MetadataProxy(secret="secret"))
        backend = FakeAgent(self.site.backend()).backend
        cache = types.SimpleNamespace(known_ports=lambda key: None, get=lambda key: None)
        neutron = NeutronClient(self, KEA_HOST, side=None)
        losses = Losses(neutron, cache, backend, lambda: self.settings)
        endpoint = ControlEndpoint(types.SimpleNamespace(losses=losses.of))
        cloud.add_lsn_agent(KEA_HOST, "kea", dataclasses.asdict(backend.capabilities))
        cloud.bus.answers |= {name: self._step(name) for name in ("prepare", "activate", "discard")}
        cloud.bus.answers |= {
            "losses": lambda host, network_ids: endpoint.losses({}, network_ids),
            "report": NOTHING_AMISS["report"],
        }

    def call(self, topic, version, method, /, as_stranger=False, **arguments):
        if method != "get_networks":
            return self._cloud.call(method, **arguments)
        return through_the_wire(self._cloud.core.get_networks(self._cloud.context, **arguments))

    def _step(self, name):
        def step(host, network_id):
            self.steps.append(name)
            self.during.pop(name, lambda: None)()

        return step


@pytest.fixture
def agent(cloud, monkeypatch):
    cloud.set("lsn", new_networks=["none"])
    cloud.add_l2_agent()
    cloud.add_dhcp_agent()
    # No DHCP agent runs here that could report that it serves again.
    monkeypatch.setattr("neutron_lsn.plugin.builder._wait_for", lambda *arguments: [])
    database = EngineDatabase("sqlite://")
    schema.upgrade(database)
    yield KeaAgent(cloud, database)
    database.close()


def add_guest(cloud, physical_network="rack1", cidr="10.1.0.0/24", **fields):
    place = {"network_id": cloud.add_vlan(physical_network), "cidr": cidr}
    more = {"ip_version": 6} if ":" in cidr else {"ip_version": 4}
    resolver = "2001:db8::53" if ":" in cidr else "198.51.100.53"
    subnet = cloud.admin.create("subnet", **place, **more, dns_nameservers=[resolver])
    port = cloud.add_instance(subnet, **fields)
    assert cloud.hosts(port["network_id"]) == [DHCP_HOST]
    return port


def report(cloud, network_id):
    return cloud.admin.send("GET", f"lsns/{network_id}")[1]["report"]


def migrate(cloud, network_id, **more):
    status, reply = cloud.admin.send("POST", "lsns", {"lsn": {"network": network_id, **more}})
    return status, reply.get("message", "")


def is_on_dhcp_agents(cloud, network_id):
    side = cloud.side(network_id)
    return side in ("legacy", "returned") and cloud.hosts(network_id) == [DHCP_HOST]


@pytest.mark.parametrize(
    ("guest", "words"),
    [
        ({"physical_network": "rack2"}, "no metadata from the LSN, since its physical network"),
        ({"cidr": "2001:db8:1::/64"}, "some have no IPv4 address"),
        (UNKNOWN_TAG, "its option 'tag:gpxe,67' is left out"),
        ({"extra_dhcp_opts": [{"opt_name": "4", "opt_value": "01:02:03"}]}, "Kea says"),
    ],
)
def test_the_report_and_the_move_name_the_same_losses_and_force_accepts_them(
    cloud, agent, guest, words
):
    network_id = add_guest(cloud, **guest)["network_id"]
    told = report(cloud, network_id)
    assert (told["can_migrate"], told["can_force"], words in str(told["why_not"])) == (0, 1, 1)
    assert cloud.admin.send("GET", "lsns")[1][0]["report"] == told
    status, message = migrate(cloud, network_id)
    assert (status, "; ".join(told["why_not"]) + " (force overrides" in message) == (409, True)
    assert (agent.steps, cloud.side(network_id)) == ([], "legacy")
    assert migrate(cloud, network_id, force=True)[0] == 201
    assert cloud.hosts(network_id) == [KEA_HOST]


def test_a_network_without_a_proxy_moves_once_dhcp_agents_are_said_to_serve_no_metadata(
    cloud, agent
):
    agent.settings = ServiceSettings(dhcp_agents_serve_metadata=False)
    assert migrate(cloud, add_guest(cloud, "rack2")["network_id"])[0] == 201


def test_with_a_proxy_it_moves_and_the_wait_for_the_next_lease_is_told(cloud, agent):
    network_id = add_guest(cloud)["network_id"]
    [warning] = report(cloud, network_id)["differences"]
    assert ("until they get their next lease" in warning, migrate(cloud, network_id)[0]) == (1, 201)


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        (lambda cloud, agent: cloud.bus.answers.pop("losses"), "does not answer"),
        (lambda cloud, agent: cloud.bus.answers.update(losses=lambda *_, **__: {}), "cannot read"),
        (lambda cloud, agent: agent.site.kea.stop(), "cannot be reached"),
    ],
)
@pytest.mark.parametrize("force", [False, True])
def test_nothing_moves_while_the_losses_are_unknown(cloud, agent, fault, words, force):
    network_id = add_guest(cloud)["network_id"]
    fault(cloud, agent)
    told = report(cloud, network_id)
    assert (told["can_migrate"], told["can_force"], words in told["why_not"][0]) == (0, 0, 1)
    status, message = migrate(cloud, network_id, force=force)
    assert (status, words in message) == (503, True)
    assert (agent.steps, cloud.side(network_id)) == ([], "legacy")


@pytest.mark.parametrize(
    ("step", "status", "steps"),
    [
        ("prepare", 409, ["prepare", "discard"]),
        ("activate", 503, ["prepare", "activate", "discard"]),
    ],
)
def test_a_loss_that_arises_during_the_move_undoes_it(cloud, agent, step, status, steps):
    port = add_guest(cloud)
    agent.during[step] = lambda: cloud.admin.try_update("port", port["id"], **UNKNOWN_TAG)
    answer, message = migrate(cloud, port["network_id"])
    assert (answer, "is left out" in message, agent.steps) == (status, True, steps)
    assert is_on_dhcp_agents(cloud, port["network_id"])


def test_so_does_an_agent_that_falls_silent_before_the_switch(cloud, agent):
    network_id = add_guest(cloud)["network_id"]
    agent.during["prepare"] = lambda: cloud.bus.answers.pop("losses")
    assert (migrate(cloud, network_id)[0], "activate" in agent.steps) == (503, False)
    assert is_on_dhcp_agents(cloud, network_id)


def test_an_unfinished_move_is_checked_again(cloud, agent):
    port = add_guest(cloud)
    network_id = port["network_id"]
    assert (migrate(cloud, network_id)[0], cloud.admin.send("DELETE", f"lsns/{network_id}")[0]) == (
        201,
        204,
    )
    cloud.sql("UPDATE lsn_network_side SET side = 'migrating'")
    cloud.admin.try_update("port", port["id"], **UNKNOWN_TAG)
    assert (report(cloud, network_id)["can_migrate"], migrate(cloud, network_id)[0]) == (False, 409)
    assert migrate(cloud, network_id, force=True)[0] == 201


def test_a_move_that_broke_off_before_its_check_still_gets_that(cloud, agent):
    network_id = add_guest(cloud)["network_id"]
    assert migrate(cloud, network_id)[0] == 201
    cloud.kill(DHCP_HOST)
    cloud.sql("UPDATE lsn_network_side SET side = 'migrating', step = 'check'")
    status, message = migrate(cloud, network_id)
    assert (status, "its dnsmasq may live on" in message) == (409, True)


def test_a_report_does_with_the_heartbeat_that_an_earlier_release_stored(cloud):
    cloud.heartbeat("nsx-1", "DHCP agent", AGENT_BINARY, agent_mode="combined")
    place = {"network_id": cloud.admin.create("network")["id"], "ip_version": 4}
    cloud.admin.create("subnet", cidr="10.1.0.0/24", **place)
    cloud.kill("nsx-1")
    assert report(cloud, place["network_id"])["type"] == "lsn"


def test_a_rollback_leaves_a_waiting_port_to_the_dhcp_agents(cloud, agent):
    first = add_guest(cloud)
    network_id, [fixed] = first["network_id"], first["fixed_ips"]
    assert migrate(cloud, network_id)[0] == 201
    port = cloud.add_instance({"id": fixed["subnet_id"], "network_id": network_id})
    assert "LSN" in cloud.blocks(port)
    assert cloud.admin.send("DELETE", f"lsns/{network_id}")[0] == 204
    assert cloud.blocks(port) == ["DHCP", "L2"]


def test_a_port_that_could_pose_as_another_projects_is_named_before_the_move(cloud, agent, bob):
    his = add_guest(cloud, project_id=bob.project)
    network_id, [fixed] = his["network_id"], his["fixed_ips"]
    cloud.admin.try_update("network", network_id, shared=True)
    pairs = [{"ip_address": fixed["ip_address"]}]
    other = cloud.admin.create("port", network_id=network_id, allowed_address_pairs=pairs)
    told = report(cloud, network_id)
    assert [other["id"] in str(told[key]) for key in ("warnings", "differences")] == [True, False]


def test_a_listing_asks_once_and_only_about_networks_that_could_move(cloud, agent):
    movable = {cloud.add_vlan() for _ in range(4)}
    assert migrate(cloud, movable.pop())[0] == 201
    cloud.admin.create("network")
    cloud.bus.messages.clear()
    assert len(cloud.admin.send("GET", "lsns")[1]) == 5
    assert [set(call.arguments["network_ids"]) for call in cloud.bus.sent("losses")] == [movable]


def taken_by_all(cloud):
    listed = cloud.admin.send("GET", "lsns")[1]
    refs = ((NetworkRef(lsn["id"], "", False), lsn["report"]) for lsn in listed)
    return {ref.id for ref, told in refs if NetMigrate(None, None)._is_due(ref, told)}


@pytest.fixture
def members_get_vlans(cloud, monkeypatch):
    manager = cloud.core.type_manager
    for name in ("project_network_types", "tenant_network_types"):
        monkeypatch.setattr(manager, name, ["vlan"], raising=False)


@pytest.mark.usefixtures("members_get_vlans")
def test_all_takes_only_provider_networks_to_kea(cloud, agent, alice):
    flat = {"provider:network_type": "flat", "provider:physical_network": "rack1"}
    older = {cloud.admin.create("network", **fields)["id"] for fields in (flat, {"shared": True})}
    older.add(cloud.add_vlan())
    cloud.sql("DELETE FROM lsn_network_backend")  # As if they were older than the plugin.
    in_the_range = {"provider:network_type": "vlan", "provider:physical_network": "rack1"}
    named, picked = cloud.admin.create("network", **in_the_range), alice.create("network")
    assert taken_by_all(cloud) == older | {named["id"]}
    assert "Neutron picked its VLAN" in report(cloud, picked["id"])["warnings"][0]
    assert migrate(cloud, picked["id"])[0] == 201


@pytest.mark.usefixtures("members_get_vlans")
def test_nsx_needs_no_relay_and_a_move_there_makes_no_provider_network(cloud, alice):
    cloud.set("lsn", new_networks=["none"])
    cloud.add_nsx_agent()
    cloud.bus.answers |= dict.fromkeys(("prepare", "activate"), lambda host, network_id: None)
    cloud.bus.answers["losses"] = NOTHING_AMISS["losses"]
    picked = alice.create("network")["id"]
    assert (taken_by_all(cloud), migrate(cloud, picked)[0]) == ({picked}, 201)
    assert "is_provider" not in cloud.call("get_placements", network_ids=[picked])[picked]


def test_after_half_a_rollback_a_network_that_no_agent_reaches_is_unsuitable(cloud):
    agent_id, network_id = cloud.add_kea_agent(), cloud.add_vlan()
    cloud.add_kea_agent(physical_networks=("rack2",))
    cloud.sql("UPDATE lsn_network_side SET side = 'leaving'")
    cloud.core.remove_network_from_dhcp_agent(cloud.context, agent_id, network_id)
    status, error = cloud.admin.send("POST", "lsns", {"lsn": {"network": network_id}})
    assert (status, "physical networks" in error["message"]) == (400, True)


def test_the_manager_reports_as_the_api_does(cloud):
    from neutron_lib import rpc

    from neutron_lsn.plugin.migration import MigrationManager
    from neutron_lsn.rpc.lsn_api import LsnAgentClient

    cloud.add_dhcp_agent()
    network_id = cloud.add_vlan()
    report = MigrationManager(cloud.context, network_id, LsnAgentClient(rpc.TRANSPORT)).report()
    assert report == cloud.admin.send("GET", f"lsns/{network_id}")[1]["report"]
