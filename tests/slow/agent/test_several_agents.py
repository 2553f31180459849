"""Two agents and their failover, on a neutron-server without the plugin."""

import pytest

# In the order in which they run: the first two need agents that no fault has touched.
# isort: off
from tests.integration.agent.test_several_agents import (
    cloud,
    test_networks_are_spread_and_each_agent_counts_its_own,
    test_taking_a_network_off_one_agent_for_another_deletes_nothing,
    test_a_killed_agents_networks_are_adopted_and_it_comes_back_without_them,
    test_a_paused_agent_writes_nothing_to_the_networks_that_it_has_lost,
)
# isort: on

__all__ = [
    "cloud",
    "test_a_killed_agents_networks_are_adopted_and_it_comes_back_without_them",
    "test_a_paused_agent_writes_nothing_to_the_networks_that_it_has_lost",
    "test_networks_are_spread_and_each_agent_counts_its_own",
    "test_taking_a_network_off_one_agent_for_another_deletes_nothing",
]


@pytest.fixture(scope="module")
def server_config():
    return ""
