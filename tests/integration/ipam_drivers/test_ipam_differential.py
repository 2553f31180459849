"""A real neutron-server answers alike with its own driver, with ours, and with an outside one."""

import contextlib
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.clouds.tenant import Tenant
from tools.lab.neutron.rest import Rest
from tools.lab.neutron.server import neutron_server

STEPS = 110
OURS = ("lsn_sql", "file")


@pytest.fixture(scope="module")
def seeds():
    """tests/slow runs more."""
    return {"internal": (1, 2), "lsn_sql": (1, 2), "file": (1,)}


@pytest.fixture(scope="module")
def servers(tmp_path_factory, documented_driver):
    with contextlib.ExitStack() as stack:
        servers = {}
        for name in ("internal", *OURS):
            server = stack.enter_context(neutron_server(tmp_path_factory.mktemp(name)))
            assert server.manage("db-sync").returncode == 0
            server.use_ipam_driver(name, installed_in=documented_driver if name == "file" else "")
            servers[name] = server
        yield servers


@pytest.fixture(scope="module")
def transcripts(servers, seeds):
    def run(name):
        rest = Rest(servers[name].url)
        return {seed: Tenant(rest, seed).run(STEPS) for seed in seeds[name]}

    with ThreadPoolExecutor() as threads:
        return dict(zip(servers, threads.map(run, servers), strict=True))


@pytest.mark.parametrize("driver", OURS)
def test_statuses_error_types_gateways_and_pools_are_the_same(transcripts, seeds, driver):
    assert transcripts[driver] == {seed: transcripts["internal"][seed] for seed in seeds[driver]}


@pytest.mark.parametrize("driver", OURS)
def test_no_refusal_or_rollback_leaves_a_record_behind(servers, transcripts, driver):
    result = servers[driver].manage("ipam-sync", "--dry-run", "--grace", 0, "-f", "value")
    assert (result.returncode, result.stdout) == (0, "")


def test_the_run_meets_what_it_is_meant_to(transcripts):
    lines = [line for transcript in transcripts["internal"].values() for line in transcript]
    assert {outcome for _, _, status, outcome in lines if status >= 400} >= {
        "IpAddressAlreadyAllocated",
        "IpAddressGenerationFailure",
        "InvalidIpForSubnet",
        "MaxPrefixSubnetAllocationError",
        "MinPrefixSubnetAllocationError",
        "OverlappingAllocationPools",
        "SecurityGroupNotFound",
        "SubnetAllocationError",
    }
    done = {(method, collection) for method, collection, status, _ in lines if status < 400}
    for collection in ("subnets", "ports"):
        assert {(method, collection) for method in ("POST", "PUT", "DELETE")} <= done
    assert {("PUT", "routers"), ("POST", "floatingips"), ("DELETE", "floatingips")} <= done
    assert any("f816:3eff:fe" in str(outcome) for *_, outcome in lines)
