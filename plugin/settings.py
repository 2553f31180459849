"""The one option of ours that neutron-server reads."""

from oslo_config import cfg

from ..conf.options import AGENT_MODE


def agent_mode() -> str:
    cfg.CONF.register_opt(AGENT_MODE, "nsx")
    return str(cfg.CONF.nsx.agent_mode)
