"""The ports on which the tests start their servers."""

import socket

from tools.lab.processes import free_port, is_listening


def test_no_port_is_given_twice_before_its_server_binds():
    ports = [free_port() for _ in range(500)]
    assert len(set(ports)) == len(ports)


def test_a_port_is_closed_until_its_server_binds():
    port = free_port()
    assert not is_listening(port)
    with socket.create_server(("127.0.0.1", port)):
        assert is_listening(port)
