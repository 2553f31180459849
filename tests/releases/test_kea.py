"""The plugin's part in serving from Kea, on this environment's Neutron release."""

import os

from tests.support.clouds.deployed_cloud import DeployedCloud
from tests.support.clouds.kea_cloud import PROVIDER_CLOUD
from tools.lab.kea.daemon import KeaDaemon
from tools.lab.neutron.rest import INSTANCE
from tools.lab.neutron.runbook import PLUGIN_CONFIG
from tools.lab.neutron.server import COMPUTE_HOST


def test_provider_networks_are_served_and_others_are_not(tmp_path):
    with DeployedCloud(tmp_path) as cloud, KeaDaemon(4) as kea:
        cloud.start(os.environ.get("NEUTRON_LSN_TEST_TOOL", "kolla-ansible"))
        assert cloud.neutron.manage("db-sync").returncode == 0
        cloud.restart_server(f"{PLUGIN_CONFIG}[DEFAULT]\n{PROVIDER_CLOUD.format(lsn=',lsn')}")
        cloud.l2_agent.report(bridge_mappings={"rack1": "br-rack1"})
        own = f"[kea]\ndhcp4_urls = {kea.start().url}\nphysical_networks = rack1"
        cloud.start_agent(more=f"[lsn]\nbackend = kea\n{own}")
        cloud.manage("check")

        named = {"provider:network_type": "vlan", "provider:physical_network": "rack1"}
        routed, other, picked = (
            cloud.rest.create("network", **f)["id"] for f in (named, named, {})
        )
        assert [cloud.hosts(key) for key in (routed, other, picked)] == [["lsn-1"], ["lsn-1"], []]
        [segment] = cloud.rest.send("GET", f"segments?network_id={routed}")[1]
        beyond = {"network_type": "flat", "physical_network": "rack9"}
        assert cloud.rest.try_create("segment", network_id=routed, **beyond)[0] == 409
        subnet = cloud.add_subnet(routed, segment_id=segment["id"])
        nested = {"cidr": "192.0.2.0/25", "ip_version": 4}
        assert cloud.rest.try_create("subnet", network_id=other, **nested)[0] == 409

        port = cloud.rest.add_port(subnet, **INSTANCE, **{"binding:host_id": COMPUTE_HOST})
        cloud.l2_agent.wire_until_active(cloud.rest, port["id"])
        assert kea.addresses(routed, port["mac_address"]) == {port["fixed_ips"][0]["ip_address"]}
        assert cloud.port_report(port["mac_address"], 0).states("dhcp") == ["ok"]
        listed = cloud.rest.send("GET", "lsns?type=lsn&provider:physical_network=rack1&limit=1")[1]
        assert [lsn["id"] for lsn in listed["lsns"]] == [min(routed, other)]
        assert len(cloud.rows("net-report --physical-network rack1")) >= 2
        assert "Refused: " in cloud.neutron.log
        assert (cloud.migrate(picked)[0], cloud.hosts(picked)) == (201, ["lsn-1"])
        cloud.stop_agent()
