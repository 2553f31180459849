from tests.integration.conftest import database_url, documented_driver, netbox, nsx, transport_url

__all__ = ["database_url", "documented_driver", "netbox", "nsx", "transport_url"]
