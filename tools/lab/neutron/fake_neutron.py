"""The replay's stand-in server, called directly, with scheduling and faults added."""

import dataclasses
import json
from collections import Counter

import oslo_messaging

from neutron_lsn.cli.replay.stand_in import StandInServer
from neutron_lsn.model.messages.fields import Fields
from neutron_lsn.rpc.errors import NeutronRefused
from neutron_lsn.rpc.network_pages import PAGE_SIZE
from neutron_lsn.rpc.plugin_api import VERSION, CloudFacts
from tools.lab.neutron.paging_plugin import lift_blocks, pager

PLUGIN = {
    "agent_mode": "agentless",
    "scheduler": "neutron_lsn.plugin.scheduler.LsnScheduler",
    "ipam_driver": "internal",
    "agent_down_time": 75,
    "cloud_id": "c" * 32,
    "is_clone": False,
    "runs_ovn": False,
    "dns_domain": "openstacklocal",
    "dhcp_lease_duration": 43200,
    "dhcp_agents": [],
}


class AsPlugin:
    """An endpoint's methods, under the version of the plugin's calls."""

    target = oslo_messaging.Target(version=VERSION)

    def __init__(self, endpoint):
        self._endpoint = endpoint

    def __getattr__(self, name):
        return getattr(self._endpoint, name)


class FakeNeutron(StandInServer):
    def __init__(self):
        super().__init__(spoken_for={f"192.0.2.{n}" for n in range(3, 200)})
        self.calls = Counter()
        #: The host of each network's LSN agent, or None, where that is not lsn-1.
        self.agent_hosts = {}
        #: What the plugin says of itself. A stock server has None.
        self.plugin = None
        #: The plugin's stored sides.
        self.sides = {}
        self.agent_enabled = True
        self.passive_hosts = set()
        #: The networks that have an RBAC entry for every project.
        self.public_ids = set()
        self.agent_status = "alive"
        self.reports = []
        self.page_size = PAGE_SIZE
        #: By method, a function that runs after the answer is made and before it arrives.
        self.on_the_way_back = {}

    def call(self, topic, version, method, /, **arguments):
        self.calls[method] += 1
        if arguments.pop("as_stranger", False):
            return [{"id": key} for key in arguments["filters"]["id"] if key in self.public_ids]
        if not hasattr(self, method):
            raise NeutronRefused(method, "NoSuchMethod", "Endpoint does not support it")
        try:
            reply = json.dumps(getattr(self, method)({}, **json.loads(json.dumps(arguments))))
        except oslo_messaging.ExpectedException as wrapper:
            kind, error, _ = wrapper.exc_info
            raise NeutronRefused(method, kind.__name__, str(error)) from error
        self.on_the_way_back.get(method, lambda: None)()
        return json.loads(reply)

    def report_state(self, context, agent_state, time):
        self.reports.append(agent_state["agent_state"])
        status, self.agent_status = self.agent_status, "alive"
        return status

    def get_active_networks_info(self, context, host, **arguments):
        listed = super().get_active_networks_info(context) if self.agent_enabled else []
        return [network for network in listed if self.host_of(network["id"]) == host]

    def describe(self, context):
        return self.plugin

    def claim_networks(self, context, host):
        pass

    def hold_writer(self, context, host, **_):
        return host not in self.passive_hosts

    def get_network_ids(self, context):
        return list(self.networks)

    def read_networks(self, context, host, digests):
        return self._pager().read_networks(digests)

    def read_more_ports(self, context, **place):
        return self._pager().read_more_ports(**place)

    def lift_blocks(self, context, versions):
        ready, changed = lift_blocks(self.ports, versions)
        self.dhcp_ready_on_ports(context, ready)
        return changed

    def is_disabled(self, context, host):
        return not self.agent_enabled

    def get_placements(self, context, network_ids):
        return {
            network_id: {
                "side": self.sides.get(network_id, "legacy"),
                "host": self.host_of(network_id),
                "enabled": self.agent_enabled,
            }
            for network_id in network_ids
        }

    def _pager(self):
        def info_of(network_id):
            return self.get_network_info({}, network_id=network_id)

        return pager(info_of, lambda port_id: port_id not in self.ready, self.page_size)

    def host_of(self, network_id):
        return self.agent_hosts.get(network_id, "lsn-1")

    def move(self, network_id, host):
        """As the scheduler does it: the DHCP port is reserved for whoever comes next."""
        self.agent_hosts[network_id] = host
        for port in self.dhcp_ports():
            if port["network_id"] == network_id:
                self.update_dhcp_port({}, port["id"], {"port": {"device_id": "reserved_dhcp_port"}})

    def dhcp_ports(self):
        return [port for port in self.ports.values() if port["device_owner"] == "network:dhcp"]


def cloud_facts(**changes):
    return dataclasses.replace(CloudFacts.parse(Fields(PLUGIN, "describe")), **changes)
