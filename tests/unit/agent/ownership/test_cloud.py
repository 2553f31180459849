import types

import pytest

from neutron_lsn.agent.ownership.cloud import Cloud
from neutron_lsn.backend.errors import RetryLater
from neutron_lsn.model.cloud_id import CloudId
from neutron_lsn.model.sides import AgentMode


def test_a_pass_that_began_under_another_id_neither_writes_nor_settles_the_id():
    reported = CloudId("ours")
    neutron = types.SimpleNamespace(
        mode=AgentMode.COMBINED, cloud_facts=lambda: types.SimpleNamespace(cloud_id=reported)
    )
    cloud = Cloud(neutron, records=None, on_change=lambda new, old: None, needs_plugin=True)
    read_under, reported = cloud.id(), CloudId("of an empty database")
    cloud.refresh()
    with pytest.raises(RetryLater, match="has changed"):
        cloud.require_same(read_under)
    reported = read_under
    cloud.refresh()
    cloud.require_same(read_under)
    assert cloud.id() == read_under
