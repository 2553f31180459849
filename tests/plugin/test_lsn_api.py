"""The resource `lsns`: its listing, its refusals, and who may use it."""

import pytest

from tests.support.plugin.recording_bus import NOTHING_AMISS
from tools.lab.neutron.rest import RESOLVER

SLAAC = {"ipv6_address_mode": "slaac", "ipv6_ra_mode": "slaac"}


@pytest.fixture(autouse=True)
def agents(cloud):
    cloud.add_dhcp_agent()
    cloud.add_nsx_agent()
    cloud.bus.answers |= NOTHING_AMISS


def add_network(cloud, *, legacy, **fields):
    cloud.set("lsn", new_networks=["none" if legacy else "all"])
    return cloud.admin.create("network", **fields)["id"]


@pytest.fixture
def ids(cloud):
    ids = {name: add_network(cloud, legacy=name in "bd", name=name) for name in "abcd"}
    return ids | {"e": add_network(cloud, legacy=True, name="e", project_id="other")}


def test_the_listing_filters_and_sorts_as_neutrons_own(cloud, ids):
    def get(query):
        return cloud.admin.send("GET", f"lsns?{query}")[1]

    def names(query):
        found = get(f"sort_key=name&{query}")
        return "".join(lsn["name"] for lsn in (found["lsns"] if "limit" in query else found))

    assert get(f"id={ids['a'].upper()}") == [cloud.admin.send("GET", "lsns/a")[1]]
    assert get("name=b&fields=id") == [{"id": ids["b"]}]
    for query, expected in {
        "sort_dir=desc": "edcba",
        "sort_dir=asc&type=agent": "bde",
        "sort_dir=asc&type=agent&limit=2": "bd",
        f"sort_dir=asc&type=agent&limit=2&marker={ids['d']}": "e",
        f"sort_dir=asc&limit=2&marker={ids['d']}&page_reverse=true": "bc",
        "sort_dir=asc&can_migrate=false": "ac",
        "sort_dir=asc&project_id=other": "e",
        "sort_dir=asc&name=a&name=d": "ad",
        "sort_dir=asc&provider:physical_network=rack1": "",
    }.items():
        assert names(query) == expected, query


def test_the_listings_links_lead_through_every_network(cloud, ids):
    walked, query = [], "limit=2&fields=name"
    while query:
        page = cloud.admin.send("GET", f"lsns?{query}")[1]
        walked += [lsn["name"] for lsn in page["lsns"]]
        links = (link["href"] for link in page["lsns_links"] if link["rel"] == "next")
        query = next(links, "").partition("?")[2]
    assert walked == sorted(ids, key=ids.get)


@pytest.mark.parametrize(
    ("query", "status"),
    [
        ("colour=red", 400),
        ("limit=-1", 400),
        ("can_migrate=maybe", 400),
        ("sort_key=type&sort_dir=asc", 400),
        ("limit=1&marker=gone", 404),
    ],
)
def test_a_wrong_query_is_refused(cloud, query, status):
    assert cloud.admin.send("GET", f"lsns?{query}")[0] == status


def test_an_lsn_network_refuses_subnets_that_it_could_not_serve(cloud):
    admin, network_id = cloud.admin, add_network(cloud, legacy=False)
    admin.add_subnet_to(network_id, "192.0.2.0/24", **RESOLVER)
    admin.add_subnet_to(network_id, "2001:db8:1::/64", **SLAAC)
    static = admin.add_subnet_to(network_id, "10.0.0.0/24", enable_dhcp=False, **RESOLVER)
    refusals = [
        admin.try_subnet(network_id, "10.1.0.0/24"),
        admin.try_update("subnet", static["id"], enable_dhcp=True),
        admin.try_subnet(network_id, "2001:db8:2::/64"),
        admin.try_update("network", network_id, **{"router:external": True}),
    ]
    reasons = ["192.0.2.0/24 has it", "192.0.2.0/24 has it", "no DHCPv6", "external network"]
    for (status, error), reason in zip(refusals, reasons, strict=True):
        assert (status, error["type"]) == (409, "LsnCannotServe")
        assert reason in error["message"]


def test_wrong_names_and_bodies(cloud):
    def post(body):
        return cloud.admin.send("POST", "lsns", body)

    twins = [add_network(cloud, legacy=True, name="twin") for _ in range(2)]
    assert post({"lsn": {"network": "nobody"}})[0] == 404
    status, error = post({"lsn": {"network": "twin"}})
    assert status == 409
    assert all(network_id in error["message"] for network_id in twins)
    assert cloud.admin.send("DELETE", f"lsns/{twins[0]}")[0] == 409
    for body in ({}, {"lsn": {}}, {"lsn": {"network": twins[0], "force": "no"}}):
        assert post(body)[0] == 400


def test_a_member_may_do_nothing_even_with_her_own_network(cloud, alice):
    network_id = add_network(cloud, legacy=True, project_id=alice.project)
    for method, path in (
        ("GET", "lsns"),
        ("GET", "lsn-port-reports/any"),
        ("GET", f"lsns/{network_id}"),
        ("POST", "lsns"),
        ("DELETE", f"lsns/{network_id}"),
    ):
        assert alice.send(method, path, {"lsn": {"network": network_id}})[0] == 403
