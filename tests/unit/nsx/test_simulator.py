"""The simulator's strictness, seen through plain HTTP rather than through our client."""

import pytest
import requests

from neutron_lsn.nsx.simulator.cluster import DEFAULT_CLUSTER_ID, Cluster
from tools.lab.nsx import ZONE

PORT = {
    "type": "LogicalServicesNodePortConfig",
    "mac_address": "fa:16:3e:00:00:01",
    "ip_address": "192.0.2.0/24",
    "tags": [],
}
HOST = {"mac_address": "fa:16:3e:00:00:0a", "ip_address": "192.0.2.10"}
OLD_OPTIONS = {"options": ["routers=192.0.2.1"]}
NEW_OPTIONS = [{"name": "routers", "value": "192.0.2.1"}]


class Api:
    def __init__(self, controller, cluster_field):
        self.url = controller.url
        self.session = requests.Session()
        self.session.trust_env = False
        self.session.post(f"{self.url}/ws.v1/login", {"username": "admin", "password": "admin"})
        self.lsn = self.create("/ws.v1/lservices-node", {cluster_field: DEFAULT_CLUSTER_ID})
        self.port = self.create(f"{self.lsn}/lport", PORT)

    def send(self, method, path, body=None):
        return self.session.request(method, self.url + path, json=body)

    def create(self, path, body):
        return f"{path}/{self.send('POST', path, {'tags': []} | body).json()['uuid']}"


@pytest.fixture
def api(make_controller):
    return Api(make_controller(), "service_cluster_uuid")


@pytest.mark.parametrize(
    ("method", "path", "body", "status"),
    [
        (
            "POST",
            "/ws.v1/lservices-node",
            {"edge_cluster_uuid": DEFAULT_CLUSTER_ID, "tags": []},
            400,
        ),
        ("POST", "/ws.v1/lservices-node", {"service_cluster_uuid": ZONE, "tags": []}, 400),
        ("GET", f"/ws.v1/edge-cluster/{DEFAULT_CLUSTER_ID}", None, 404),
        ("GET", "/ws.v1/lservices-node?limit=1", None, 400),
        ("POST", "{lsn}", {}, 405),
        ("PUT", "{lsn}", {"display_name": "only tags can be changed"}, 400),
        ("POST", "{lsn}/lport", PORT | {"ip_address": "192.0.2.10"}, 400),
        ("POST", "{lsn}/lport", PORT | {"display_name": "x"}, 400),
        ("POST", "{lsn}/lport", PORT | {"tags": [{"scope": "s", "tag": "x" * 41}]}, 400),
        ("PUT", "{lsn}/dhcp", {"enabled": "true"}, 400),
        ("PUT", "{lsn}/metadata-proxy", {"enabled": True}, 400),
        ("PUT", "{lsn}/metadata-proxy", {"enabled": False, "options": []}, 400),
        ("PUT", "{port}/dhcp", {"options": NEW_OPTIONS}, 400),
        ("PUT", "{port}/dhcp", {"options": {"options": ["bootfile=x"]}}, 400),
        ("PUT", "{port}/dhcp", {"options": {"options": ["domain_name=a\nport=53"]}}, 400),
        ("PUT", "{port}/dhcp", {"hosts": [HOST, HOST]}, 400),
        ("PUT", "{port}/dhcp", {"hosts": [HOST | {"ip_address": "10.0.0.1"}]}, 400),
        ("POST", "{port}/dhcp?action=change_host", HOST, 400),
        ("POST", "{port}/dhcp?action=remove_host", HOST, 409),
        ("POST", "{port}/metadata-proxy?action=add_host", {"ip_address": "192.0.2.10"}, 400),
        ("PUT", "{port}/attachment", {"type": "PatchAttachment", "peer_port_uuid": ZONE}, 404),
    ],
)
def test_a_wrong_request_gets_its_error(api, method, path, body, status):
    assert api.send(method, path.format(lsn=api.lsn, port=api.port), body).status_code == status


def test_4_2_takes_only_its_own_dialect(make_controller):
    api = Api(make_controller(Cluster("4.2")), "edge_cluster_uuid")
    assert api.send("PUT", f"{api.port}/dhcp", {"options": OLD_OPTIONS}).status_code == 400
    reply = api.send("PUT", f"{api.port}/dhcp", {"options": NEW_OPTIONS})
    assert (reply.status_code, reply.headers["Server"]) == (200, "NVP/4.2.0")


def test_a_session_is_needed_and_holds_on_one_controller_only(make_controller):
    first = make_controller()
    api = Api(first, "service_cluster_uuid")
    api.url = make_controller(first.cluster).url
    assert api.send("GET", api.lsn).status_code == 401
    api.url = first.url
    assert api.send("GET", api.lsn).status_code == 200
    api.send("POST", "/simulator/expire-sessions")
    assert api.send("GET", api.lsn).status_code == 401


def test_a_host_entry_cannot_change_in_place(api):
    add = f"{api.port}/dhcp?action=add_host"
    assert api.send("POST", add, HOST).status_code == 200
    assert api.send("POST", add, HOST | {"ip_address": "192.0.2.11"}).status_code == 409


def test_a_switch_takes_one_lsn_port(api):
    zones = [{"zone_uuid": ZONE, "transport_type": "stt"}]
    switch = api.create("/ws.v1/lswitch", {"display_name": "s", "transport_zones": zones})
    statuses = []
    for port in (api.port, api.create(f"{api.lsn}/lport", PORT)):
        peer = api.create(f"{switch}/lport", {"display_name": "p", "admin_status_enabled": True})
        body = {"type": "PatchAttachment", "peer_port_uuid": peer.rpartition("/")[2]}
        statuses.append(api.send("PUT", f"{port}/attachment", body).status_code)
    assert statuses == [200, 409]


@pytest.mark.parametrize(("merges", "hosts"), [(True, [HOST]), (False, [])])
def test_a_put_merges_or_replaces_as_switched(api, merges, hosts):
    api.send("PUT", "/simulator/behaviour", {"put_merges": merges})
    api.send("PUT", f"{api.port}/dhcp", {"hosts": [HOST]})
    api.send("PUT", f"{api.port}/dhcp", {"options": OLD_OPTIONS})
    assert api.send("GET", f"{api.port}/dhcp").json() == {"options": OLD_OPTIONS, "hosts": hosts}


def test_only_the_first_page_has_the_count(api):
    api.create(f"{api.lsn}/lport", PORT)
    first = api.send("GET", f"{api.lsn}/lport?_page_length=1").json()
    last = api.send("GET", f"{api.lsn}/lport?_page_length=1&_page_cursor={first['page_cursor']}")
    assert first["result_count"] == 2
    assert list(last.json()) == ["results"]


@pytest.mark.parametrize(
    "change", [{"bussy": 1}, {"busy": "1"}, {"read_status": 500}, {"match": "("}]
)
def test_a_wrong_switch_is_named_and_changes_nothing(api, change):
    reply = api.send("PUT", "/simulator/behaviour", {"read_only": True} | change)
    assert reply.status_code == 400
    assert next(iter(change)) in reply.text
    assert not api.send("GET", "/simulator/behaviour").json()["read_only"]


@pytest.mark.parametrize("deleted", ["{switch}", "{peer}"])
def test_deleting_a_switch_or_its_port_unplugs_the_lsn_port(api, deleted):
    zones = [{"zone_uuid": ZONE, "transport_type": "stt"}]
    switch = api.create("/ws.v1/lswitch", {"display_name": "s", "transport_zones": zones})
    peer = api.create(f"{switch}/lport", {"display_name": "p", "admin_status_enabled": True})
    body = {"type": "PatchAttachment", "peer_port_uuid": peer.rpartition("/")[2]}
    assert api.send("PUT", f"{api.port}/attachment", body).status_code == 200
    assert api.send("DELETE", deleted.format(switch=switch, peer=peer)).status_code == 204
    assert api.send("GET", peer).status_code == 404
    assert api.send("GET", f"{api.port}/attachment").json() == {"type": "NoAttachment"}
