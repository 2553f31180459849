"""Neutron's own failover between two agents of one Kea pair, whose IPAM is NetBox."""

from tests.support.clouds.kea_cloud import KEA_HOST, KeaCloud
from tools.lab.netbox.drivers import netbox_config
from tools.lab.neutron.server import MATCHING_HEARTBEAT, SHORT_DOWN_TIME
from tools.lab.waiting import soon


def test_the_standby_takes_over_and_writes_only_what_is_new(tmp_path, netbox):
    ipam = netbox_config(url=netbox.url, token=netbox.least_token)
    ipam += MATCHING_HEARTBEAT + "\n[database]\nconnection = {}"
    with KeaCloud(tmp_path) as cloud:
        cloud.start()
        ipam = ipam.format(cloud.neutron.database_url)
        cloud.agent.stop()
        cloud.neutron.keep_l2_agents_alive()
        cloud.restart_server(SHORT_DOWN_TIME, periodic=True)
        cloud.start_agent(ipam)
        assert cloud.manage("db-sync").returncode == 0
        subnet = cloud.add_subnet(cloud.add_provider_network(), "10.1.0.0/24")
        ports = [cloud.add_ready_instance(subnet)]
        with cloud.kea_agent("kea-2", ipam) as standby:
            assert cloud.hosts(subnet["network_id"]) == [KEA_HOST]
            cloud.agent.kill()
            ports.append(cloud.add_ready_instance(subnet))
            assert cloud.hosts(subnet["network_id"]) == ["kea-2"]
            soon(lambda: standby.metric("kea_requests_total", method="reservation-add") == 2)
            addresses = {port["fixed_ips"][0]["ip_address"] for port in ports}
            soon(lambda: standby.ipam(subnet["id"]).keys() == addresses)
        for daemon in cloud.lab.daemons[:2]:
            assert {host["ip-address"] for host in daemon.reservations()} == addresses
