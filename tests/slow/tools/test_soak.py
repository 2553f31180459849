"""A short soak, and the proof that it can fail."""

import re
import shutil
import subprocess
import sys

from tests.soak.judge import RULES
from tests.support import last_release
from tools import CLONE


def soak(*arguments):
    return subprocess.run(
        [sys.executable, "-W", "ignore", "-m", "tests.soak", "1", "--minutes", "1", *arguments],
        cwd=CLONE,
        capture_output=True,
        text=True,
    )


def test_a_minute_of_churn_and_faults_costs_no_guest_anything():
    result = soak()
    assert result.returncode == 0, result.stdout + result.stderr
    assert "Seed 1 passes." in result.stdout


def test_the_soak_finds_the_naks_and_the_silence_of_the_last_release(tmp_path):
    last_release.unpack(tmp_path, "2b724cb")  # Skips in a shallow clone.
    result = soak("--release", "2b724cb")
    [logs] = re.findall(r"The logs of seed 1 are in (.*)", result.stdout)
    shutil.rmtree(logs)
    assert result.returncode == 1
    for rule in ("keeps", "answered"):
        assert f"Seed 1 breaks the rule that {RULES[rule]}" in result.stdout, result.stdout
