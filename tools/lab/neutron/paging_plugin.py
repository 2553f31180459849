"""The plugin's paged reads, for a server that keeps its networks in memory."""

from neutron_lsn.model.messages.fields import Fields
from neutron_lsn.model.messages.parsing import parse_port
from neutron_lsn.rpc.network_pages import PAGE_SIZE, Pager


def pager(info_of, is_blocked, page_size=PAGE_SIZE):
    """`info_of` gives the reply to `get_network_info` for a network's id."""
    return Pager(_Source(info_of, is_blocked), page_size)


def lift_blocks(ports, versions):
    """The ids of the ports that are as reported, and the bodies of those that have changed."""
    present = [ports[key] for key in versions if key in ports]
    changed = [p for p in present if parse_port(Fields(p, "port")).version != versions[p["id"]]]
    return [port["id"] for port in present if port not in changed], changed


class _Source:
    def __init__(self, info_of, is_blocked):
        self._info_of, self._is_blocked = info_of, is_blocked

    def port_counts(self, network_ids):
        return {key: len(info["ports"]) for key, info in self._infos(network_ids)}

    def networks(self, network_ids):
        infos = self._infos(network_ids)
        return {key: {k: v for k, v in info.items() if k != "ports"} for key, info in infos}

    def ports(self, network_ids):
        return {key: self.ports_after(key, "", None) for key in network_ids}

    def ports_after(self, network_id, marker, limit):
        ports = (self._info_of(network_id) or {"ports": []})["ports"]
        later = sorted((port for port in ports if port["id"] > marker), key=lambda p: p["id"])
        return [port | {"is_blocked": self._is_blocked(port["id"])} for port in later[:limit]]

    def _infos(self, network_ids):
        return ((key, info) for key in network_ids if (info := self._info_of(key)))
