"""One real cloud, in the order of its life: NetBox first follows it, and then decides for it."""

import pytest

from tests.support.clouds.tenant import Tenant
from tests.support.netbox.fixtures import rows
from tests.support.netbox.proxy import Proxy
from tools.lab.commands import manage
from tools.lab.deployment import AgentProcess
from tools.lab.netbox.drivers import netbox_config
from tools.lab.neutron.rest import Rest
from tools.lab.neutron.server import PROJECT
from tools.lab.waiting import eventually

SEED, STEPS = 1, 55


@pytest.fixture(scope="module")
def proxy(netbox):
    with Proxy(netbox.port) as proxy:
        yield proxy


@pytest.fixture(scope="module")
def config(netbox, proxy):
    def config(**options):
        account = {"url": proxy.url, "token": netbox.least_token, "deployment_id": "cloud"}
        return netbox_config(**account, **options)

    return config


def add_external(rest, cidr, **fields):
    network_id = rest.create("network", **{"router:external": True})["id"]
    return rest.create("subnet", network_id=network_id, cidr=cidr, ip_version=4, **fields)


def add_floating_ip(rest, subnet):
    return rest.create("floatingip", floating_network_id=subnet["network_id"])


def holders(netbox, subnet):
    """Project, port and description, by address."""
    return {
        record.address.partition("/")[0]: (
            record.custom_fields["neutron_project"] or "",
            record.custom_fields["neutron_port"],
            record.description,
        )
        for record in netbox.api.ipam.ip_addresses.filter(cf_neutron_subnet=subnet["id"])
        if record.status.value == "active"
    }


def a_port_and_a_floating_ip_come_and_go(netbox, rest, settle, floating_project):
    private, public = rest.add_subnet("10.0.0.0/24"), add_external(rest, "198.51.100.0/24")
    port = rest.add_port(private, device_owner="compute:nova")
    floating = add_floating_ip(rest, public)
    [floating_port] = rest.send("GET", f"ports?device_id={floating['id']}")[1]
    description = f"Instance ({port['mac_address']})"
    wanted = [
        {port["fixed_ips"][0]["ip_address"]: (PROJECT, port["id"], description)},
        {floating["floating_ip_address"]: (floating_project, floating_port["id"], "Floating IP")},
    ]
    settle(lambda: [holders(netbox, private), holders(netbox, public)] == wanted)
    rest.delete("port", port)
    rest.delete("floatingip", floating)
    settle(lambda: holders(netbox, private) == holders(netbox, public) == {})
    rest.delete("subnet", private)
    rest.delete("network", {"id": public["network_id"]})
    for subnet in (private, public):
        settle(lambda s=subnet: netbox.api.ipam.prefixes.count(cf_neutron_subnet=s["id"]) == 0)


def a_member_stays_out_of_the_companys_prefix(netbox, url, settle, cidr):
    member, theirs = Member(url), netbox.api.ipam.prefixes.create(prefix=cidr)
    network = member.create("network")
    entry = {"object_type": "network", "object_id": network["id"], "target_tenant": member.project}
    member.create("rbac-policy", action="access_as_external", **entry)
    subnet = member.add_subnet_to(network["id"], cidr)
    port = member.add_port(subnet)
    settle(lambda: len(holders(netbox, subnet)) == 1)
    assert dict(netbox.api.ipam.prefixes.get(theirs.id)) == dict(theirs)

    record = netbox.api.ipam.ip_addresses.get(cf_neutron_port=port["id"])
    assert network["id"] in record.vrf.name
    record.update({"comments": f"About {cidr}"})
    member.delete("port", port)
    member.delete("network", network)
    settle(lambda: netbox.api.ipam.prefixes.count(cf_neutron_subnet=subnet["id"]) == 0)
    assert netbox.api.extras.journal_entries.count(q=f"About {cidr}") == 1


class Member(Rest):
    project = "a11ce" * 6 + "00"

    def send(self, method, path, body=None, headers=None):
        headers = {"X-Project-Id": self.project, "X-Roles": "member,reader"}
        return super().send(method, path, body, headers)


def within_seconds(condition):
    eventually(condition, timeout=20, pause=0.3)


def at_once(condition):
    assert condition()


class TestNetBoxFollows:
    @pytest.fixture(scope="class")
    @classmethod
    def agent(cls, netbox, neutron, config, tmp_path_factory):
        directory = tmp_path_factory.mktemp("agent")
        (directory / "first.conf").write_text(f"{config()}[database]\nconnection = sqlite://")
        prepared = manage("--config-file", directory / "first.conf", "db-sync")
        assert "Created the tag neutron-lsn-cloud in NetBox." in prepared.stdout, prepared.stderr
        more = f"{config()}[nsx]\nagent_mode = agent"
        with AgentProcess(directory, neutron.transport_url, "", more) as agent:
            agent.wait_for_log("Read 0 networks")
            yield agent
        assert "Traceback" not in agent.log
        assert netbox.least_token.partition(".")[2] not in agent.log

    def test_a_port_and_a_floating_ip_come_and_go(self, netbox, neutron, agent):
        a_port_and_a_floating_ip_come_and_go(netbox, Rest(neutron.url), within_seconds, PROJECT)

    def test_a_member_stays_out_of_the_companys_prefix(self, netbox, neutron, agent):
        a_member_stays_out_of_the_companys_prefix(
            netbox, neutron.url, within_seconds, "100.68.0.0/24"
        )

    def test_check_tries_netbox(self, agent):
        result = manage("--config-file", agent.config_file, "check")
        assert result.returncode == 0, result.stdout
        assert "is ready for the cloud 'cloud'" in result.stdout

    def test_a_clash_with_a_persons_record_is_reported(self, netbox, neutron, agent):
        rest = Rest(neutron.url)
        theirs = netbox.api.ipam.ip_addresses.create(address="100.64.0.100/24", description="Mine")
        subnet = add_external(rest, "100.64.0.0/24")
        for address in ("100.64.0.100", "100.64.0.101"):
            rest.add_port(subnet, address, device_owner="network:dhcp")  # They go with the network.
        agent.wait_for_log("'100.64.0.100' is already allocated")
        within_seconds(lambda: list(holders(netbox, subnet)) == ["100.64.0.101"])
        rest.delete("network", {"id": subnet["network_id"]})
        within_seconds(lambda: netbox.api.ipam.prefixes.count(prefix=subnet["cidr"]) == 0)
        assert dict(netbox.api.ipam.ip_addresses.get(theirs.id)) == dict(theirs)


class TestNetBoxDecides:
    @pytest.fixture(scope="class")
    @classmethod
    def earlier(cls, neutron):
        """What the cloud did with Neutron's own driver: a tenant's run, and a private subnet."""
        rest = Rest(neutron.url)
        return Tenant(rest, SEED).run(STEPS), rest.add_subnet("10.9.9.0/24")

    @pytest.fixture(scope="class")
    @classmethod
    def moved_in(cls, netbox, neutron, config, earlier):
        """What ipam-sync mended. Of the earlier subnets, only the external one is in NetBox."""
        neutron.stop()
        netbox.api.ipam.vrfs.create(name="earlier", enforce_unique=True)
        neutron.configure(config(only_networks="external", default_vrf="earlier"))
        assert neutron.manage("db-sync").returncode == 0
        ours = {
            "tags": [{"slug": "neutron-lsn-cloud"}],
            "custom_fields": {"neutron_subnet": "gone"},
        }
        netbox.api.ipam.ip_addresses.create(address="100.67.0.1/24", **ours)
        return rows(neutron.manage("ipam-sync", "--confirm-deletions", "-f", "json"))

    @pytest.fixture(scope="class")
    @classmethod
    def rest(cls, netbox, neutron, config, moved_in):
        """All new subnets go to NetBox."""
        neutron.configure(config())
        neutron.start(rpc=False)
        yield Rest(neutron.url)
        assert netbox.least_token.partition(".")[2] not in neutron.api_process.log

    def test_ipam_sync_imports_what_is_wanted_and_removes_a_stray(self, netbox, moved_in):
        mended = {(row["problem"], row["ip_address"]) for row in moved_in}
        assert mended >= {("stale", "100.67.0.1"), ("missing", "")}
        in_netbox = netbox.api.ipam.ip_addresses.filter(tag="neutron-lsn-cloud")
        assert {record.address for record in in_netbox} == {
            "203.0.113.9/29",  # The gateway.
            *(f"{address}/29" for _, address in mended if address.startswith("203.0.113.")),
        }

    def test_a_port_and_a_floating_ip_come_and_go(self, netbox, rest):
        a_port_and_a_floating_ip_come_and_go(netbox, rest, at_once, "")

    def test_a_member_stays_out_of_the_companys_prefix(self, netbox, neutron, rest):
        a_member_stays_out_of_the_companys_prefix(netbox, neutron.url, at_once, "100.69.0.0/24")

    def test_what_people_have_taken_is_passed_over(self, netbox, neutron, rest, proxy):
        netbox.api.ipam.ip_addresses.create(address="100.65.0.100/24", status="reserved")
        pools = [{"start": "100.65.0.100", "end": "100.65.0.101"}]
        subnet = add_external(rest, "100.65.0.0/24", allocation_pools=pools)
        proxy.requests.clear()
        assert rest.add_port(subnet)["fixed_ips"][0]["ip_address"] == "100.65.0.101"
        assert len(proxy.requests) == 2
        status, error = rest.try_create("floatingip", floating_network_id=subnet["network_id"])
        assert (status, error["type"]) == (409, "IpAddressGenerationFailure")

        netbox.api.ipam.prefixes.create(prefix="100.66.0.0/24")
        pool = rest.create("subnetpool", name="p", prefixes=["100.66.0.0/23"], min_prefixlen=24)
        place = {"subnetpool_id": pool["id"], "ip_version": 4}
        place["network_id"] = rest.create("network", **{"router:external": True})["id"]
        assert rest.create("subnet", **place)["cidr"] == "100.66.1.0/24"

        usage = {row["id"]: row for row in rows(neutron.manage("ipam-usage", "-f", "json"))}
        assert (usage[subnet["id"]]["size"], usage[subnet["id"]]["free"]) == (2, 0)
        listed = rows(neutron.manage("ipam-list", "--subnet", subnet["id"], "-f", "json"))
        assert [row["ip_address"] for row in listed] == ["100.65.0.101"]

    def test_an_outage_is_a_503_and_spares_what_stayed_with_sql(self, rest, proxy, earlier):
        subnet = rest.add_subnet("192.0.2.0/24")
        proxy.spoil(502)
        try:
            status, error = rest.try_create("port", network_id=subnet["network_id"])
            rest.delete("port", rest.add_port(earlier[1]))
        finally:
            proxy.mend()
        assert status == 503
        assert "NetBox fails to view ipam/prefixes: HTTP 502" in error["message"]

    def test_it_answers_as_neutrons_own_driver_and_leaves_nothing(self, neutron, rest, earlier):
        assert Tenant(rest, SEED).run(STEPS) == earlier[0]
        assert {outcome for _, _, status, outcome in earlier[0] if status >= 400} >= {
            "IpAddressAlreadyAllocated",
            "IpAddressGenerationFailure",
            "SecurityGroupNotFound",
        }
        assert rows(neutron.manage("ipam-sync", "--dry-run", "--grace", 0, "-f", "json")) == []
