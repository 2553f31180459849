"""What a controller can cost the client, and where it can send it."""

import itertools
import ssl
import time
import tracemalloc
import zlib

import pytest
import trustme

from neutron_lsn.model.messages.json_size import JsonSize
from neutron_lsn.nsx import client as client_module
from neutron_lsn.nsx import errors
from neutron_lsn.nsx.client import path
from neutron_lsn.nsx.settings import ConnectionSettings
from neutron_lsn.nsx.simulator.cluster import Reply
from neutron_lsn.nsx.wire.generation import Generation
from neutron_lsn.nsx.wire.redirects import Origin, destination, require_trust
from tests.support.haste import hasty_with
from tests.support.raw_http import RawServer, after_login, trickle
from tools.lab.nsx import PLACEMENT, client_for

LSNS = path("lservices-node")
BODY = {"service_cluster_uuid": PLACEMENT.service_cluster_id, "tags": []}
WAIT = "x-nvp-wait-for-config-generation"
MIB = 2**20


@pytest.fixture
def controller(make_controller):
    return make_controller()


def logged_in(controller, **settings):
    client = client_for(controller.url, retries=0, **settings)
    client.get(LSNS)
    return client


@pytest.mark.parametrize(
    ("status", "error", "words", "most"),
    [(400, errors.NsxRefused, "400 xxx", MIB), (200, errors.ReplyLost, "16 MiB", 40 * MIB)],
)
def test_a_50_mb_reply_is_not_read_to_its_end(status, error, words, most):
    def flood(connection):
        connection.sendall(b"HTTP/1.1 %d X\r\n\r\n" % status)
        for _ in range(500):
            connection.sendall(b"x" * 100_000)

    with RawServer(after_login(flood)) as server:
        tracemalloc.start()
        try:
            with pytest.raises(error, match=words):
                client_for(f"http://{server.address}", retries=0).get(LSNS)
            assert tracemalloc.get_traced_memory()[1] < most
        finally:
            tracemalloc.stop()


def test_a_reply_of_countless_small_values_is_not_parsed(controller):
    client = logged_in(controller)
    controller.cluster.handle = lambda *_: Reply(200, '{"results": [' + "[]," * 300_000 + "[]]}")
    with pytest.raises(errors.ReplyLost, match="more than 500,000 values"):
        client.get(LSNS)


def test_a_compressed_reply_is_not_unpacked():
    head = b"HTTP/1.1 200 OK\r\nContent-Encoding: deflate\r\n\r\n"
    answer = after_login(lambda connection: connection.sendall(head + zlib.compress(b"{}")))
    with RawServer(answer) as server, pytest.raises(errors.ReplyLost, match="not a JSON"):
        client_for(f"http://{server.address}", retries=0).get(LSNS)


@pytest.mark.parametrize(
    "start", [b"HTTP/1.1 200 OK\r\nX-Slow: ", b"HTTP/1.1 200 OK\r\n\r\n{}"], ids=["header", "body"]
)
def test_a_trickling_reply_is_cut_at_the_timeout(start):
    def answer(connection):
        connection.sendall(start)
        trickle(connection, b" " * 500)

    with RawServer(after_login(answer)) as server:
        began = time.monotonic()
        with hasty_with("GET", LSNS), pytest.raises(errors.ReplyTimedOut):
            client_for(f"http://{server.address}", retries=0).get(LSNS)
        assert time.monotonic() - began < 3


def test_a_connection_outlives_the_deadline_of_its_last_request(controller):
    client = logged_in(controller, timeout=3)
    connections = set(controller.connections)
    time.sleep(3.3)
    client.get(LSNS)
    assert controller.connections == connections


def paging(cursors, results=(), **settings):
    client = client_for("http://127.0.0.1:1", **settings)
    client.get = lambda target: {"results": list(results), "page_cursor": next(cursors)}
    return client


def test_cursors_that_go_round_or_never_end_are_given_up():
    with pytest.raises(errors.MalformedReply, match="same page again"):
        paging(itertools.cycle("ab")).find(LSNS)
    with pytest.raises(errors.MalformedReply, match="more than 1000 pages"):
        paging(itertools.count(1)).find(LSNS)


def test_a_listing_is_bounded_in_size_and_time(monkeypatch):
    with pytest.raises(errors.MalformedReply, match="larger than 32 MiB"):
        paging(itertools.count(1), ["x" * MIB]).find(LSNS)
    slow = (time.sleep(0.01) or number for number in itertools.count(1))
    with pytest.raises(errors.NsxUnreachable, match=r"did not end in 0\.05 s"):
        paging(slow, timeout=0.005).find(LSNS)
    monkeypatch.setattr(client_module, "_LARGEST_LISTING", JsonSize(MIB, 1000))
    with pytest.raises(errors.MalformedReply, match="more than 1,000 values"):
        paging(itertools.count(1), [[]] * 100).find(LSNS)


def test_a_redirect_to_another_path_is_followed_for_the_login_too(controller):
    handle = controller.cluster.handle

    def moved(url, method, target, headers, body):
        if not target.startswith("/moved/"):
            return Reply(307, headers={"Location": f"/moved{target}"})
        return handle(url, method, target.removeprefix("/moved"), headers, body)

    controller.cluster.handle = moved
    client = client_for(controller.url)
    made = client.post(LSNS, BODY)
    assert client.find(LSNS) == [made]


def test_the_password_goes_only_to_a_host_that_is_configured_or_vouched_for(make_controller):
    ours, theirs = trustme.CA(), trustme.CA()

    def controller_of(authority, name, cluster=None):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        authority.issue_cert(name).configure_cert(context)
        made = make_controller(cluster, tls=context)
        made.url = made.url.replace("127.0.0.1", name)
        return made

    first, stranger = controller_of(ours, "127.0.0.1"), controller_of(theirs, "localhost")
    heard = []
    stranger.cluster.handle = lambda *request: heard.append(request)
    first.cluster.behaviour.redirect_to = stranger.url
    with ours.cert_pem.tempfile() as ca_file:
        with pytest.raises(errors.NsxUntrusted):
            client_for(first.url, verify=ca_file, retries=0).get(LSNS)
        with pytest.warns(match="Unverified"), pytest.raises(errors.NsxRefused, match="neither"):
            client_for(first.url, verify=False).get(LSNS)
        assert heard == []
        first.cluster.behaviour.redirect_to = controller_of(ours, "localhost", first.cluster).url
        assert client_for(first.url, verify=ca_file).find(LSNS) == []


@pytest.mark.parametrize(
    ("sender", "to", "verify", "refusal"),
    [
        ("https://a.test", "https://A.test:8443", False, None),
        ("https://a.test", "https://b.test", True, None),
        ("https://a.test", "https://c.test", "ca.pem", None),
        ("https://a.test", "https://c.test", True, "neither"),
        ("https://a.test", "https://a.test@c.test", True, "neither"),
        ("https://a.test", "http://b.test", "ca.pem", "expose"),
        ("http://b.test", "http://a.test", "ca.pem", "expose"),
        ("http://b.test", "http://c.test", "ca.pem", "neither"),
    ],
)
def test_which_redirects_are_trusted(sender, to, verify, refusal):
    settings = ConnectionSettings(("https://a.test", "http://b.test"), "u", "p", verify=verify)
    if refusal is None:
        assert require_trust(sender, Origin.of(to), settings) is None
    else:
        with pytest.raises(errors.NsxRefused, match=refusal):
            require_trust(sender, Origin.of(to), settings)


@pytest.mark.parametrize(
    ("location", "expected"),
    [
        ("https://[::1]", "https://[::1]:443/x?tag=1"),
        ("/y", "https://a.test:443/y?tag=1"),
        ("//b.test:1/y?tag=2", "https://b.test:1/y?tag=2"),
    ],
)
def test_what_a_redirect_leaves_out_is_kept(location, expected):
    origin, target = destination("https://a.test", "/x?tag=1", location)
    assert origin.url + target == expected


@pytest.mark.parametrize("ignores_the_wait", [True, False], ids=["answers", "waits"])
def test_a_generation_that_falls_is_reset(controller, ignores_the_wait):
    cluster, handle, awaited = controller.cluster, controller.cluster.handle, []
    cluster.generation = 500
    client = logged_in(controller)

    def restored(url, method, target, headers, body):
        awaited.append(int(headers.get(WAIT, 0)))
        if ignores_the_wait or awaited[-1] <= cluster.generation:
            return handle(url, method, target, headers, body)
        return Reply(503, "still waiting")

    cluster.generation, cluster.handle = 7, restored
    if not ignores_the_wait:
        with pytest.raises(errors.NsxUnreachable):
            client.get(LSNS)
    client.get(LSNS)
    client.get(LSNS)
    assert (awaited[0], awaited[-1]) == (500, 7)


def test_a_reply_that_was_overtaken_lowers_no_generation():
    generation = Generation()
    generation.observe("9", awaited=5)
    generation.observe("6", awaited=5)
    assert generation.highest == 9
