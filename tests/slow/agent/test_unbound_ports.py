"""A stock server sleeps over each unbound instance port that is reported to it."""

from tools.lab.neutron.counted_cloud import CountedCloud
from tools.lab.waiting import eventually


def test_they_hold_up_no_other_tenant_and_are_all_reported(tmp_path):
    with CountedCloud(tmp_path, plugin=False) as cloud:
        ours, theirs = cloud.start().add_network(1), cloud.add_network(1)
        cloud.settle()
        cloud.add_instances(theirs, 20, project_id="b2" * 16)
        assert cloud.time_a_boot(ours) < 15
        assert cloud.blocked()
        eventually(lambda: not cloud.blocked(), timeout=100, pause=0.5)
        assert "did not answer" not in cloud.agent.log
