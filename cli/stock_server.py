"""What `check` demands of a neutron-server that lacks our plugin, before an LSN may serve."""

from collections.abc import Iterator

from oslo_config import cfg

from ..conf import sources
from ..notifiers.base import NO_NOTIFICATIONS
from ..rpc.bus import Bus
from ..rpc.lsn_api import CONTROL_TOPIC, AgentFailed, LsnAgentClient

#: Open vSwitch's agent reads the first under its host's name, and the other L2 agents the second.
_L2_TOPICS = ("q-agent-notifier-dvr-update", "q-agent-notifier-port-update")


def faults(conf: cfg.ConfigOpts, bus: Bus) -> Iterator[str]:
    if turns_notifications_off(conf) or _agent_lacks_notifications(bus, conf.host):
        yield f"{NO_NOTIFICATIONS}."
    if not any(bus.consumers(f"{topic}.{conf.host}") for topic in _L2_TOPICS):
        yield (
            f"No L2 agent runs as {conf.host}, so a new network gets its LSN agent late, and its "
            "first ports turn ACTIVE before they are served. Only our plugin can hold them: add "
            "lsn to service_plugins."
        )


def turns_notifications_off(conf: cfg.ConfigOpts) -> bool:
    """They are off by default, which shows only if the files are neutron-server's own."""
    drivers = conf.oslo_messaging_notifications.driver
    is_said = drivers or sources.find(conf, None, "core_plugin")
    return bool(is_said) and not any(driver.startswith("messaging") for driver in drivers or ())


def _agent_lacks_notifications(bus: Bus, host: str) -> bool:
    if not bus.consumers(f"{CONTROL_TOPIC}.{host}"):
        return False
    try:
        return LsnAgentClient(bus.rpc_transport).lacks_notifications(host)
    except AgentFailed:  # It may just have been killed.
        return False
