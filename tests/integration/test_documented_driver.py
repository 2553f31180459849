import os
import re
import subprocess
import sys


def test_the_manuals_driver_passes_the_conformance_suite(documented_driver, tmp_path):
    tests = (documented_driver.parent / "source/test_file_ipam.py").read_text()
    (tmp_path / "test_file_ipam.py").write_text(tests)
    result = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", f"--basetemp={tmp_path}/base"],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(documented_driver)},
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stdout
    assert int(re.search(r"(\d+) passed", result.stdout)[1]) >= 35
