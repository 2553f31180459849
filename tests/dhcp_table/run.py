"""Playing rows against one server, all at the same time."""

import threading
from concurrent.futures import ThreadPoolExecutor

from tests.dhcp_table.cloud import NetworkState
from tests.dhcp_table.guest import Guest
from tests.dhcp_table.row import Client, Relay
from tools.lab.network.dhcp_client import ia_na

#: More would overrun a server's queue of packets.
_ROWS_AT_ONCE = 24


class Site:
    """One network on a server, which has two methods and `seconds_to_free_a_lease`.

    `add(info)` starts to serve the network, and returns one of `paths`. `update(info)` returns
    when the server has the network's new state.
    """

    def __init__(self, server, network):
        self.server, self.network = server, NetworkState(network)
        served = [name for name, each in self.network.subnets.items() if each["enable_dhcp"]]
        self.witness = Guest(self, self.network.add_port(served), Client(), Relay(), {})
        self.updating, self.sent = threading.Lock(), None

    def start(self):
        self.sent = self.network.info()
        self.path = self.server.add(self.sent)

    def update(self):
        with self.updating:
            if (info := self.network.info()) != self.sent:
                self.server.update(info)
                self.sent = info

    def catch_up(self, version):
        """Returns when the server has answered a guest that no row disturbs."""
        witness = self.witness
        if version == 4:
            message = witness.message("DISCOVER")
        elif any(s["ipv6_address_mode"] == "dhcpv6-stateless" for s in self._subnets()):
            message = witness.message_6("Information-request")
        else:
            message = witness.message_6("Solicit", {3: ia_na(1)})
        assert witness.exchange(version, message, tries=40), f"{self.network.name} is not served"

    def _subnets(self):
        return self.network.subnets.values()


def transcripts(server, rows):
    """By row and step, what has arrived."""
    sites = {each: Site(server, each) for each in dict.fromkeys(row.network for row in rows)}
    found = {row.name: {} for row in rows}
    assert len(found) == len(rows), "two rows have one name"

    def guests(row):
        site = sites[row.network]
        for each in row.ports:
            port = site.network.add_port(**vars(each))
            yield Guest(site, port, row.client, row.relay, found[row.name])

    casts = [(row, list(guests(row))) for row in rows]
    for site in sites.values():
        site.start()
    with ThreadPoolExecutor(_ROWS_AT_ONCE) as pool:
        list(pool.map(lambda cast: cast[0].history(*cast[1]), casts))
    return found
