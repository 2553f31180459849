"""All that differs between the Neutron releases, and the oslo libraries, that we run beside.

Each choice follows what the library offers, since distributions backport across versions.
"""

import importlib
import importlib.util
from typing import Any

from oslo_config import cfg


def register_messaging_groups(conf: cfg.ConfigOpts) -> None:
    """oslo.messaging reads these from `conf`. Before 18.4 it registers them only on cfg.CONF."""
    for name in ("metrics", "tracing"):
        if importlib.util.find_spec(package := f"oslo_messaging._{name}"):
            group, module = f"oslo_messaging_{name}", importlib.import_module(f"{package}.client")
            conf.register_opts(getattr(module, group, ()), group)


def keep_heartbeats_in_our_threads(conf: cfg.ConfigOpts) -> None:
    """Deployment tools turn this on for the API under uWSGI. Under eventlet it deadlocks."""
    if "heartbeat_in_pthread" in conf.oslo_messaging_rabbit:
        conf.set_override("heartbeat_in_pthread", False, "oslo_messaging_rabbit")


def project_of(subnet_request: Any) -> str:
    """Neutron 28 renamed the field."""
    name = "project_id" if hasattr(subnet_request, "project_id") else "tenant_id"
    project_id: str = getattr(subnet_request, name)
    return project_id


def wants_gateway(subnet_request: Any) -> bool:
    """Neutron 26.0 gives a gateway to every subnet that it carves from a pool."""
    return bool(getattr(subnet_request, "set_gateway_ip", True))
