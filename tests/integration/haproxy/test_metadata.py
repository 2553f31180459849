"""Guests of a real neutron-server ask two real proxies, each at the proxy's own address."""

import contextlib
import re
import subprocess
import time

import pytest

from neutron_lsn.nsx.simulator.namespaces import ip
from tests.support.clouds.proxied_cloud import ask
from tools.lab.haproxy import MANUAL, Connection, signature_of
from tools.lab.neutron.dhcp_agents import STOCK_HOST
from tools.lab.neutron.rest import address_of
from tools.lab.neutron.server import COMPUTE_HOST, PROJECT
from tools.lab.servers import program
from tools.lab.waiting import eventually, soon

#: Stands in for the metadata address, to which no test may send.
STEERED = "198.19.0.254"


def identity(device_id):
    return device_id, PROJECT, signature_of(device_id)


def within_10_s(condition):
    return eventually(condition, timeout=10, pause=0.1)


@pytest.fixture
def cloud(cloud_with_proxies):
    yield cloud_with_proxies
    cloud_with_proxies.clear()
    for proxy in cloud_with_proxies.proxies:
        soon(lambda proxy=proxy: len(proxy.admin(f"show map {proxy.map}").split()) == 3)


@pytest.fixture
def link(cloud):
    return cloud.add_routed_link()


@pytest.fixture
def subnet(cloud, link):
    return cloud.add_subnet(cloud.add_provider_network(), link.cidr)


def test_a_guest_gets_its_own_identity_and_a_route(cloud, link, subnet):
    port = cloud.add_ready_instance(subnet, device_id="a; clear map #0")
    broken = cloud.add_ready_instance(subnet, device_id="b\r\nX-Tenant-ID: c")
    with cloud.booted(link, port) as guest, cloud.booted(link, broken) as other:
        assert f"169.254.169.254/32 {subnet['gateway_ip']}" in guest.leased["staticroutes"]
        assert cloud.answers(guest) == [identity("a; clear map #0")] * 2
        assert cloud.answers(other) == [404, 404]
        [line] = cloud.report(subnet["network_id"])["unserved"]
        assert line.startswith(f"port {broken['id']}: no metadata, since device_id")
        cloud.rest.try_update("port", port["id"], device_id="another")
        within_10_s(lambda: cloud.answers(guest) == [identity("another")] * 2)

        assert re.search(r"is HAProxy \d+\.\d", cloud.manage("check").stdout)
        proxy = cloud.proxies[0]
        deletion = f"del map {proxy.map} {address_of(port)}"
        row = cloud.find_planted(lambda: proxy.admin(deletion), cloud.only_difference)
        missing = f"{proxy.name}: the identity of {address_of(port)} is missing"
        assert (row["difference"], row["mended"]) == (missing, True)
        assert ask(guest, proxy.address) == identity("another")
    assert signature_of("another") not in cloud.agent.log


def test_health_check_and_port_report_name_a_nova_that_is_down(cloud, subnet):
    with cloud.proxies[1].without_nova():
        named = f"{cloud.proxies[1].name} gets no metadata from Nova"
        soon(lambda: named in cloud.agent.unwell().get("kea", ""))
        port = cloud.add_ready_instance(subnet)
        cloud.port_report(port, 1).assert_first("metadata", named, "Mend Nova's")
        check = cloud.manage("check")
        assert (check.returncode, named in check.stdout) == (1, True), check.stderr
    soon(lambda: cloud.agent.unwell() == {})


def test_a_reused_address_never_has_its_old_identity_once_ready(cloud, link, subnet):
    port, (first, second) = cloud.add_ready_instance(subnet, device_id="one"), cloud.proxies
    with cloud.booted(link, port) as guest:
        with contextlib.closing(Connection(guest.name, first.address)) as held_open:
            assert cloud.answers(guest) == [identity("one")] * 2
            first.reload()
            port = cloud.reuse(subnet, port, "two")
            cloud.l2_agent.wire_until_active(cloud.rest, port["id"])
            assert held_open.identity() == 503
        assert cloud.answers(guest) == [identity("two")] * 2
        second.restart()
        within_10_s(lambda: ask(guest, second.address) == identity("two"))

        with first.cut_off():
            soon(lambda: first.name in cloud.agent.unwell().get("kea", ""))
            port = cloud.reuse(subnet, port, "three")
            for _ in ("before a restart of the agent", "and after"):
                cloud.add_ready_instance(subnet)
                assert cloud.status_of(port) == "DOWN"
                assert cloud.answers(guest) == [identity("two"), identity("three")]
                assert "may hold an old identity" in str(cloud.report(port["network_id"]))
                cloud.restart_agent()
        within_10_s(lambda: cloud.status_of(port) == "ACTIVE")
        assert cloud.answers(guest) == [identity("three")] * 2


def test_a_reattached_port_waits_for_a_proxy_that_knows_its_last_instance(cloud, link, subnet):
    port, (first, _) = cloud.add_ready_instance(subnet, device_id="one"), cloud.proxies
    with cloud.booted(link, port) as guest:
        with first.cut_off():
            for device_id, host in (("", ""), ("two", COMPUTE_HOST)):
                change = {"device_id": device_id, "binding:host_id": host}
                assert cloud.rest.try_update("port", port["id"], **change)[0] == 200
            cloud.l2_agent.wire(port["id"])
            soon(lambda: cloud.answers(guest) == [identity("one"), identity("two")])
            cloud.add_ready_instance(subnet)
            assert cloud.status_of(port) != "ACTIVE"
        within_10_s(lambda: cloud.status_of(port) == "ACTIVE")
        assert cloud.answers(guest) == [identity("two")] * 2


def test_a_proxy_stops_serving_once_no_agent_vouches_for_it(cloud, link, subnet):
    cloud.restart_agent("identity_ttl = 5")
    port, (first, _) = cloud.add_ready_instance(subnet, device_id="one"), cloud.proxies
    with cloud.booted(link, port) as guest:
        with first.cut_off():
            port = cloud.reuse(subnet, port, "two")
            cloud.l2_agent.wire_until_active(cloud.rest, port["id"])
            assert cloud.answers(guest) == [503, identity("two")]
        within_10_s(lambda: cloud.answers(guest) == [identity("two")] * 2)
    with cloud.booted(link, port) as guest:
        cloud.agent.kill()
        time.sleep(6)
        assert cloud.answers(guest) == [503, 503]
        assert guest.lease()["ip"] == address_of(port)
        cloud.start_agent()
        within_10_s(lambda: cloud.answers(guest) == [identity("two")] * 2)


def test_the_manuals_gateway_steers_keeps_the_source_and_stops_other_links(cloud, link, subnet):
    [rules] = re.findall(r"^```sh\n(# Steer.*?)^```", MANUAL, re.M | re.S)
    names = {"169.254.169.254": STEERED, "vlan101": "lan", "192.0.2.2": "198.18.0.2"}
    for documented, ours in names.items():
        rules = rules.replace(documented, ours)
    assert "169.254" not in rules
    rules = f"iptables -t nat -A POSTROUTING -o core -p tcp -j MASQUERADE\n{rules}"
    rules = rules.replace("iptables", program("iptables", "iptables"))
    inside = [program("ip", "iproute2"), "netns", "exec", link.router]
    subprocess.run([*inside, "sh", "-ec", rules], check=True)
    with cloud.booted(link, cloud.add_ready_instance(subnet, device_id="one")) as guest:
        assert ask(guest, STEERED) == identity("one")
        ip("-n", guest.name, "address", "add", "10.250.0.5/32", "dev", "eth0")
        ip("-n", link.router, "route", "add", "10.250.0.5/32", "dev", "core")
        with pytest.raises(TimeoutError):
            ask(guest, STEERED, "10.250.0.5")
        ip("-n", link.router, "route", "replace", "10.250.0.5/32", "dev", "lan")
        ip(
            "-n",
            cloud.lab.machines[0],
            "route",
            "add",
            "10.250.0.5",
            "via",
            f"198.18.0.{link.number}",
        )
        assert ask(guest, STEERED, "10.250.0.5") == 404  # As from a second subnet of the link.
    counted = subprocess.run([*inside, "iptables-save", "-c"], capture_output=True, text=True)
    assert re.search(r"^\[[1-9].* rpfilter .* DROP", counted.stdout, re.M)


def test_only_listed_physical_networks_get_identities(cloud):
    def held():
        return cloud.proxies[0].admin(f"show map {cloud.proxies[0].map}")

    network_id = cloud.add_provider_network()
    subnet = cloud.add_subnet(network_id, "10.201.0.0/24")
    address = address_of(cloud.add_ready_instance(subnet))
    assert f" {address} " in held()
    on_rack2 = {"network_type": "vlan", "physical_network": "rack2", "segmentation_id": 77}
    cloud.rest.create("segment", network_id=network_id, **on_rack2)
    within_10_s(lambda: address not in held())
    soon(lambda: "physical network is not listed" in str(cloud.report(network_id)["unserved"]))

    network_id = cloud.add_provider_network()
    [first] = cloud.rest.send("GET", f"segments?network_id={network_id}")[1]
    second = cloud.rest.create(
        "segment", network_id=network_id, **on_rack2 | {"segmentation_id": 78}
    )
    cloud.l2_agent.report("compute-2", bridge_mappings={"rack2": "br-rack2"})
    near = cloud.add_subnet(network_id, "10.202.0.0/24", segment_id=first["id"])
    cloud.add_subnet(network_id, "10.203.0.0/24", segment_id=second["id"])
    assert f" {address_of(cloud.add_ready_instance(near))} " in held()
    [line] = cloud.report(network_id)["unserved"]
    assert line.startswith("subnet 10.203.0.0/24: guests get no metadata")


def test_a_migration_checks_whether_guests_would_lose_metadata(cloud):
    cloud.restart_agent("[lsn_metadata]\nenable_isolated_metadata = true")
    cloud.l2_agent.report(STOCK_HOST, bridge_mappings={"rack1": "br-1", "rack2": "br-2"})
    networks = {}
    for number, name in enumerate(("rack1", "rack2"), 211):
        networks[name] = cloud.stock_rest.create("network", **cloud.provider(name))["id"]
        subnet = cloud.add_subnet(networks[name], f"10.{number}.0.0/24")
        port = cloud.rest.add_port(subnet, device_owner="compute:nova", device_id=name)
    status, error = cloud.migrate(networks["rack2"])
    assert (status, "no metadata from the LSN, since its physical" in error["message"]) == (
        409,
        True,
    )
    assert cloud.migrate(networks["rack2"], force=True)[0] == 201

    first, second = cloud.proxies
    assert "until they get their next lease" in str(cloud.report(networks["rack1"])["warnings"])
    with first.cut_off(), second.cut_off():
        soon(lambda: second.name in cloud.agent.unwell().get("kea", ""))
        status, error = cloud.migrate(networks["rack1"])
        assert (status, "no proxy can be used" in error["message"]) == (409, True)
        assert cloud.migrate(networks["rack1"], force=True)[0] == 201
    soon(lambda: cloud.agent.unwell() == {})
    assert cloud.roll_back(networks["rack1"])[0] == 204
    assert cloud.migrate(networks["rack1"])[0] == 201
    held = first.admin(f"show map {first.map}")
    assert (" rack1:" in held, address_of(port) in held) == (True, False)
    assert cloud.roll_back(networks["rack1"])[0] == 204
    assert " rack1:" not in first.admin(f"show map {first.map}")
