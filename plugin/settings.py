"""What neutron-server's options mean for the plugin."""

from typing import Any

from oslo_config import cfg

from ..conf.options import AGENT_MODE, LEFTOVER_CHECK_INTERVAL, ROLLBACK_TIMEOUT


def agent_mode() -> str:
    return str(_value(AGENT_MODE))


def rollback_timeout() -> int:
    return int(_value(ROLLBACK_TIMEOUT))


def leftover_check_interval() -> int:
    return int(_value(LEFTOVER_CHECK_INTERVAL))


def runs_ovn() -> bool:
    return "ovn" in cfg.CONF.ml2.mechanism_drivers


def new_networks_get_lsns() -> bool:
    """Under OVN the plugin loads, but gives NSX nothing: both would answer the guests."""
    return agent_mode() != "agent" and not runs_ovn()


def _value(option: "cfg.Opt[Any]") -> Any:
    cfg.CONF.register_opt(option, "nsx")
    return cfg.CONF.nsx[option.dest]
