"""All of the package loads on this environment's Neutron release and libraries."""

import subprocess
import sys
from importlib import metadata

import pytest

from tools.lab.processes import installed

# Only Alembic can run its env.py.
_IMPORT_ALL = """
import importlib, importlib.metadata, pkgutil, neutron_lsn
from neutron.common import config
config.register_common_config_options()
for module in pkgutil.walk_packages(neutron_lsn.__path__, "neutron_lsn."):
    if module.name != "neutron_lsn.db.migrations.env":
        print(importlib.import_module(module.name).__name__)
for entry_point in importlib.metadata.distribution("neutron-lsn").entry_points:
    entry_point.load()
"""
COMMANDS = metadata.distribution("neutron-lsn").entry_points.select(group="console_scripts")


def test_every_module_and_entry_point_loads():
    command = [sys.executable, "-P", "-c", _IMPORT_ALL]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert "neutron_lsn.plugin.scheduler" in result.stdout.split()


@pytest.mark.parametrize("name", sorted(COMMANDS.names))
def test_each_command_starts(name):
    result = subprocess.run([installed(name), "--help"], capture_output=True, text=True)
    assert (result.returncode, "usage:" in result.stdout) == (0, True), result.stderr
