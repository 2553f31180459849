"""Earlier releases of neutron-lsn, out of git's history."""

import subprocess
import sys
from pathlib import Path

import pytest

from tools import CLONE
from tools.lab.processes import uv

#: The commit of each release whose stored data must open, the oldest first.
RELEASES = ("6f1b8f7", "2b724cb")


def unpack(directory, commit):
    """Skips even in CI, where a clone may well be shallow."""
    try:
        archive = subprocess.run(["git", "archive", commit], cwd=CLONE, capture_output=True)
    except FileNotFoundError:
        pytest.skip("this test needs git, to read the last release")
    if archive.returncode:
        pytest.skip(f"this clone lacks the release {commit}; try git fetch --unshallow")
    subprocess.run(["tar", "--extract", "--directory", directory], input=archive.stdout, check=True)
    return directory


def install(directory, commit=RELEASES[0]):
    """Returns the variables with which a process runs the release instead of this package."""
    source, target = directory / "source", directory / "installed"
    source.mkdir()
    uv("pip", "install", "--no-deps", "--target", target, unpack(source, commit))
    where = "import neutron_lsn.agent as package; print(package.__file__)"
    environment = {"PYTHONPATH": str(target)}
    found = subprocess.check_output([sys.executable, "-P", "-c", where], env=environment, text=True)
    assert Path(found).is_relative_to(target)
    return environment
