"""Tests that every IPAM driver must pass. They need pytest.

Subclass DriverConformance in a test module, and give it a fixture named `driver`.
"""

import pytest

pytest.register_assert_rewrite(f"{__name__}.addresses", f"{__name__}.subnets")

from .addresses import AddressConformance  # noqa: E402 (after the line above, or it has no effect)
from .subnets import SubnetConformance  # noqa: E402


class DriverConformance(SubnetConformance, AddressConformance):
    """The fixture `driver` is a driver without a subnet pool. Its store need not be empty."""
