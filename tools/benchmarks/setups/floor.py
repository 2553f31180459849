"""The floor: a consumer that only answers ready. Its arguments are a transport URL and a host."""

import queue
import sys
from typing import Any

import oslo_messaging
from oslo_config import cfg


class Endpoint:
    def __init__(self) -> None:
        self.port_ids: queue.SimpleQueue[str] = queue.SimpleQueue()

    def port_create_end(self, context: object, payload: dict[str, Any]) -> None:
        self.port_ids.put(payload["port"]["id"])


def main(transport_url: str, host: str) -> None:
    cfg.CONF([])
    oslo_messaging.set_transport_defaults("neutron")
    transport, endpoint = oslo_messaging.get_rpc_transport(cfg.CONF, transport_url), Endpoint()
    target = oslo_messaging.Target(topic="dhcp_agent", server=host)
    oslo_messaging.get_rpc_server(transport, target, [endpoint]).start(override_pool_size=1)
    server = oslo_messaging.get_rpc_client(transport, oslo_messaging.Target(topic="q-plugin"))
    networks = server.call({}, "get_active_networks_info")
    batch = [port["id"] for network in networks for port in network["ports"]]
    while True:
        server.call({}, "dhcp_ready_on_ports", port_ids=batch)
        batch = [endpoint.port_ids.get()]
        batch += [endpoint.port_ids.get() for _ in range(endpoint.port_ids.qsize())]


if __name__ == "__main__":
    main(*sys.argv[1:])
