"""Translating the contract's errors to those that Neutron's `internal` driver raises."""

import contextlib
import logging
from collections.abc import Iterator

from neutron.ipam import exceptions as ipam_exceptions
from neutron_lib import exceptions
from oslo_db import exception as db_exceptions

from ...db.database import DatabaseError
from ...ipam_drivers import errors

LOG = logging.getLogger(__name__)


class IpamUnavailable(exceptions.ServiceUnavailable):
    message = "The IPAM driver failed: %(reason)s"


@contextlib.contextmanager
def as_neutron_errors(*, is_admin: bool = False) -> Iterator[None]:
    try:
        yield
    except (errors.IPAMError, DatabaseError) as error:
        raise _translated(error if is_admin else _for_a_member(error)) from error


def _for_a_member(error: Exception) -> Exception:
    """Hide what the store says of other people's records, and log it."""
    match error:
        case errors.SubnetClash(subnet_id=subnet_id):
            hidden: Exception = errors.SubnetClash(
                subnet_id,
                "its CIDR overlaps another subnet in the IPAM system, which forbids that here. "
                "Choose another CIDR, or ask an administrator to keep this network apart",
            )
        case errors.RecordRefused():
            hidden = errors.RecordRefused(
                "the IPAM system refuses the record. An administrator finds the reason in "
                "neutron-server's log"
            )
        case _:
            return error
    LOG.warning("IPAM refuses a request: %s", error)
    return hidden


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
