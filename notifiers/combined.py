"""The notifier for clouds that still have DHCP agents."""

from .base import Notifier


class DhcpAgentNotifyAPI(Notifier):
    """Treats every network as legacy, as `agent_mode = agent` asks.

    The server tells the DHCP agents itself, so an event only has to reach IPAM, and no network
    is ever claimed.
    """
