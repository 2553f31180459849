"""Counting the calls to an IPAM driver, whoever wrote it."""

import threading
from collections import Counter
from typing import Any, cast

from ...ipam_drivers import errors
from ...ipam_drivers.contract import IPAMDriver, IPAMSubnet


class IpamMeter:
    def __init__(self, driver: IPAMDriver) -> None:
        self.driver = cast(IPAMDriver, _Metered(driver, self))
        #: By method, and by "ok", "absent", "refused" or "unreachable".
        self.counts: Counter[tuple[str, str]] = Counter()
        self._lock = threading.Lock()

    def count(self, method: str, outcome: str) -> None:
        with self._lock:
            self.counts[method, outcome] += 1


class _Metered:
    """Stands in for a driver, and for the subnets that it returns."""

    def __init__(self, target: IPAMDriver | IPAMSubnet, meter: IpamMeter) -> None:
        self._target = target
        self._meter = meter

    def __getattr__(self, name: str) -> Any:
        attribute = getattr(self._target, name)

        def call(*arguments: object) -> object:
            try:
                result = attribute(*arguments)
            except Exception as error:
                self._meter.count(name, _outcome(error))
                raise
            self._meter.count(name, "ok")
            return list(map(self._wrap, result)) if name == "list_subnets" else self._wrap(result)

        return call if callable(attribute) else attribute

    def _wrap(self, result: object) -> object:
        return _Metered(result, self._meter) if isinstance(result, IPAMSubnet) else result


def _outcome(error: Exception) -> str:
    if isinstance(error, errors.SubnetNotFound | errors.AddressNotAllocated):
        return "absent"
    return "unreachable" if isinstance(error, errors.IPAMUnreachable) else "refused"
