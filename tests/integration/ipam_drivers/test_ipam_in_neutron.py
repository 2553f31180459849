"""A real neutron-server that allocates through our drivers."""

import contextlib
import json
import random
from concurrent.futures import ThreadPoolExecutor

import pytest

from neutron_lsn.db.database import EngineDatabase
from neutron_lsn.db.tables import ipam_address
from tests.support.deployment_tools import HELM_LOGGING
from tools.lab.commands import manage
from tools.lab.deployment import AgentProcess
from tools.lab.neutron.rest import Rest
from tools.lab.neutron.server import PROJECT, neutron_server
from tools.lab.waiting import eventually

NO_SUCH_GROUP = {"security_groups": ["00000000-0000-4000-8000-000000000000"]}

#: The manual's driver, with request factories of its own.
PICKY_DRIVER = """
import dataclasses
from file_ipam import FileDriver
from neutron_lsn.ipam_drivers import factories
from neutron_lsn.ipam_drivers.address_requests import SpecificAddressRequest

class Addresses(factories.AddressRequestFactory):
    def get_request(self, port, fixed_ip):
        request = super().get_request(port, fixed_ip)
        if port.get("name") == "printer":
            return SpecificAddressRequest("192.0.2.99", owner=request.owner)
        return request

class Subnets(factories.SubnetRequestFactory):
    def get_request(self, subnet, default):
        if subnet["name"] == "avoid":
            return dataclasses.replace(default, taken=("10.20.0.0/24", *default.taken))
        return default

class Picky(FileDriver):
    def get_address_request_factory(self):
        return Addresses()

    def get_subnet_request_factory(self):
        return Subnets()
"""


@pytest.fixture(scope="module")
def neutron(tmp_path_factory):
    with neutron_server(tmp_path_factory.mktemp("neutron")) as server:
        assert server.manage("db-sync").returncode == 0
        yield server


def rows(neutron, *arguments, status=0):
    result = neutron.manage(*arguments, "-f", "json")
    assert result.returncode == status, result.stdout + result.stderr
    return json.loads(result.stdout)


def records(neutron, subnet):
    listed = rows(neutron, "ipam-list", "--long", "--network", subnet["network_id"])
    return {row["ip_address"]: row for row in listed if row["subnet_id"] == subnet["id"]}


def addresses_of(port):
    return {fixed["ip_address"] for fixed in port["fixed_ips"]}


def drain(rest, subnet):
    """The addresses of new ports, until the subnet is full."""
    addresses = set()
    for _ in range(20):
        status, reply = rest.try_create("port", network_id=subnet["network_id"])
        if status != 201:
            assert (status, reply["type"]) == (409, "IpAddressGenerationFailure")
            break
        addresses |= addresses_of(reply)
    return addresses


def lose_sql_records(neutron, subnet_id):
    with contextlib.closing(EngineDatabase(neutron.database_url)) as database:
        delete = ipam_address.delete().where(ipam_address.c.subnet_id == subnet_id)
        database.run(lambda db: db.execute(delete))


def assert_in_step(neutron):
    assert rows(neutron, "ipam-sync", "--dry-run", "--grace", 0) == []


def test_a_cloud_moves_in_and_back_out(neutron):
    neutron.use_ipam_driver("internal")
    rest = Rest(neutron.url)
    imported = rest.add_subnet("10.1.0.0/29")
    early, doomed = rest.add_port(imported, "10.1.0.2"), rest.add_port(imported, "10.1.0.3")
    missing = rows(neutron, "ipam-sync", "--dry-run", status=1)
    assert {
        (r["problem"], r["ip_address"]) for r in missing if r["subnet_id"] == imported["id"]
    } == {("missing", address) for address in ("", "10.1.0.2", "10.1.0.3")}
    first = neutron.manage("ipam-sync")
    assert (first.returncode, "100%" in first.stderr) == (0, False)  # No progress bar in a pipe.
    assert rows(neutron, "ipam-sync") == []

    # The cloud goes on changing between the import and the switch.
    rest.delete("port", doomed)
    rest.add_port(imported, "10.1.0.4")
    never_imported = rest.add_subnet("10.2.0.0/29")
    rest.add_port(never_imported, "10.2.0.2")

    neutron.use_ipam_driver("lsn_sql")
    rest = Rest(neutron.url)
    assert drain(rest, imported) == {"10.1.0.3", "10.1.0.5", "10.1.0.6"}
    with ThreadPoolExecutor(4) as threads:  # They race to import it.
        ports = list(threads.map(rest.add_port, [never_imported] * 4))
    assert set().union(*map(addresses_of, ports)) == {f"10.2.0.{n}" for n in range(3, 7)}
    rest.delete("port", early)
    newer = rest.add_subnet("10.3.0.0/29")
    rest.add_port(newer, "10.3.0.2")
    assert_in_step(neutron)

    neutron.stop()
    assert rows(neutron, "ipam-sync", "--to-internal", "--dry-run", status=1)
    assert rows(neutron, "ipam-sync", "--to-internal")
    assert rows(neutron, "ipam-sync", "--to-internal", "--dry-run") == []
    neutron.use_ipam_driver("internal")
    rest = Rest(neutron.url)
    assert drain(rest, imported) == {"10.1.0.2"}
    assert drain(rest, never_imported) == set()
    assert drain(rest, newer) == {f"10.3.0.{n}" for n in range(3, 7)}

    neutron.use_ipam_driver("lsn_sql")
    assert drain(Rest(neutron.url), newer) == set()
    assert neutron.manage("ipam-sync").returncode == 0
    assert_in_step(neutron)


def test_the_driver_logs_where_a_logging_file_sends_only_neutrons_own_lines(neutron):
    neutron.use_ipam_driver("lsn_sql", more=f"log_config_append = {HELM_LOGGING}")
    rest = Rest(neutron.url)
    subnet = rest.add_subnet("10.4.0.0/29")
    taken = rest.add_port(subnet)["fixed_ips"]
    lose_sql_records(neutron, subnet["id"])
    assert rest.try_create("port", network_id=subnet["network_id"], fixed_ips=taken)[0] == 409
    assert f"IPAM lacked addresses of subnet {subnet['id']}" in neutron.log
    assert neutron.manage("ipam-sync").returncode == 0


class EitherDriver:
    def test_a_refused_move_keeps_the_old_address(self, neutron, rest):
        subnet = rest.add_subnet("192.0.2.0/24")
        a, b = rest.add_port(subnet, "192.0.2.10"), rest.add_port(subnet, "192.0.2.11")
        move = {"port": {"fixed_ips": [{"ip_address": "192.0.2.11"}]}}
        status, error = rest.send("PUT", f"ports/{a['id']}", move)
        assert (status, error["type"]) == (409, "IpAddressAlreadyAllocated")
        owners = {address: row["port_id"] for address, row in records(neutron, subnet).items()}
        assert owners == {"192.0.2.10": a["id"], "192.0.2.11": b["id"]}

    def test_a_dual_stack_port_whose_second_address_fails_holds_neither(self, neutron, rest):
        v4 = rest.add_subnet("192.0.2.0/24")
        pools = [{"start": "2001:db8::5", "end": "2001:db8::5"}]
        place = {"network_id": v4["network_id"], "ip_version": 6}
        rest.create("subnet", cidr="2001:db8::/64", allocation_pools=pools, **place)
        first = rest.add_port(v4)
        status, error = rest.try_create("port", network_id=v4["network_id"])
        assert (status, error["type"]) == (409, "IpAddressGenerationFailure")
        assert set(records(neutron, v4)) == addresses_of(first) - {"2001:db8::5"}

    def test_a_failure_after_the_allocation_holds_nothing(self, neutron, rest):
        subnet = rest.add_subnet("192.0.2.0/24")
        good = {"network_id": subnet["network_id"], "project_id": PROJECT}
        assert rest.send("POST", "ports", {"port": good | NO_SUCH_GROUP})[0] == 404
        assert rest.send("POST", "ports", {"ports": [good, good | NO_SUCH_GROUP]})[0] == 404
        overlapping = {"network_id": subnet["network_id"], "cidr": "192.0.2.0/25", "ip_version": 4}
        assert rest.try_create("subnet", **overlapping)[0] == 400
        assert records(neutron, subnet) == {}
        assert_in_step(neutron)

    def test_a_new_mac_moves_a_slaac_address(self, neutron, rest):
        subnet = rest.add_subnet("2001:db8:1::/64", ipv6_address_mode="slaac", ipv6_ra_mode="slaac")
        port = rest.add_port(subnet, mac_address="fa:16:3e:00:00:0a")
        # Neutron releases the address and takes it again, in one transaction.
        same = {"port": {"fixed_ips": [{"subnet_id": subnet["id"]}]}}
        assert rest.send("PUT", f"ports/{port['id']}", same)[0] == 200
        assert list(records(neutron, subnet)) == ["2001:db8:1:0:f816:3eff:fe00:a"]
        rest.send("PUT", f"ports/{port['id']}", {"port": {"mac_address": "fa:16:3e:00:00:0b"}})
        assert list(records(neutron, subnet)) == ["2001:db8:1:0:f816:3eff:fe00:b"]

    def test_concurrent_requests_share_a_small_pool(self, neutron, rest):
        subnet = rest.add_subnet("192.0.2.0/29")
        with ThreadPoolExecutor(8) as threads:
            replies = threads.map(
                lambda _: rest.try_create("port", network_id=subnet["network_id"]), range(8)
            )
            assert sorted(status for status, _ in replies) == [201] * 5 + [409] * 3
        assert_in_step(neutron)

    def test_a_store_that_has_lost_records_hands_out_no_address_in_use(self, neutron, rest):
        subnet = rest.add_subnet("192.0.2.0/29")
        for host in range(2, 6):
            rest.add_port(subnet, f"192.0.2.{host}")
        self.lose_records(neutron, subnet["id"])
        assert drain(rest, subnet) == {"192.0.2.6"}
        assert neutron.manage("ipam-sync").returncode == 0

    def test_usage_shows_subnets_and_pools(self, neutron, rest):
        pool = rest.create("subnetpool", name="p", prefixes=["10.30.0.0/28"], min_prefixlen=29)
        network_id = rest.create("network")["id"]
        subnet = rest.create(
            "subnet", network_id=network_id, subnetpool_id=pool["id"], ip_version=4
        )
        rest.add_port(subnet)
        usage = rows(neutron, "ipam-usage")
        figures = {row["id"]: (row["size"], row["used"], row["free"]) for row in usage}
        assert (figures[subnet["id"]], figures[pool["id"]]) == ((5, 1, 4), (16, 8, 8))
        assert [row["percent"] for row in usage] == sorted(
            (r["percent"] for r in usage), reverse=True
        )


class TestTheSqlDriver(EitherDriver):
    @pytest.fixture(scope="class")
    @classmethod
    def rest(cls, neutron):
        neutron.use_ipam_driver("lsn_sql", rpc=True)
        return Rest(neutron.url)

    lose_records = staticmethod(lose_sql_records)

    def test_churn_with_the_agent_following_the_same_store(self, neutron, rest, tmp_path):
        subnet = rest.add_subnet("192.0.2.0/28")
        more = f"[nsx]\nagent_mode = agent\n[database]\nconnection = {neutron.database_url}"

        def churn(seed):
            chance, ports = random.Random(seed), []
            for step in range(25):
                if len(ports) > chance.randrange(4):
                    rest.delete("port", ports.pop(0))
                else:
                    ports.append(rest.add_port(subnet))
                    change = {"port": {"device_id": f"instance-{seed}-{step}"}}
                    assert rest.send("PUT", f"ports/{ports[-1]['id']}", change)[0] == 200

        def owners_are_current():
            _, ports = rest.send("GET", f"ports?network_id={subnet['network_id']}")
            held = {row["port_id"]: row["device_id"] for row in records(neutron, subnet).values()}
            return held == {port["id"]: port["device_id"] for port in ports}

        with AgentProcess(tmp_path, neutron.transport_url, "", more) as agent:
            agent.wait_for_log("networks; we host")
            with ThreadPoolExecutor(3) as threads:
                churning = threads.map(churn, range(3))
                assert neutron.manage("ipam-sync").returncode == 0  # It is safe meanwhile.
                list(churning)
            eventually(owners_are_current, timeout=60)
            assert_in_step(neutron)
        assert "Traceback" not in agent.log

    def test_a_store_of_the_agents_own_is_synced_over_rpc(self, neutron, rest, tmp_path):
        subnet = rest.add_subnet("192.0.2.0/24")
        port = rest.add_port(subnet, "192.0.2.10")
        (tmp_path / "agent.conf").write_text(
            f"[DEFAULT]\ntransport_url = {neutron.transport_url}\n"
            f"[database]\nconnection = sqlite:///{tmp_path}/own.sqlite"
        )
        own = ("--config-file", tmp_path / "agent.conf")
        assert manage(*own, "db-sync").returncode == 0
        eventually(lambda: manage(*own, "ipam-sync").returncode == 0, timeout=60)
        assert manage(*own, "ipam-sync", "--dry-run").returncode == 0
        listed = manage(*own, "ipam-list", "--subnet", subnet["id"], "-f", "value").stdout
        assert listed == f"{subnet['id']} 192.0.2.10 (port {port['id']})\n"


class TestAnOutsideDriver(EitherDriver):
    @pytest.fixture(scope="class")
    @classmethod
    def rest(cls, neutron, documented_driver, tmp_path_factory):
        package = tmp_path_factory.mktemp("picky")
        (package / "picky.py").write_text(PICKY_DRIVER)
        (package / "picky-1.dist-info").mkdir()
        (package / "picky-1.dist-info/METADATA").write_text("Name: picky\nVersion: 1\n")
        (package / "picky-1.dist-info/entry_points.txt").write_text(
            "[neutron_lsn.ipam_drivers]\npicky = picky:Picky\n"
            "[neutron.ipam_drivers]\npicky = neutron_lsn.plugin.ipam.adapter:Pool\n"
        )
        neutron.use_ipam_driver("picky", installed_in=f"{documented_driver}:{package}")
        assert neutron.manage("ipam-sync").returncode == 0
        return Rest(neutron.url)

    def lose_records(self, neutron, subnet_id):
        subnets = json.loads((neutron.directory / "ipam.json").read_text())
        subnets[subnet_id]["held"] = {}
        (neutron.directory / "ipam.json").write_text(json.dumps(subnets))

    def test_its_factories_see_the_request_and_it_is_told_network_scope_and_owner(
        self, neutron, rest
    ):
        printer = rest.add_port(
            subnet := rest.add_subnet("192.0.2.0/24"), name="printer", device_id="d"
        )
        record = records(neutron, subnet)["192.0.2.99"]
        assert (record["port_id"], record["project_id"], record["device_id"]) == (
            printer["id"],
            PROJECT,
            "d",
        )

        scope = rest.create("address-scope", name="s", ip_version=4)
        pool = rest.create(
            "subnetpool", name="p", prefixes=["10.20.0.0/23"], address_scope_id=scope["id"].upper()
        )
        network_id = rest.create("network", **{"router:external": True})["id"]
        # Neutron accepts ids in either case, and a driver is told them in one.
        place = {"network_id": network_id.upper(), "subnetpool_id": pool["id"], "ip_version": 4}
        carved = rest.create("subnet", name="avoid", prefixlen=24, **place)
        assert carved["cidr"] == "10.20.1.0/24"
        told = json.loads((neutron.directory / "ipam.json").read_text())[carved["id"]]["details"]
        assert (told["network_id"], told["address_scope_id"], told["external"]) == (
            network_id,
            scope["id"],
            True,
        )

    def test_an_outage_is_a_503_that_names_the_cause(self, neutron, rest):
        subnet = rest.add_subnet("192.0.2.0/24")
        lock = neutron.directory / "ipam.lock"
        lock.unlink()
        lock.mkdir()
        try:
            status, error = rest.try_create("port", network_id=subnet["network_id"])
        finally:
            lock.rmdir()
        assert status == 503
        assert "ipam.json: Is a directory" in error["message"]
