"""Translating the contract's errors to those that Neutron's `internal` driver raises."""

import contextlib
from collections.abc import Iterator

from neutron.ipam import exceptions as ipam_exceptions
from neutron_lib import exceptions
from oslo_db import exception as db_exceptions

from ...db.database import DatabaseError
from ...ipam_drivers import errors


class IpamUnavailable(exceptions.ServiceUnavailable):
    message = "The IPAM driver failed: %(reason)s"


@contextlib.contextmanager
def as_neutron_errors() -> Iterator[None]:
    try:
        yield
    except (errors.IPAMError, DatabaseError) as error:
        raise _translated(error) from error


def _translated(error: Exception) -> Exception:
    translated: Exception
    match error:
        case errors.SubnetNotFound(subnet_id=subnet_id):
            translated = exceptions.SubnetNotFound(subnet_id=subnet_id)
        case errors.PoolContended(subnet_id=subnet_id):
            full = ipam_exceptions.IpAddressGenerationFailure(subnet_id=subnet_id)
            translated = db_exceptions.RetryRequest(full)
        case errors.PoolExhausted(subnet_id=subnet_id):
            translated = ipam_exceptions.IpAddressGenerationFailure(subnet_id=subnet_id)
        case errors.AddressTaken(address=address, subnet_id=subnet_id):
            translated = ipam_exceptions.IpAddressAlreadyAllocated(ip=address, subnet_id=subnet_id)
        case errors.AddressOutsideSubnet(address=address, subnet_id=subnet_id):
            translated = ipam_exceptions.InvalidIpForSubnet(ip=address, subnet_id=subnet_id)
        case errors.AddressError() | errors.SubnetClash():
            translated = exceptions.InvalidInput(error_message=str(error))
        case errors.InvalidSubnetRequest():
            translated = ipam_exceptions.InvalidSubnetRequest(reason=str(error))
        case errors.PrefixUnavailable():
            translated = exceptions.SubnetAllocationError(reason=str(error))
        case errors.SubnetExists():  # Another worker has just imported it.
            translated = db_exceptions.RetryRequest(IpamUnavailable(reason=str(error)))
        case _:
            translated = IpamUnavailable(reason=str(error))
    return translated
