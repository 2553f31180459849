"""A ready report and a change of its port take turns, on databases with real concurrency."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from tools.lab.servers import empty_database


@pytest.mark.parametrize("kind", ["mariadb", "postgresql"])
def test_an_old_report_never_lifts_the_block_of_a_concurrent_reattachment(kind):
    pytest.importorskip("neutron")
    with empty_database(kind) as url:
        command = [sys.executable, "-m", "tests.support.plugin.ready_races", url]
        run = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    statuses = json.loads(run.stdout)
    assert len(statuses) == 5
    assert statuses == {race: ["DOWN", "ACTIVE"] for race in statuses}
