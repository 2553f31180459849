"""A controller that sends a byte now and then, at every layer, under threads and eventlet."""

import os
import socket
import ssl
import subprocess
import sys

import pytest
import trustme

from tests.support.raw_http import RawServer, after_login, trickle

CLIENT = """
import sys, time
from neutron_lsn.agent import concurrency
concurrency.select()
from concurrent.futures import ThreadPoolExecutor
from tools.lab.nsx import client_for

client = client_for(sys.argv[1], verify=sys.argv[2], timeout=1, retries=0)
began = time.monotonic()
with ThreadPoolExecutor(8) as workers:
    errors = [task.exception() for task in [workers.submit(client.get, "/x") for _ in range(8)]]
print(time.monotonic() - began, *errors, sep="\\n")
"""
#: The header of a TLS record of 1,000 bytes, after its type.
RECORD = b"\x03\x03\x03\xe8"


def slowly(start):
    def answer(connection):
        connection.sendall(start)
        trickle(connection, b" " * 300, pause=0.1)

    return answer


def slow_record(connection):
    """Below TLS, where one read of the client's waits for a whole record."""
    with socket.fromfd(connection.fileno(), connection.family, connection.type) as plain:
        slowly(b"\x17" + RECORD)(plain)


@pytest.mark.parametrize("concurrency", ["threading", "eventlet"])
@pytest.mark.parametrize("layer", ["handshake", "record", "login", "header", "body"])
def test_no_worker_is_held_for_long(layer, concurrency):
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    inside_tls = {
        "record": after_login(slow_record),
        "login": slowly(b"HTTP/1.1 200 OK\r\nX-Slow: "),
        "header": after_login(slowly(b"HTTP/1.1 200 OK\r\nX-Slow: ")),
        "body": after_login(slowly(b"HTTP/1.1 200 OK\r\nContent-Length: 999\r\n\r\n")),
    }

    def converse(connection):
        if layer == "handshake":
            slowly(b"\x16" + RECORD)(connection)
            return
        with context.wrap_socket(connection, server_side=True) as secured:
            inside_tls[layer](secured)

    with RawServer(converse) as server, authority.cert_pem.tempfile() as ca_file:
        output = subprocess.check_output(
            [sys.executable, "-c", CLIENT, f"https://{server.address}", ca_file],
            env=os.environ | {"NEUTRON_LSN_CONCURRENCY": concurrency},
            text=True,
        )
    seconds, *errors = output.splitlines()
    assert float(seconds) < 4
    assert ["did not answer" in error for error in errors] == [True] * 8, errors
