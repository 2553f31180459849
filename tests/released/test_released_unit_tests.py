"""Programs that were written against the last release keep working: its tests are such programs."""

import re
import shutil
import subprocess
import sys

from tests.support import last_release

SAMPLE = "etc/neutron-lsn.conf.sample"
#: Today's suite has the scenario of each.
LEFT_OUT = [
    # It expects one malformed port to hold up its whole network.
    "test_events_and_resync.py::test_a_malformed_read_deletes_nothing_and_spares_other_networks",
    # It expects the release's manual to list today's metrics.
    "test_monitoring.py::test_the_manual_lists_every_metric_and_the_alerts_use_no_other",
]


def test_the_last_releases_unit_tests_pass_unedited(tmp_path):
    release = last_release.unpack(tmp_path)
    shutil.copy(last_release.ROOT / SAMPLE, release / SAMPLE)
    command = [sys.executable, "-P", "-m", "pytest", "-n", "2", "-q", "tests/unit"]
    command += [f"--deselect=tests/unit/{test}" for test in LEFT_OUT]
    result = subprocess.run(command, cwd=release, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout[-20_000:] + result.stderr
    assert re.search(rf"^{464 - len(LEFT_OUT)} passed", result.stdout, re.M), result.stdout[-2000:]
