"""Each way in which a server can fail, through urllib3 and through NetBox's requests session."""

import os
import ssl
import time

import pytest
import trustme

from neutron_lsn.http_client import errors
from neutron_lsn.http_client.connections import Connections
from neutron_lsn.http_client.deadline import Deadline
from neutron_lsn.ipam_drivers.netbox.api import transport
from neutron_lsn.ipam_drivers.netbox.settings import Connection
from tests.support.raw_http import RawServer, trickle

OK = b"HTTP/1.1 200 OK\r\n"
MIB = 2**20


def directly(url, timeout=30):
    return Connections(url, 1, MIB).send("GET", "/", None, {}, timeout).body


def through_requests(url, timeout=30):
    session = transport.Session(Connection(url, "token", True, timeout), "view", None)
    with Deadline(timeout):
        return super(transport.Session, session).request("GET", url, timeout=timeout).content


@pytest.fixture(params=[directly, through_requests])
def get(request, monkeypatch):
    monkeypatch.setattr(transport, "_LARGEST_REPLY", MIB)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    return request.param


def answering(start, slowly=b""):
    def converse(connection):
        connection.recv(65536)
        connection.sendall(start)
        trickle(connection, slowly)

    return RawServer(converse)


@pytest.mark.parametrize(
    ("scheme", "start", "slowly", "error"),
    [
        ("http", b"", b"", errors.NoReply),
        ("http", OK + b"Content-Length: 9\r\n\r\n{}", b"", errors.NoReply),
        ("http", OK + b"\r\n" + b" " * (MIB + 1), b"", errors.TooLarge),
        ("http", OK + b"X-Slow: ", b" " * 500, errors.TimedOut),
        ("http", OK + b"\r\n{}", b" " * 500, errors.TimedOut),
        ("https", OK + b"\r\n", b"", errors.NotTls),
    ],
    ids=["hangs up", "short", "large", "slow header", "slow body", "plain"],
)
def test_a_failure_is_sorted_in_time(get, scheme, start, slowly, error):
    began = time.monotonic()
    with answering(start, slowly) as server, pytest.raises(errors.NoReply) as caught:
        get(f"{scheme}://{server.address}", 0.5 if slowly else 30)
    assert (type(caught.value), time.monotonic() - began < 5) == (error, True)


def test_a_reply_of_the_largest_size_is_read_whole(get):
    with answering(OK + b"\r\n" + b"x" * MIB) as server:
        assert get(f"http://{server.address}") == b"x" * MIB


def test_a_closed_port_shows_that_nothing_was_sent(get):
    with answering(b"") as server:
        pass
    with pytest.raises(errors.CannotConnect, match="refused"):
        get(f"http://{server.address}")


def test_a_strangers_certificate_is_untrusted(get):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    trustme.CA().issue_cert("127.0.0.1").configure_cert(context)
    server = RawServer(lambda connection: context.wrap_socket(connection, server_side=True).close())
    with server, pytest.raises(errors.Untrusted):
        get(f"https://{server.address}")


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_worker_keeps_its_deadlines():
    with answering(OK + b"\r\n", b" " * 500) as server:
        with Deadline(1):  # The parent has its thread by now.
            pass
        if not (child := os.fork()):
            try:
                directly(f"http://{server.address}", 0.5)
            except errors.TimedOut:
                os._exit(0)
            finally:
                os._exit(1)
        assert os.waitpid(child, 0)[1] == 0
