"""Programs that were written against the last release keep working: its tests are such programs."""

import re
import shutil
import subprocess
import sys

from tests.support import last_release

SAMPLE = "etc/neutron-lsn.conf.sample"


def test_the_last_releases_unit_tests_pass_unedited(tmp_path):
    release = last_release.unpack(tmp_path)
    shutil.copy(last_release.ROOT / SAMPLE, release / SAMPLE)
    command = [sys.executable, "-P", "-m", "pytest", "-n", "2", "-q", "tests/unit"]
    result = subprocess.run(command, cwd=release, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout[-20_000:] + result.stderr
    assert re.search(r"^464 passed", result.stdout, re.M), result.stdout[-2000:]
