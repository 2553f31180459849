"""The replay's stand-in server, called directly, with scheduling and faults added."""

import json
from collections import Counter

import oslo_messaging

from neutron_lsn.cli.replay.stand_in import StandInServer
from neutron_lsn.rpc.errors import NeutronRefused


class FakeNeutron(StandInServer):
    def __init__(self):
        super().__init__(spoken_for={f"192.0.2.{n}" for n in range(3, 200)})
        self.calls = Counter()
        #: Networks that another agent hosts.
        self.elsewhere = set()
        #: The plugin's stored sides.
        self.sides = {}
        self.agent_enabled = True
        self.agent_status = "alive"
        self.reports = []
        #: By method, a function that runs after the answer is made and before it arrives.
        self.on_the_way_back = {}

    def call(self, topic, version, method, /, **arguments):
        self.calls[method] += 1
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

    def get_active_networks_info(self, context, **arguments):
        listed = super().get_active_networks_info(context) if self.agent_enabled else []
        return [network for network in listed if network["id"] not in self.elsewhere]

    def get_sides(self, context, network_ids):
        return {network_id: self.sides.get(network_id, "legacy") for network_id in network_ids}

    def dhcp_ports(self):
        return [port for port in self.ports.values() if port["device_owner"] == "network:dhcp"]
