"""Finding a driver by the name in `ipam_driver`."""

from ..conf import entry_points
from .contract import IPAMDriver
from .errors import BrokenDriver, UnknownDriver

NAMESPACE = "neutron_lsn.ipam_drivers"
REFERENCE_DRIVER = "lsn_sql"


def load_driver_class(name: str | None) -> type[IPAMDriver]:
    """Load the named driver. No name, or neutron.conf's `internal`, means the reference driver."""
    if not name or name == "internal":
        name = REFERENCE_DRIVER
    try:
        return entry_points.load_class(NAMESPACE, name, IPAMDriver, "an IPAM driver")  # type: ignore[type-abstract]
    except entry_points.DoesNotLoad as error:
        raise BrokenDriver(str(error)) from error
    except entry_points.Unusable as error:
        raise UnknownDriver(str(error)) from error
