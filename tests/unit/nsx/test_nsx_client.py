import socket
import ssl
import threading

import pytest
import trustme

from neutron_lsn.agent.startup import wait_for_backend
from neutron_lsn.nsx import errors
from neutron_lsn.nsx.api.creation import Creator
from neutron_lsn.nsx.backend import NsxBackend
from neutron_lsn.nsx.client import path
from neutron_lsn.nsx.manager import LsnManager
from neutron_lsn.nsx.simulator.cluster import Cluster, Reply
from tests.support.haste import hasty_with
from tools.lab.nsx import PLACEMENT, client_for
from tools.lab.waiting import eventually

LSNS = path("lservices-node")
NODE = path("control-cluster", "node")
BODY = {"service_cluster_uuid": PLACEMENT.service_cluster_id, "tags": []}


@pytest.fixture
def controller(make_controller):
    return make_controller()


@pytest.fixture
def dead_url():
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{reserved.getsockname()[1]}"


@pytest.fixture(scope="module")
def authority():
    return trustme.CA()


@pytest.fixture
def tls_controller(make_controller, authority):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    return make_controller(tls=context)


def test_an_expired_session_is_renewed(controller):
    client = client_for(controller.url, retries=0)
    client.get(NODE)
    controller.cluster.expire_sessions()
    client.post(LSNS, BODY)
    assert len(controller.cluster.state.lsns) == 1


def test_a_wrong_password_is_refused_and_not_quoted(controller):
    with pytest.raises(errors.LoginRefused) as caught:
        client_for(controller.url, password="hunter2").get(NODE)
    assert "hunter2" not in str(caught.value)


def test_absent_unreachable_and_refused_are_different_errors(controller, dead_url):
    with pytest.raises(errors.NsxNotFound):
        client_for(controller.url).get(path("lservices-node", "none"))
    with pytest.raises(errors.NsxRefused, match="400"):
        client_for(controller.url).post(LSNS, {})
    with pytest.raises(errors.NsxUnreachable, match="cannot connect"):
        client_for(dead_url).get(NODE)


def test_every_page_is_read(controller):
    client = client_for(controller.url)
    made = [client.post(LSNS, BODY)["uuid"] for _ in range(5)]
    controller.cluster.behaviour.page_length = 2
    assert [lsn["uuid"] for lsn in client.find(LSNS)] == made


def test_a_dead_controller_is_passed_over_even_without_retries(controller, dead_url):
    client_for(dead_url, controller.url, retries=0).post(LSNS, BODY)
    assert len(controller.cluster.state.lsns) == 1


def test_the_next_controller_takes_over_with_a_login_of_its_own(controller, make_controller):
    client = client_for(controller.url, make_controller(controller.cluster).url)
    made = client.post(LSNS, BODY)
    controller.stop()
    assert client.find(LSNS) == [made]


def test_a_redirect_is_followed_with_method_and_body(controller, make_controller):
    controller.cluster.behaviour.redirect_to = make_controller(controller.cluster).url
    client_for(controller.url).post(LSNS, BODY)
    assert len(controller.cluster.state.lsns) == 1
    with pytest.raises(errors.NsxUnreachable, match="more than 0 redirects"):
        client_for(controller.url, redirects=0).get(NODE)


@pytest.mark.parametrize("answer", [(403, "in read-only mode"), (503, ""), (404, "")])
def test_a_controller_that_takes_no_login_is_passed_over(controller, make_controller, answer):
    unwell = make_controller()
    unwell.cluster.handle = lambda *request: Reply(*answer)
    assert client_for(unwell.url, controller.url).version == (4, 1)


def test_a_redirected_login_is_followed(controller, make_controller):
    first = make_controller()
    location = {"Location": f"{controller.url}/ws.v1/login"}
    first.cluster.handle = lambda *request: Reply(307, headers=location)
    client_for(first.url).post(LSNS, BODY)
    assert len(controller.cluster.state.lsns) == 1


def test_https_to_a_plain_listener_is_told_from_an_outage(controller):
    with pytest.raises(errors.NotAController, match="does not speak TLS"):
        client_for(controller.url.replace("http", "https"), timeout=1).get(NODE)


def test_the_highest_generation_is_echoed(controller):
    client, seen, handle = client_for(controller.url), [], controller.cluster.handle

    def spy(url, method, target, headers, body):
        seen.append(headers.get("x-nvp-wait-for-config-generation"))
        return handle(url, method, target, headers, body)

    client.post(LSNS, BODY)
    controller.cluster.handle = spy
    client.post(LSNS, BODY)
    client.get(NODE)
    assert seen == ["1", "2"]


def test_connections_are_reused(controller):
    client = client_for(controller.url)
    client.get(NODE)
    connections = set(controller.connections)
    for _ in range(5):
        client.get(NODE)
    assert controller.connections == connections
    assert len(connections) == 1


def test_a_busy_controller_is_asked_again_a_limited_number_of_times(controller):
    client = client_for(controller.url, retries=2)
    client.get(NODE)
    controller.cluster.behaviour.busy = 2
    client.post(LSNS, BODY)
    controller.cluster.behaviour.busy = 3
    with pytest.raises(errors.NsxUnreachable, match="503"):
        client.post(LSNS, BODY)
    assert len(controller.cluster.state.lsns) == 1


def test_a_create_whose_reply_is_lost_is_not_sent_again(controller):
    controller.cluster.behaviour.lost_replies = 1
    with pytest.raises(errors.ReplyLost):
        client_for(controller.url).post(LSNS, BODY)
    assert len(controller.cluster.state.lsns) == 1


def test_a_create_that_timed_out_is_waited_for_instead_of_repeated(controller):
    def create_late(name, method, target, *rest):
        assert (method, target) != ("POST", LSNS) or over.wait(30)
        return handle(name, method, target, *rest)

    over, handle = threading.Event(), controller.cluster.handle
    controller.cluster.handle = create_late
    manager = LsnManager(client_for(controller.url), PLACEMENT)
    with hasty_with("POST", LSNS), pytest.raises(errors.NsxUnreachable, match="may still be"):
        manager.create_lsn("net-1")
    over.set()
    eventually(lambda: controller.cluster.state.lsns)
    assert [manager.create_lsn("net-1")] == list(controller.cluster.state.lsns)
    assert controller.cluster.requests["POST"] == 1


def test_a_create_that_never_arrived_is_repeated_in_the_end(controller):
    now, over, handle = [0], threading.Event(), controller.cluster.handle
    client = client_for(controller.url)
    client.get(NODE)
    creator = Creator(client, clock=lambda: now[0])
    controller.cluster.handle = lambda *request: over.wait(30) and None
    with hasty_with("POST", LSNS), pytest.raises(errors.NsxUnreachable):
        creator.find_or_create(lambda: None, LSNS, BODY)
    over.set()
    controller.cluster.handle, now[0] = handle, 61
    creator.find_or_create(lambda: None, LSNS, BODY)
    assert len(controller.cluster.state.lsns) == 1


def test_certificates_are_verified_by_default(tls_controller, authority):
    with pytest.raises(errors.NsxUntrusted):
        client_for(tls_controller.url).get(NODE)
    with authority.cert_pem.tempfile() as ca_file:
        assert client_for(tls_controller.url, verify=ca_file).version == (4, 1)
        by_name = tls_controller.url.replace("127.0.0.1", "localhost")
        with pytest.raises(errors.NsxUntrusted):
            client_for(by_name, verify=ca_file).get(NODE)


@pytest.mark.filterwarnings("ignore:Unverified HTTPS request")
def test_verification_can_be_turned_off(tls_controller):
    assert client_for(tls_controller.url, verify=False).version == (4, 1)


def test_a_redirect_from_https_to_http_is_refused(tls_controller, make_controller, authority):
    tls_controller.cluster.behaviour.redirect_to = make_controller(tls_controller.cluster).url
    with authority.cert_pem.tempfile() as ca_file, pytest.raises(errors.NsxRefused, match="expose"):
        client_for(tls_controller.url, verify=ca_file).get(NODE)


@pytest.mark.parametrize(("version", "warned"), [("4.1", False), ("4.2", True), ("10.0", True)])
def test_versions_after_4_1_are_accepted_with_a_warning(make_controller, caplog, version, warned):
    manager = LsnManager(client_for(make_controller(Cluster(version)).url), PLACEMENT)
    wait_for_backend(NsxBackend(manager))
    assert (f"NSX is version {version}" in caplog.text) == warned


def test_a_closed_client_connects_again(controller):
    client = client_for(controller.url, retries=0)
    client.get(NODE)
    client.close()
    client.post(LSNS, BODY)
    assert len(controller.cluster.state.lsns) == 1


def test_a_renewed_cookie_takes_no_other_cookies_place(controller, monkeypatch):
    handle, names, sent = controller.cluster.handle, iter(range(15)), []

    def with_a_cookie(url, method, target, headers, body):
        reply = handle(url, method, target, headers, body)
        if method == "POST":
            return reply
        sent.append(headers["cookie"])
        return Reply(reply.status, reply.body, {"Set-Cookie": f"c{next(names, 14)}=x"})

    monkeypatch.setattr(controller.cluster, "handle", with_a_cookie)
    client = client_for(controller.url, retries=0)
    for _ in range(17):
        client.get(NODE)
    assert all("nvp_sessionid=" in cookies for cookies in sent)
