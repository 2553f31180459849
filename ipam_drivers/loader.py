"""Finding a driver by the name in `ipam_driver`."""

import stevedore

from .contract import IPAMDriver
from .errors import BrokenDriver, UnknownDriver

NAMESPACE = "neutron_lsn.ipam_drivers"
REFERENCE_DRIVER = "lsn_sql"


def load_driver_class(name: str | None) -> type[IPAMDriver]:
    """Load the named driver. No name, or neutron.conf's `internal`, means the reference driver."""
    if not name or name == "internal":
        name = REFERENCE_DRIVER
    failures: dict[str, BaseException] = {}
    manager: stevedore.NamedExtensionManager[IPAMDriver] = stevedore.NamedExtensionManager(
        NAMESPACE,
        [name],
        on_load_failure_callback=lambda _, point, error: failures.update({point.name: error}),
        on_missing_entrypoints_callback=None,
    )
    if name in failures:
        raise BrokenDriver(f"{name!r} is installed but does not load: {failures[name]!r}")
    if name not in manager:
        known = ", ".join(sorted(manager.entry_points_names()))
        raise UnknownDriver(f"{name!r} is not an IPAM driver; the installed ones are: {known}")
    driver = manager[name].plugin
    if not (isinstance(driver, type) and issubclass(driver, IPAMDriver)):
        raise UnknownDriver(f"{name!r} is not a subclass of IPAMDriver")
    return driver
