"""A real Kea on a working copy: what it comes back with while no agent runs."""

import contextlib
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from neutron_lsn.backend.conformance.harness import FakeAgent
from neutron_lsn.backend.errors import BackendRefused
from neutron_lsn.kea.api import review
from neutron_lsn.kea.api.server import Server
from neutron_lsn.kea.api.transport import connect
from neutron_lsn.kea.backend import KeaBackend
from neutron_lsn.kea.settings import KeaSettings
from neutron_lsn.kea.upkeep.saving import savers
from neutron_lsn.model.resources import DhcpOption
from tests.support.database import database_in_memory
from tools.lab.kea.daemon import KeaDaemon
from tools.lab.waiting import soon

CLASS = "neutron-lsn-test"


@pytest.fixture(params=[4, 6])
def kea(request):
    with KeaDaemon(request.param, prepared=True) as daemon:
        yield daemon.start()


def prefix(kea, number):
    return f"10.{number}.0.0/16" if kea.version == 4 else f"2001:db8:{number}::/64"


def add_network(kea, number, guests=1):
    if not kea.ask("class-get", {"name": CLASS}):
        kea.ask("class-add", {"client-classes": [{"name": CLASS, "test": "option[77].exists"}]})
    subnets = {f"subnet{kea.version}": [{"id": number, "subnet": prefix(kea, number)}]}
    kea.ask("network{}-add", {"shared-networks": [{"name": f"neutron-lsn:a:{number}"} | subnets]})
    for n in range(guests):
        kea.reserve(number, hw_address=f"02:00:00:00:{n >> 8:02x}:{n & 255:02x}", hostname="guest")


def run_agent(kea, persist=None):
    """All that an agent does about saving, from its start."""
    settings = KeaSettings({}, (), persist=persist)
    server = Server(kea.url, kea.version, kea, settings, lambda: None)
    saver = savers([server], settings)[server]
    saver.save()
    return saver.problem


def lifetime(kea):
    return kea.ask("config-get")[f"Dhcp{kea.version}"]["valid-lifetime"]


@contextlib.contextmanager
def reloading(kea):
    """What was not saved goes, which shows when Kea has read its file."""
    kea.add_subnet(99, prefix(kea, 99))
    yield
    soon(lambda: 99 not in kea.subnets().values())


@pytest.mark.parametrize("persist", [None, True])
def test_it_restarts_and_reloads_with_what_it_had(kea, persist):
    own = kea.file.read_bytes()
    add_network(kea, 1)
    held = kea.reservations()
    assert run_agent(kea, persist) is None
    kea.restart()
    assert kea.reservations() == held
    for reload in (kea.reload, lambda: kea.process.send(signal.SIGHUP)):
        with reloading(kea):
            reload()
        assert kea.reservations() == held
    assert kea.file.read_bytes() == own
    assert {f.stat().st_mode & 0o777 for f in kea.folder.glob("working.conf*")} == {0o600}


@pytest.mark.parametrize("kea", [4], indirect=True)
@pytest.mark.parametrize("file", ["spare_file", "working_file"])
def test_a_kill_in_the_middle_of_a_save_does_no_harm(kea, file):
    add_network(kea, 1, guests=2000)
    run_agent(kea)
    path = getattr(kea, file)
    size = path.stat().st_size
    with ThreadPoolExecutor(1) as thread:
        for _ in range(20):  # A loaded machine may miss the moment.
            saving = thread.submit(run_agent, kea)
            while not saving.done() and path.stat().st_size >= size:
                time.sleep(0.0005)
            kea.stop()
            saving.result()
            was_torn = path.stat().st_size < size
            assert len(kea.start().reservations()) == 2000
            if was_torn:
                return
    pytest.fail("no kill hit a write")


def test_an_edit_takes_effect_at_a_restart_even_after_a_later_save(kea):
    add_network(kea, 1)
    kea.configure(valid_lifetime=9000)
    run_agent(kea)
    with reloading(kea):
        kea.process.send(signal.SIGHUP)
    run_agent(kea)
    kea.restart()
    assert (lifetime(kea), kea.subnets()) == (9000, {})


def test_reloading_an_edit_keeps_the_guests(kea):
    for number in (1, 2):
        add_network(kea, number)
    held = kea.reservations("a:1")
    run_agent(kea)
    own = {f"subnet{kea.version}": [{"id": 7, "subnet": prefix(kea, 2)}]}
    for seconds in (9000, 9001):
        with reloading(kea):
            kea.configure(valid_lifetime=seconds, **own).reload()
        assert (lifetime(kea), kea.reservations()) == (seconds, held)
        assert kea.subnets() == {prefix(kea, 1): 1, prefix(kea, 2): 7}
        assert kea.ask("class-get", {"name": CLASS})
    kea.restart()
    assert (lifetime(kea), kea.reservations()) == (9001, held)


@pytest.mark.parametrize("kea", [6], indirect=True)
def test_reloading_another_key_for_leases_keeps_no_guest(kea):
    flex_id, *others = kea.configuration["hooks-libraries"]
    changed = flex_id | {"parameters": flex_id["parameters"] | {"ignore-iaid": False}}
    for hooks in ([changed, *others], others, [flex_id, *others]):
        add_network(kea, 1)
        run_agent(kea)
        with reloading(kea):
            kea.configure(hooks_libraries=hooks).reload()
        assert kea.subnets() == {}


def test_all_that_the_back_end_writes_outlives_a_restart_and_the_reload_of_an_edit():
    def held(kea):
        settings = kea.ask("config-get")[f"Dhcp{kea.version}"]
        networks = [n for n in settings["shared-networks"] if n["name"].startswith("neutron-lsn:")]
        return networks, settings["client-classes"]

    with contextlib.ExitStack() as stack:
        daemons = [stack.enter_context(KeaDaemon(v, prepared=True)).start() for v in (4, 6)]
        database = stack.enter_context(contextlib.closing(database_in_memory()))
        settings = KeaSettings({kea.version: [kea.url] for kea in daemons}, ("rack1",))
        network = FakeAgent(KeaBackend(settings, database)).add_network("192.0.2")
        typed = {"tag:ipxe,67": 'é "a", \\b', "tag:!ipxe,67": "a.efi", "66": "ü", "43": "text"}
        options = tuple(DhcpOption(*each) for each in typed.items())
        network.put(replace(network.add_port("192.0.2.10"), dhcp_options=options))
        network.add_port("2001:db8::10", network.add_subnet("2001:db8::/64", "dhcpv6-stateful"))
        network.apply()
        for kea in daemons:
            before = held(kea)
            assert len(kea.reservations()) == 1
            run_agent(kea)
            kea.restart()
            assert held(kea) == before
            with reloading(kea):
                kea.configure(comment="edited").reload()
            assert held(kea) == before


def test_once_persist_is_off_no_old_save_comes_back(kea):
    add_network(kea, 1)
    run_agent(kea, persist=False)
    assert kea.spare_file.read_text() == ""
    run_agent(kea)
    run_agent(kea, persist=False)
    for _ in range(2):
        kea.restart()
        assert kea.subnets() == {}
    add_network(kea, 2)
    for persist in (None, False, None):
        run_agent(kea, persist)
    kea.restart()
    assert list(kea.subnets().values()) == [2]


def test_without_a_working_copy_nothing_is_written_and_check_says_so():
    with KeaDaemon(4) as kea:

        def warnings(persist):
            return " ".join(review.warnings(kea.ask("config-get")["Dhcp4"], 4, persist))

        own = kea.start().file.read_bytes()
        run_agent(kea)
        assert kea.file.read_bytes() == own
        assert "comes back empty" in warnings(None)
        assert "never starts again" in warnings(True)
        assert "working copy" not in warnings(False)
        kea.is_prepared = True
        kea.restart()
        assert "working copy" not in warnings(None)


def test_over_http_with_a_login_it_saves_and_keeps_the_login():
    with KeaDaemon(4, prepared=True) as kea:
        (kea.folder / "login").write_text("agent:secret")
        login = {
            "type": "basic",
            "directory": str(kea.folder),
            "clients": [{"password-file": "login"}],
        }
        [socket] = kea.over_http().configuration["control-sockets"]
        kea.configure(control_sockets=[socket | {"authentication": login}])
        anonymous, kea.send = (
            kea.send,
            connect(kea.url, KeaSettings({}, (), login="agent:secret")).send,
        )
        add_network(kea.start(), 1)
        assert run_agent(kea) is None
        kea.restart()
        assert len(kea.reservations()) == 1
        with pytest.raises(BackendRefused, match="refuses the login"):
            anonymous({"command": "status-get"}, 30)


def test_check_names_an_open_http_socket():
    with KeaDaemon(4) as kea:
        configuration = kea.over_http().start().ask("config-get")["Dhcp4"]
    assert f"whoever can connect to port {kea.port}" in " ".join(review.warnings(configuration, 4))
