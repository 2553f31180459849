"""The comparison with Neutron's own driver, on further seeds."""

import pytest

from tests.integration.ipam_drivers.test_ipam_differential import (
    servers,
    test_no_refusal_or_rollback_leaves_a_record_behind,
    test_statuses_error_types_gateways_and_pools_are_the_same,
    transcripts,
)

__all__ = [
    "servers",
    "test_no_refusal_or_rollback_leaves_a_record_behind",
    "test_statuses_error_types_gateways_and_pools_are_the_same",
    "transcripts",
]


@pytest.fixture(scope="module")
def seeds():
    return {"internal": (3, 4), "lsn_sql": (3, 4), "file": (3,)}
