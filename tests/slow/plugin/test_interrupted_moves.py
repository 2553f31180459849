"""Moves that fail or are killed after each of their steps, as real guests see them."""

import pytest

from tests.integration.plugin.test_combined import (
    cloud,
    running,
    test_a_migration_killed_after_a_step_keeps_serving_and_a_rerun_finishes,
    test_a_migration_that_fails_after_a_step_is_undone,
    test_a_rollback_that_fails_after_a_step_is_undone,
)
from tools.lab.neutron.api_process import STEPS, STEPS_BACK

__all__ = [
    "cloud",
    "running",
    "test_a_migration_killed_after_a_step_keeps_serving_and_a_rerun_finishes",
    "test_a_migration_that_fails_after_a_step_is_undone",
    "test_a_rollback_that_fails_after_a_step_is_undone",
]


@pytest.fixture(params=STEPS)
def step(request):
    return request.param


@pytest.fixture(params=STEPS_BACK)
def step_back(request):
    return request.param
