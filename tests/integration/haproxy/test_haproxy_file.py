"""The supplied configuration of HAProxy, as guests and Nova meet it. There is no agent."""

import contextlib
import http.client
import socket
import ssl
import struct
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import trustme

from neutron_lsn.haproxy.api.runtime_api import RuntimeApi
from neutron_lsn.nsx.simulator.namespaces import call_in, ip
from tools.lab.haproxy import HaproxyDaemon, signature_of
from tools.lab.processes import Process
from tools.lab.servers import program
from tools.lab.waiting import soon

A, B = "192.0.2.10", "203.0.113.10"
NAME = "nova.example.org"
GET = b"GET /openstack HTTP/1.1\r\nHost: proxy\r\n\r\n"


class Proxy(HaproxyDaemon):
    def serve(self, **variables):
        self.variables |= variables
        self.start().admin(f"add map {self.map} 0.0.0.0 mark")
        self.admit(A, "a", "red")
        self.admit(B, "b", "blue")
        return self

    def admit(self, source, instance, network):
        entry = f"{instance}:project:{signature_of(instance)}:{network}"
        self.admin(
            f"add map {self.map} {source} {entry};"
            f"set table lsn_deadlines key {network} data.gpt0 {2**32 - 1}"
        )

    def send_from(self, sources, request=GET):
        """Returns a connection for each, with the request sent."""

        def send(source):
            connection = self.enter_context(socket.socket())
            connection.settimeout(30)
            connection.bind((source, 0))
            with contextlib.suppress(ConnectionError):
                connection.connect((self.address, 80))
                connection.sendall(request)
            return connection

        return call_in(self.namespace, lambda: list(map(send, sources)))

    def status(self, source, request=GET):
        [connection] = self.send_from([source], request)
        with connection:
            return status_on(connection)

    def hold_requests(self):
        """Nova answers one request for each release of the result."""
        permits = threading.Semaphore(0)
        self.nova.work = lambda instance: permits.acquire(timeout=30)
        self.callback(permits.release, 1000)
        return permits

    def queued(self):
        return int(self.admin("show stat lsn_nova 2 -1").splitlines()[1].split(",")[2])

    def complaint(self):
        api = RuntimeApi(self.name, self)
        api.vet()
        return api.why_nova_fails() or ""

    def has_own(self, **files):
        """For the files of /etc. The mounts end with the namespace that `ip netns exec` makes."""
        mounts = []
        for name, text in files.items():
            (self.folder / name).write_text(text)
            mounts.append(f"mount --bind {self.folder / name} /etc/{name.replace('_', '.')}")
        self.command = ["sh", "-ec", f'{"; ".join(mounts)}; exec "$@"', "sh", *self.command]


def status_on(connection):
    """None if the proxy has hung up."""
    with contextlib.suppress(OSError), http.client.HTTPResponse(connection) as reply:
        reply.begin()
        reply.read()
        return reply.status
    return None


@pytest.fixture
def proxy():
    with Proxy() as daemon:
        yield daemon


@pytest.mark.parametrize("name", ["", NAME])
def test_nova_hears_its_own_name_and_never_the_guests(proxy, name):
    proxy.nova.virtual_host = name or proxy.variables["LSN_NOVA"]
    proxy.serve(LSN_NOVA_NAME=name)
    for head in (
        b"GET /x?y HTTP/1.1\r\nHost: other.example.org",
        b"GET http://other.example.org/x?y HTTP/1.1\r\nHost: other.example.org",
        b"GET /x?y HTTP/1.0",
    ):
        assert proxy.status(A, head + b"\r\n\r\n") == 200
    assert (proxy.nova.heard, proxy.complaint()) == ([("a", "/x?y")] * 3, "")


@pytest.mark.parametrize("nova", ["127.0.0.1", "[::ffff:127.0.0.1]:80"])
def test_nova_may_be_given_without_a_port_or_in_brackets(proxy, nova):
    proxy.address, proxy.nova = "192.0.2.2", proxy.start_nova(80)
    proxy.serve(LSN_LISTEN="192.0.2.2:80", LSN_NOVA=nova)
    soon(lambda: "L7OK" in proxy.admin("show stat"))
    assert (proxy.status(A), proxy.complaint()) == (200, "")


def test_a_wrong_virtual_host_is_named(proxy):
    proxy.nova.virtual_host = NAME
    proxy.serve()
    soon(lambda: "answers 404 for /; set LSN_NOVA_NAME" in proxy.complaint())


def with_tls(proxy, certified=NAME, is_trusted=True):
    """Returns the list that gets the SNI of each connection."""
    authority, names = trustme.CA(), []
    proxy.nova.tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    proxy.nova.tls.sni_callback = lambda connection, name, context: names.append(name)
    (authority if is_trusted else trustme.CA()).issue_cert(certified).configure_cert(proxy.nova.tls)
    authority.cert_pem.write_to_path(file := proxy.folder / "nova-ca.pem")
    proxy.variables |= {"LSN_NOVA_CA": str(file), "LSN_NOVA_NAME": NAME}
    return names


def test_nova_with_tls_gets_its_own_name_as_sni(proxy):
    names, proxy.nova.virtual_host = with_tls(proxy), NAME
    assert [proxy.serve().status(A), proxy.status(B)] == [200, 200]
    soon(lambda: "L7OK" in proxy.admin("show stat"))
    assert (set(names), proxy.complaint()) == ({NAME}, "")


@pytest.mark.parametrize("flaw", [{"certified": "proxy"}, {"is_trusted": False}], ids=str)
def test_a_server_that_is_not_nova_hears_no_request(proxy, flaw):
    with_tls(proxy, **flaw)
    proxy.serve()
    soon(lambda: "check LSN_NOVA_CA and LSN_NOVA_NAME" in proxy.complaint())
    proxy.admin("disable health lsn_nova/nova;set server lsn_nova/nova health up")
    assert (proxy.status(A), proxy.nova.heard) == (503, [])


def test_tls_without_a_name_to_verify_does_not_start(proxy):
    with_tls(proxy)
    with pytest.raises(AssertionError, match="LSN_NOVA_CA needs LSN_NOVA_NAME"):
        proxy.serve(LSN_NOVA_NAME="")


def dns_server(proxy, *records):
    ip("-n", proxy.namespace, "address", "add", "198.51.100.53/32", "dev", "lo")
    command = [program("ip", "iproute2"), "netns", "exec", proxy.namespace]
    command += [program("dnsmasq", "dnsmasq-base"), "--no-daemon", "--conf-file=/dev/null"]
    command += ["--no-resolv", "--no-hosts", "--local=/example.org/", "--log-queries", *records]
    return proxy.enter_context(Process(command, proxy.folder / "dns.log"))


def test_nova_is_found_though_dns_and_its_route_come_after_the_proxy(proxy):
    proxy.has_own(resolv_conf="nameserver 198.51.100.53\n", hosts="")
    proxy.serve(LSN_NOVA=f"{NAME}:{proxy.nova.server_port}")
    assert (proxy.status(A), "does not resolve" in proxy.complaint()) == (503, True)
    dns_server(proxy, f"--host-record={NAME},127.0.0.1")
    soon(lambda: proxy.status(A) == 200)
    assert proxy.complaint() == ""


@pytest.mark.parametrize("resolv_conf", ["nameserver 198.51.100.53\n", ""])
def test_a_name_that_only_etc_hosts_knows_works(proxy, resolv_conf):
    proxy.has_own(resolv_conf=resolv_conf, hosts=f"127.0.0.1 {NAME}\n")
    dns = dns_server(proxy)
    proxy.serve(LSN_NOVA=f"{NAME}:{proxy.nova.server_port}")
    if resolv_conf:
        dns.wait_for_log("NXDOMAIN")
    assert (proxy.status(A), proxy.complaint()) == (200, "")


def test_it_starts_on_a_backup_and_serves_once_the_address_arrives(proxy):
    authority, pem, proxy.address = trustme.CA(), proxy.folder / "proxy.pem", "198.51.100.2"
    authority.issue_cert(proxy.address).private_key_and_cert_chain_pem.write_to_path(pem)
    authority.cert_pem.write_to_path(ca := proxy.folder / "ca.pem")
    proxy.variables |= {"LSN_ADMIN_CERT": str(pem), "LSN_ADMIN_CA": str(ca), "LSN_USER": "daemon"}
    proxy.serve(LSN_LISTEN=f"{proxy.address}:80", LSN_ADMIN_LISTEN=f"{proxy.address}:8005")
    ip("-n", proxy.namespace, "address", "add", f"{proxy.address}/32", "dev", "lo")
    assert proxy.status(A) == 200
    call_in(proxy.namespace, lambda: socket.create_connection((proxy.address, 8005), 10)).close()


@pytest.mark.parametrize("addresses", [1, 10])
def test_a_guest_that_sends_1000_requests_gets_8_places_in_nova(proxy, addresses):
    sources = [f"192.0.2.{20 + number}" for number in range(addresses)]
    proxy.serve()
    for source in sources:
        proxy.admit(source, "greedy", "red")
    over = threading.Event()
    proxy.callback(over.set)
    proxy.nova.work = lambda instance: instance == "greedy" and over.wait(30)
    flood = proxy.send_from(sources * (900 // addresses))
    for connection in flood[-100:]:  # A process may have only 1,024 files open.
        connection.close()
    flood[-100:] = proxy.send_from(sources * (100 // addresses))
    assert (proxy.status(A), proxy.status(B)) == (200, 200)
    soon(lambda: len(proxy.nova.heard) == 8 + 2)
    over.set()
    statuses = list(map(status_on, flood))
    assert (statuses.count(200), set(statuses) - {None}) == (8, {200, 503})


@pytest.mark.parametrize("resets", [False, True])
def test_a_guest_that_hangs_up_on_each_request_cannot_fill_nova(proxy, resets):
    proxy.serve()
    proxy.nova.work = lambda instance: instance == "a" and time.sleep(30)
    for _ in range(100):
        [connection] = proxy.send_from([A])
        time.sleep(0.005)
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", resets, 0))
        connection.close()
    assert 0 < len(proxy.nova.heard) <= 8 + 17 * resets
    assert proxy.status(B) == 200


def test_a_guest_that_asks_without_a_pause_gets_300_answers(proxy):
    proxy.serve()
    statuses = [proxy.status(A) for _ in range(350)]
    assert (set(statuses[:300]), statuses[-1], proxy.status(B)) == ({200}, 503, 200)


def test_a_guest_holds_only_64_connections_and_none_of_novas(proxy):
    proxy.serve()
    post = b"POST /password HTTP/1.1\r\nHost: proxy\r\n%s\r\n\r\n"
    unfinished = proxy.send_from([A] * 100, post % b"Content-Length: 4" + b"ab")
    assert proxy.status(B, post % b"Content-Length: 99999" + bytes(20_000)) == 413
    assert proxy.status(B, post % b"Transfer-Encoding: chunked" + b"0\r\n\r\n") == 411
    assert (proxy.status(B), proxy.nova.heard) == (200, [("b", "/openstack")])
    for connection in unfinished:
        with contextlib.suppress(OSError):
            connection.sendall(b"cd")
    assert 0 < sum(status_on(connection) is not None for connection in unfinished) <= 64


def crowd(proxy, size):
    sources = [f"{('192.0.2', '203.0.113')[n % 2]}.{20 + n // 2}" for n in range(size)]
    for source in sources:
        proxy.admit(source, source, "red")
    return sources


def test_300_guests_that_boot_together_queue_and_none_is_refused(proxy):
    sources, permits = crowd(proxy.serve(), 300), proxy.hold_requests()
    waiting = proxy.send_from(sources)
    soon(lambda: (len(proxy.nova.heard), proxy.queued()) == (64, 300 - 64))
    permits.release(10_000)
    assert set(map(status_on, waiting)) == {200}

    def boot(connection):
        for _ in range(5):
            connection.sendall(GET)
            assert status_on(connection) == 200

    with ThreadPoolExecutor(300) as guests:
        list(guests.map(boot, waiting))


def test_another_networks_guest_goes_ahead_of_a_crowd(proxy):
    sources, permits = crowd(proxy.serve(LSN_NOVA_REQUESTS="20"), 100), proxy.hold_requests()
    proxy.send_from(sources[:20])
    soon(lambda: len(proxy.nova.heard) == 20)
    proxy.send_from([*sources[20:], B])
    soon(lambda: proxy.queued() == 81)
    permits.release()
    soon(lambda: len(proxy.nova.heard) == 21)
    assert proxy.nova.heard[-1][0] == "b"


def test_a_request_that_nova_drops_gets_the_status_that_guests_retry(proxy):
    proxy.nova.work = lambda instance: "crash"
    proxy.serve()
    assert {proxy.status(A) for _ in range(12)} == {503}
    proxy.nova.work = lambda instance: None
    assert {proxy.status(A) for _ in range(30)} == {200}


def test_the_log_has_each_request_and_no_secret_and_one_guest_cannot_flood_it(proxy):
    proxy.serve()
    for _ in range(150):
        proxy.status(A, b"GET /%s HTTP/1.1\r\nHost: proxy\r\n\r\n" % (b"x" * 5000))
        proxy.status(A, b"no request\r\n\r\n")
    proxy.status(
        B, b"POST /password?hush HTTP/1.0\r\nContent-Length: 4\r\nCookie: hush\r\n\r\nhush"
    )
    proxy.process.wait_for_log('POST "/password"')
    lines = proxy.process.log.splitlines()
    assert f"{B} instance=b status=200 " in lines[-1]
    assert 90 <= sum(A in line for line in lines) <= 100
    assert (len(lines) < 110, max(len(line) for line in lines if A in line) <= 400) == (True, True)
    assert not any(each in proxy.process.log for each in ("hush", *map(signature_of, "ab")))
