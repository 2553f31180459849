"""Comparing our plugin's reading of networks with Neutron's own."""

import dataclasses

from neutron_lsn.rpc.caller import BusCaller
from neutron_lsn.rpc.neutron import NeutronClient
from tools.lab.neutron.server import transport_for


def every_field(snapshot):
    """With those that `==` ignores. Only the plugin knows the two that are reset."""
    subnets = {key: dataclasses.replace(s, is_members=False) for key, s in snapshot.subnets.items()}
    ports = {key: dataclasses.replace(p, is_unblocked=False) for key, p in snapshot.ports.items()}
    parts = {snapshot.network.id: snapshot.network, **subnets, **ports}
    return {key: dataclasses.asdict(part) for key, part in parts.items()}


def read_both_ways(transport_url, host):
    """Asserts that the two agree on every network. Returns the plugin's snapshots."""
    transport = transport_for(transport_url)
    try:
        stock, paging = (NeutronClient(BusCaller(transport), host, side=None) for _ in range(2))
        listed, stock.has_plugin = stock.networks(), False
        paged = dict(paging.read_networks(listed, dict.fromkeys(listed)))
        for key, network in listed.items():
            assert every_field(paged[key]) == every_field(stock.read_network(key, network))
        return paged
    finally:
        transport.cleanup()
