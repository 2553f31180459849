import os
import re
import shutil
import subprocess
import sys

import pytest


@pytest.mark.parametrize(("example", "least"), [("driver", 35), ("backend", 20)])
def test_the_manuals_example_passes_its_conformance_suite(request, tmp_path, example, least):
    installed = request.getfixturevalue(f"documented_{example}")
    [tests] = installed.parent.glob("source/test_*.py")
    shutil.copy(tests, tmp_path)
    result = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", f"--basetemp={tmp_path}/base"],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(installed)},
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stdout
    assert int(re.search(r"(\d+) passed", result.stdout)[1]) >= least
