from tests.integration.conftest import (
    cloud_with_proxies,
    database_url,
    documented_driver,
    netbox,
    nsx,
    transport_url,
)

__all__ = [
    "cloud_with_proxies",
    "database_url",
    "documented_driver",
    "netbox",
    "nsx",
    "transport_url",
]
