"""Programs that were written against the last release keep working: its tests are such programs."""

import re
import shutil
import subprocess
import sys

from tests.support import last_release

SAMPLE = "etc/neutron-lsn.conf.sample"
#: With the number of cases of each. Today's suite has every one of these scenarios.
LEFT_OUT = {
    # It expects one malformed port to hold up its whole network.
    "test_events_and_resync.py::test_a_malformed_read_deletes_nothing_and_spares_other_networks": 1,
    # It expects the release's manual to list today's metrics.
    "test_monitoring.py::test_the_manual_lists_every_metric_and_the_alerts_use_no_other": 1,
    # These reach into the internal parts of `Agent`.
    "test_custody.py::test_a_peer_adopts_the_lsn_as_it_is": 2,
    "test_custody.py::test_a_cast_that_waited_in_the_queue": 2,
    "test_custody.py::test_an_agent_whose_heartbeats_are_missed": 2,
    "test_custody.py::test_a_listing_from_before_a_lapse": 2,
    "test_custody.py::test_a_slow_listing_does_not_bring_back": 2,
    "test_custody.py::test_a_slow_bystander_does_not_undo": 5,
    "test_drift.py::test_while_nsx_is_down_what_came_and_went": 1,
    "test_events_and_resync.py::test_a_read_that_was_overtaken": 2,
}

#: Appended to their fake server, which would otherwise crash where a released server refuses.
REFUSING_UNKNOWN_METHODS = """

def _refusing(call):
    def refuse_or_call(self, topic, version, method, /, **arguments):
        if not hasattr(self, method):
            raise NeutronRefused(method, "NoSuchMethod", "Endpoint does not support it")
        return call(self, topic, version, method, **arguments)

    return refuse_or_call


FakeNeutron.call = _refusing(FakeNeutron.call)
"""


def test_the_last_releases_unit_tests_pass_unedited(tmp_path):
    release = last_release.unpack(tmp_path)
    shutil.copy(last_release.ROOT / SAMPLE, release / SAMPLE)
    with (release / "tests/support/fake_neutron.py").open("a") as fake:
        fake.write(REFUSING_UNKNOWN_METHODS)
    command = [sys.executable, "-P", "-m", "pytest", "-n", "2", "-q", "tests/unit"]
    command += [f"--deselect=tests/unit/{test}" for test in LEFT_OUT]
    result = subprocess.run(command, cwd=release, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout[-20_000:] + result.stderr
    expected = 464 - sum(LEFT_OUT.values())
    assert re.search(rf"^{expected} passed", result.stdout, re.M), result.stdout[-2000:]
