"""One port's event runs as many lines on any network. The benchmark `event` sees work in C too."""

import sys

import pytest

from neutron_lsn.agent.core import Agent
from neutron_lsn.haproxy.settings import HaproxySettings
from neutron_lsn.kea.backend import KeaBackend
from neutron_lsn.kea.settings import KeaSettings
from neutron_lsn.rpc.neutron import NeutronClient
from tests.support.agent.world import SETTINGS
from tests.support.haproxy.model import HaproxyModel
from tests.support.kea.model import KeaModel
from tests.support.payloads import NET, network, port, router_port, subnet
from tools.lab.neutron.fake_neutron import PLUGIN

SMALL, LARGE = 10, 1500


def guest(number, on_kea, **fields):
    """Bare metal has options on every port, and InfiniBand a client identifier too."""
    options = {"bootfile-name": "ipxe.efi", "client-id": f"ff:00:{number.to_bytes(2).hex(':')}"}
    fields["extra_dhcp_opts"] = [
        {"opt_name": k, "opt_value": v} for k, v in options.items()
    ] * on_kea
    return port(f"P{number}", f"10.0.{number // 250 + 1}.{number % 250 + 1}", **fields)


def agent_with_kea(world):
    world.neutron.plugin, world.neutron.sides[NET] = PLUGIN, "lsn"
    # The events of this test reach only the agent.
    world.neutron.lift_blocks = lambda context, versions: world.neutron.ready.extend(versions)
    kea, proxy = KeaModel(4, "http://kea-1:8004/"), HaproxyModel("/run/haproxy/1.sock")
    haproxy = HaproxySettings((proxy.name,), ("rack1",), 600)
    settings = KeaSettings({4: [kea.url]}, ("rack1",), haproxy=haproxy)
    backend = KeaBackend(settings, world.database, lambda *_: kea, lambda *_: proxy)
    neutron = NeutronClient(world.neutron, "lsn-1", side=None)
    return Agent(SETTINGS, neutron, world.driver, backend, world.cloud_records)


def lines_run(work):
    lines = 0

    def trace(frame, event, argument):
        nonlocal lines
        # Code that a library generates, as SQLAlchemy does, may belong to no module.
        if not frame.f_globals.get("__name__", "").startswith("neutron_lsn"):
            return None
        lines += 1
        return trace

    sys.settrace(trace)
    try:
        work()
    finally:
        sys.settrace(None)
    return lines


def costs(world, size, on_kea):
    pools = [{"start": "10.0.0.2", "end": "10.0.255.254"}]
    world.put(network(**{"provider:physical_network": "rack1"}), router_port(address="10.0.0.1"))
    world.put(subnet(cidr="10.0.0.0/16", gateway_ip="10.0.0.1", allocation_pools=pools))
    world.put(*(guest(number, on_kea) for number in range(size)))
    agent = agent_with_kea(world) if on_kea else world.build_agent("lsn-1")[0]
    agent.sync_here(NET, scheduled=True, may_delete=False)

    def handle(name, payload):
        agent.notifier.notify({}, payload, name)
        agent.cache.get(NET).state.lsn.withdraw_identities()
        assert agent._run_pass(NET).error is None
        agent.readiness.reports.send_all_here()

    def events(n):
        changed = guest(n, on_kea, revision=2, device_id="another")
        yield lines_run(lambda: handle("port.create.end", {"port": guest(n, on_kea)}))
        yield lines_run(lambda: handle("port.update.end", {"port": changed}))
        yield lines_run(lambda: handle("port.delete.end", {"port_id": f"P{n}"}))
        assert world.neutron.ready[-2:] == [f"P{n}"] * 2

    list(events(9000))  # What is done only once is then done.
    return list(events(9001))


@pytest.mark.parametrize("on_kea", [False, True], ids=["NSX", "Kea and HAProxy"])
def test_a_ports_event_costs_the_same_on_a_large_network(make_world, on_kea):
    small, large = (costs(make_world(), size, on_kea) for size in (SMALL, LARGE))
    assert large == pytest.approx(small, rel=0.1)
