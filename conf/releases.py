"""Compatibility with the supported releases of Neutron and the oslo libraries.

Each function detects features rather than versions, because distributions backport changes.
"""

import importlib
import importlib.util
from typing import Any

from oslo_config import cfg


def register_messaging_groups(conf: cfg.ConfigOpts) -> None:
    """Register the metrics and tracing options, which oslo.messaging reads from `conf`.

    Before 18.4, it registers them only on cfg.CONF.
    """
    for name in ("metrics", "tracing"):
        if importlib.util.find_spec(package := f"oslo_messaging._{name}"):
            group, module = f"oslo_messaging_{name}", importlib.import_module(f"{package}.client")
            conf.register_opts(getattr(module, group, ()), group)


def keep_heartbeats_in_our_threads(conf: cfg.ConfigOpts) -> None:
    """Turn off heartbeat_in_pthread, which deadlocks under eventlet.

    Deployment tools turn it on for the API under uWSGI.
    """
    if "heartbeat_in_pthread" in conf.oslo_messaging_rabbit:
        conf.set_override("heartbeat_in_pthread", False, "oslo_messaging_rabbit")


def project_of(subnet_request: Any) -> str:
    """The request's project id. Neutron 28 renamed `tenant_id` to `project_id`."""
    name = "project_id" if hasattr(subnet_request, "project_id") else "tenant_id"
    project_id: str = getattr(subnet_request, name)
    return project_id


def wants_gateway(subnet_request: Any) -> bool:
    """Whether a subnet from a pool gets a gateway. In Neutron 26.0 it always does."""
    return bool(getattr(subnet_request, "set_gateway_ip", True))
