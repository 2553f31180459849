"""What neutron-server's options mean for the plugin."""

import logging
from typing import Any

from oslo_config import cfg

from ...conf import lsn_options
from ...model.sides import AgentMode, Placement

LOG = logging.getLogger(__name__)


def agent_mode() -> AgentMode:
    return AgentMode(_value("agent_mode"))


def rollback_timeout() -> int:
    return int(_value("rollback_timeout"))


def leftover_check_interval() -> int:
    return int(_value("leftover_check_interval"))


def runs_ovn() -> bool:
    return "ovn" in cfg.CONF.ml2.mechanism_drivers


def ovn_leaves_baremetal() -> bool:
    """Whether OVN leaves the DHCP of bare-metal ports to an agent."""
    return runs_ovn() and bool(cfg.CONF.ovn.disable_ovn_dhcp_for_baremetal_ports)


def beside_ovn() -> Placement:
    """As much of any network's placement as says which ports OVN answers."""
    return Placement(runs_ovn=runs_ovn(), ovn_leaves_baremetal=ovn_leaves_baremetal())


def new_networks_get_lsns() -> bool:
    return agent_mode() is not AgentMode.AGENT


def stores_sides() -> bool:
    """Under OVN, most networks need no agent of either kind, even in agentless mode."""
    return agent_mode() is AgentMode.COMBINED or (new_networks_get_lsns() and runs_ovn())


def check_the_pilot() -> None:
    agent_mode()  # This registers the options.
    try:
        for warning in lsn_options.pilot_warnings(cfg.CONF):
            LOG.warning(warning)
    except ValueError as error:
        raise SystemExit(f"[lsn] new_networks: {error}") from None


def is_in_the_pilot(project_id: str) -> bool:
    projects = lsn_options.pilot_projects(cfg.CONF)
    return projects is None or project_id.lower() in projects


def _value(name: str) -> Any:
    if "lsn" not in cfg.CONF:  # Registering empties oslo.config's cache, so do it only once.
        lsn_options.register_for_plugin(cfg.CONF)
    return lsn_options.value(cfg.CONF, "lsn", name)
