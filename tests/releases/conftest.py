from tests.integration.conftest import netbox

__all__ = ["netbox"]
