"""One real cloud beside a real NetBox that a network team keeps: it follows, and then decides."""

import contextlib
import re
import types
from concurrent.futures import ThreadPoolExecutor

import pytest

from neutron_lsn.ipam_drivers.conformance.helpers import new_id
from tests.support.netbox.fixtures import as_typed, rows
from tests.support.netbox.proxy import Proxy
from tools import CLONE
from tools.lab.commands import manage
from tools.lab.deployment import AgentProcess, Simulator
from tools.lab.netbox.accounts import add_tenant
from tools.lab.netbox.drivers import netbox_config
from tools.lab.neutron.rest import Rest
from tools.lab.neutron.runbook import PLUGIN_CONFIG
from tools.lab.neutron.server import PROJECT, neutron_server
from tools.lab.waiting import eventually

OTHER_PROJECT = "b2" * 16
MEMBER = {"X-Roles": "member,reader", "X-Project-Id": OTHER_PROJECT, "X-User-Id": "user"}
MANUAL = "".join(page.read_text() for page in CLONE.glob("docs/netbox*.md"))
POLICY = "".join(re.findall(r"^```yaml\n(.*?)^```", MANUAL, re.M | re.S))
SERVER = """\
dns_domain = cloud.example.org.
[ml2]
type_drivers = flat,vlan,vxlan
extension_drivers = dns_domain_ports
[ml2_type_vlan]
network_vlan_ranges = hall
[DEFAULT]
"""


@pytest.fixture(scope="module")
def neutron(tmp_path_factory):
    with neutron_server(tmp_path_factory.mktemp("neutron")) as server:
        yield server


@pytest.fixture(scope="module")
def proxy(netbox):
    with Proxy(netbox.port) as proxy:
        yield proxy


@pytest.fixture(scope="module")
def team(netbox, proxy, tmp_path_factory):
    """What the network team has set up."""
    api, file = netbox.api, tmp_path_factory.mktemp("team") / "netbox.conf"
    vrf = api.ipam.vrfs.create(name="team", enforce_unique=True)
    group = api.ipam.vlan_groups.create(name="Hall", slug="hall-vlans")
    config = netbox_config(
        url=proxy.url,
        token=netbox.least_token,
        deployment_id="team",
        default_vrf="team",
        dns_domains="example.org",
        vlan_groups="hall:hall-vlans",
    )
    file.write_text(f"{config}[database]\nconnection = sqlite://")
    assert manage("--config-file", file, "db-sync").returncode == 0
    api.ipam.vlans.create(
        [{"name": str(vid), "vid": vid, "group": group.id} for vid in range(1, 9)]
    )
    return types.SimpleNamespace(config=config, vrf=vrf, tenant=add_tenant(api, PROJECT))


def address_of(resource):
    return resource.get("floating_ip_address") or resource["fixed_ips"][0]["ip_address"]


def within_seconds(look, expected):
    with contextlib.suppress(AssertionError):
        eventually(lambda: look() == expected, timeout=15, pause=0.3)
    assert look() == expected


class Site:
    """A VLAN network with floating IPs, and a private one with a port, behind a router."""

    def __init__(self, netbox, rest, vid):
        self._ipam, self._rest, self._vid = netbox.api.ipam, rest, vid
        vlan = {"network_type": "vlan", "physical_network": "hall", "segmentation_id": vid}
        provider = {f"provider:{name}": value for name, value in vlan.items()}
        network = rest.create("network", name="public", **{"router:external": True}, **provider)
        place = {"network_id": network["id"], "ip_version": 4, "enable_dhcp": False}
        self.public = rest.create("subnet", name="v4", cidr=f"100.70.{vid}.0/24", **place)
        self.private = rest.add_subnet("10.0.0.0/24", enable_dhcp=False)
        router = rest.create("router", external_gateway_info={"network_id": network["id"]})
        plug = f"routers/{router['id']}/add_router_interface"
        assert rest.send("PUT", plug, {"subnet_id": self.private["id"]})[0] == 200
        self.port = rest.add_port(
            self.private, name="web", dns_name="web", device_owner="compute:a"
        )
        self.floating = rest.create(
            "floatingip", floating_network_id=network["id"], port_id=self.port["id"]
        )

    def record(self, subnet, resource):
        query = {"cf_neutron_subnet": subnet["id"], "address": address_of(resource)}
        return self._ipam.ip_addresses.get(**query)

    def seen(self):
        prefix = self._ipam.prefixes.get(prefix=self.public["cidr"])
        inner, outer = self.record(self.private, self.port), self.record(self.public, self.floating)
        if not (prefix and inner and outer):
            return None
        return {
            "prefix": (prefix.description, str(prefix.tenant), prefix.vlan and prefix.vlan.vid),
            "port": (inner.description, str(inner.tenant), inner.dns_name),
            "floating": outer.custom_fields["neutron_project"],
            "leads to the port": bool(outer.nat_inside and outer.nat_inside.id == inner.id),
        }

    def at_first(self, tenant):
        mac = self.port["mac_address"]
        return {
            "prefix": ("Neutron subnet v4 of network public", tenant.name, self._vid),
            "port": (f"Instance: web ({mac})", tenant.name, "web.cloud.example.org"),
            "floating": PROJECT,
            "leads to the port": True,
        }

    def changes(self, tenant):
        """Makes one change after another, and yields what NetBox should show after each."""
        expected, update = self.at_first(tenant), self._update
        port = f"Instance: www ({self.port['mac_address']})", tenant.name
        update("port", self.port["id"], name="www")
        yield (expected := expected | {"port": (*port, "web.cloud.example.org")})
        update("network", self.private["network_id"], dns_domain="shop.example.org.")
        yield (expected := expected | {"port": (*port, "web.shop.example.org")})
        update("port", self.port["id"], dns_domain="notexample.org.")
        yield (expected := expected | {"port": (*port, "")})
        update("network", self.public["network_id"], name="outside")
        update("subnet", self.public["id"], name="")
        prefix = f"Neutron subnet {self.public['id']} of network outside", tenant.name
        yield (expected := expected | {"prefix": (*prefix, self._vid)})
        update("network", self.public["network_id"], **{"provider:segmentation_id": 99 + self._vid})
        yield (expected := expected | {"prefix": (*prefix, None)})
        update("floatingip", self.floating["id"], port_id=None)
        yield expected | {"leads to the port": False}
        update("floatingip", self.floating["id"], port_id=self.port["id"])
        yield expected

    def _update(self, kind, resource_id, **fields):
        status, body = self._rest.try_update(kind, resource_id, **fields)
        assert status == 200, body


class TestNetBoxFollows:
    @pytest.fixture(scope="class")
    @classmethod
    def rest(cls, neutron):
        neutron.configure(SERVER)
        neutron.start()
        yield Rest(neutron.url)
        neutron.stop()

    @pytest.fixture(scope="class")
    @classmethod
    def agent(cls, neutron, team, rest, tmp_path_factory):
        """It is started, and stopped, by the test."""
        directory = tmp_path_factory.mktemp("agent")
        more = f"{team.config}[nsx]\nagent_mode = agent"
        return lambda: AgentProcess(directory, neutron.transport_url, "", more)

    def test_changes_arrive_within_seconds(self, netbox, team, rest, agent):
        with agent() as running:
            running.wait_for_log("Read 0 networks")
            site = Site(netbox, rest, 1)
            within_seconds(site.seen, site.at_first(team.tenant))
            for expected in site.changes(team.tenant):
                within_seconds(site.seen, expected)
            # A port that poses as the floating IP's gets nothing of it.
            posing = {"device_owner": "network:floatingip", "device_id": site.floating["id"]}
            impostor = rest.add_port(site.public, project_id=OTHER_PROJECT, name="x", **posing)
            rest.try_update("floatingip", site.floating["id"], description="touched")
            within_seconds(lambda: bool(site.record(site.public, impostor)), True)
        assert site.record(site.public, impostor).nat_inside is None
        assert "Traceback" not in running.log

    def test_a_first_sync_adopts_what_people_have_typed(self, netbox, neutron, team, rest, agent):
        with agent() as stopped:
            stopped.wait_until_ready()
        site, ipam, vrf = Site(netbox, rest, 2), netbox.api.ipam, {"vrf": team.vrf.id}
        ports = [rest.add_port(site.public, name=name) for name in ("kept", "goes")]
        ipam.prefixes.create(prefix=site.public["cidr"], description="DMZ", **vrf)
        typed = [
            ipam.ip_addresses.create(address=f"{address}/24", description="Typed", **vrf)
            for address in (*map(address_of, ports), "100.70.2.1")
        ]

        def sync(*arguments, status=0, **environment):
            command = *stopped.config_arguments, "ipam-sync", "--grace", 0, "-f", "json"
            found = rows(manage(*command, *arguments, **environment), status)
            ours = (row for row in found if row["subnet_id"] == site.public["id"])
            return {row["ip_address"]: row["action"] for row in ours if row["action"] != "create"}

        others = {"": "adopt", "100.70.2.1": "leave"}
        wanted = [address_of(port) for port in ports]
        assert sync("--dry-run", status=1) == others | dict.fromkeys(wanted, "leave (see --adopt)")
        plan = sync("--dry-run", "--adopt", status=1)
        assert plan == others | dict.fromkeys(wanted, "adopt")
        assert sync("--adopt", OS_AUTH_TYPE="none", OS_ENDPOINT=neutron.url) == plan
        expected = site.at_first(team.tenant)
        assert site.seen() == expected | {"prefix": ("DMZ", *expected["prefix"][1:])}

        with agent() as running:
            running.wait_until_ready()
            rest.delete("port", ports[1])
            goes = typed[1].id
            within_seconds(lambda: ipam.ip_addresses.get(goes).custom_fields["neutron_port"], None)
        usage = rows(manage(*running.config_arguments, "ipam-usage", "-f", "json"))
        assert [row["cidr"] for row in usage if row["kind"] == "adopted, unused"] == wanted[1:]
        assert [ipam.ip_addresses.get(each.id).description for each in typed] == ["Typed"] * 3
        assert site.seen()["leads to the port"]  # No read of the agent's shows that.


class TestNetBoxDecides:
    @pytest.fixture(scope="class")
    @classmethod
    def moved_in(cls, neutron, team):
        """With `only_networks`, the private subnets that the agent has copied are leftovers."""
        neutron.configure(f"{SERVER}{team.config}only_networks = external")
        assert neutron.manage("db-sync").returncode == 0
        listed = rows(neutron.manage("ipam-sync", "-f", "json"), status=1)
        return listed, rows(neutron.manage("ipam-sync", "--remove-leftovers", "-f", "json"))

    @pytest.fixture(scope="class")
    @classmethod
    def rest(cls, neutron, team, moved_in):
        """It has as many database connections as API threads."""
        pool = "[database]\nmax_pool_size = 8\nmax_overflow = 0\npool_timeout = 10"
        (policy := neutron.directory / "policy.yaml").write_text("{}")
        neutron.configure(f"{SERVER}{team.config}{pool}\n[oslo_policy]\npolicy_file = {policy}")
        neutron.start(rpc=False)
        yield Rest(neutron.url)
        neutron.stop()

    def test_leftovers_are_listed_and_then_removed(self, netbox, moved_in):
        listed, removed = (
            {(row["subnet_id"], row["action"]) for row in each if row["problem"] == "leftover"}
            for each in moved_in
        )
        assert [action for _, action in listed] == ["leave"] * 2
        assert removed == {(subnet_id, "remove") for subnet_id, _ in listed}
        assert netbox.api.ipam.prefixes.count(tag="neutron-lsn-team", prefix="10.0.0.0/24") == 0

    def test_a_create_is_labelled_when_it_answers_and_the_rest_by_ipam_sync(
        self, netbox, neutron, team, rest, proxy
    ):
        site = Site(netbox, rest, 3)
        assert site.seen() == site.at_first(team.tenant) | {
            "floating": None,
            "leads to the port": False,
        }
        port = {"network_id": site.private["network_id"], "project_id": PROJECT}
        status, made = rest.send("POST", "ports", {"ports": [port | {"name": n} for n in "ab"]})
        assert status == 201
        proxy.requests.clear()
        made.append(rest.add_port(site.private, name="c"))
        assert len(proxy.requests) == 2
        assert [site.record(site.private, each).description for each in made] == [
            f"Port: {each['name']} ({each['mac_address']})" for each in made
        ]
        rest.try_update("port", site.port["id"], fixed_ips=[{"ip_address": "10.0.0.77"}])
        slaac = {"ipv6_address_mode": "slaac", "ipv6_ra_mode": "slaac", "ip_version": 6}
        rest.create("subnet", network_id=port["network_id"], cidr="2001:db8:3::/64", **slaac)
        later = netbox.api.ipam.ip_addresses.filter(cf_neutron_port=site.port["id"])
        assert [record.dns_name for record in later] == ["web.cloud.example.org"] * 2

        site = Site(netbox, rest, 4)
        *_, expected = site.changes(team.tenant)
        assert rows(neutron.manage("ipam-sync", "-f", "json")) == []
        assert site.seen() == expected
        changes = netbox.api.core.object_changes.count()
        assert rows(neutron.manage("ipam-sync", "-f", "json")) == []
        assert netbox.api.core.object_changes.count() == changes

    def test_only_the_project_redeems_its_reservation(self, netbox, neutron, team, rest):
        network = rest.create("network", shared=True, **{"router:external": True})
        rest.create("subnet", network_id=network["id"], cidr="100.71.0.0/24", ip_version=4)
        record = netbox.api.ipam.ip_addresses.create(
            address="100.71.0.25/24",
            vrf=team.vrf.id,
            status="reserved",
            description="Mail",
            custom_fields={"neutron_reserved_for": OTHER_PROJECT},
        )
        named = {"network_id": network["id"], "fixed_ips": [{"ip_address": "100.71.0.25"}]}
        status, error = rest.try_create("port", name=OTHER_PROJECT, **named)
        assert (status, error["type"]) == (409, "IpAddressAlreadyAllocated")
        assert "Mail" not in error["message"]
        assert f"project '{PROJECT}' is refused" in neutron.log
        assert f"NetBox's IP address #{record.id} (reserved, 'Mail')" in neutron.log

        failing = {"project_id": OTHER_PROJECT, "security_groups": [new_id()]}
        assert rest.try_create("port", **failing, **named)[0] == 404
        assert as_typed(netbox.api.ipam.ip_addresses.get(record.id)) == as_typed(record)
        assert rest.send("POST", "ports", {"port": named}, MEMBER)[0] == 403
        (neutron.directory / "policy.yaml").write_text(POLICY)
        posing = {"port": named | {"project_id": OTHER_PROJECT}}
        assert rest.send("POST", "ports", posing, MEMBER | {"X-Project-Id": PROJECT})[0] == 400
        status, port = rest.send("POST", "ports", {"port": named}, MEMBER)
        assert status == 201, port
        assert rows(neutron.manage("ipam-sync", "--grace", 0, "-f", "json")) == []
        held = netbox.api.ipam.ip_addresses.get(record.id)
        assert (held.description, held.custom_fields["neutron_port"]) == ("Mail", port["id"])
        rest.delete("port", port)
        assert as_typed(netbox.api.ipam.ip_addresses.get(record.id)) == as_typed(record)

    def test_a_subnet_pool_grows(self, netbox, rest):
        pool = rest.create("subnetpool", name="p", prefixes=["10.50.0.0/24"], min_prefixlen=24)
        rest.add_subnet("10.50.0.0/26", subnetpool_id=pool["id"])
        more = {"prefixes": ["10.50.1.0/24"]}
        assert rest.send("PUT", f"subnetpools/{pool['id']}/add_prefixes", more)[0] == 200
        rest.add_subnet("10.50.0.64/26", subnetpool_id=pool["id"])
        containers = netbox.api.ipam.prefixes.filter(cf_neutron_subnet_pool=pool["id"])
        assert [prefix.prefix for prefix in containers] == ["10.50.0.0/23"]

    def test_every_api_thread_allocates_at_once(self, rest):
        subnets = [rest.add_subnet("10.1.0.0/24") for _ in range(8)]
        with ThreadPoolExecutor(16) as threads:
            creates = threads.map(
                lambda subnet: rest.try_create("port", network_id=subnet["network_id"]), subnets * 4
            )
            assert [status for status, _ in creates] == [201] * 32


def test_with_the_plugin_an_agent_keeps_up_without_notifications(netbox, neutron, team, tmp_path):
    neutron.configure(f"{SERVER}{team.config}{PLUGIN_CONFIG}", notifications="noop")
    neutron.start()
    ours = f"{team.config}[database]\nconnection = {neutron.database_url}\n"
    ours += "[nsx]\nagent_mode = combined"
    with (
        Simulator(tmp_path, "--no-data-plane") as nsx,
        AgentProcess(tmp_path, neutron.transport_url, nsx.url, ours) as agent,
    ):
        agent.wait_for_log("networks; we host")
        site = Site(netbox, Rest(neutron.url), 5)
        within_seconds(site.seen, site.at_first(team.tenant))
        for expected in site.changes(team.tenant):
            within_seconds(site.seen, expected)
    assert "Traceback" not in agent.log
