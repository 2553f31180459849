"""The options of the IPAM driver `netbox`."""

from typing import Any

from oslo_config import cfg

NETBOX: list[cfg.Opt[Any]] = [
    cfg.StrOpt("url", help="The address of NetBox."),
    cfg.StrOpt("token", secret=True, help="An API token."),
]
