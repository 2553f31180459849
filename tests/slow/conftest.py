from tests.integration.conftest import database_url, netbox, nsx, transport_url

__all__ = ["database_url", "netbox", "nsx", "transport_url"]
