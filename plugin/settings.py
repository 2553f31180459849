"""What neutron-server's options mean for the plugin."""

from oslo_config import cfg

from ..conf.options import AGENT_MODE


def agent_mode() -> str:
    cfg.CONF.register_opt(AGENT_MODE, "nsx")
    return str(cfg.CONF.nsx.agent_mode)


def runs_ovn() -> bool:
    return "ovn" in cfg.CONF.ml2.mechanism_drivers


def new_networks_get_lsns() -> bool:
    """Under OVN the plugin loads, but gives NSX nothing: both would answer the guests."""
    return agent_mode() != "agent" and not runs_ovn()
