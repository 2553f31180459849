"""Installed from a wheel and from a git URL, every command works outside the checkout."""

import configparser
import json
import os
import re
import shlex
import shutil
import subprocess
import sys

import pytest

from neutron_lsn.kea.api.working_copy import COPY
from tests.support.clouds.kea_cloud import KeaCloud
from tools import CLONE
from tools.lab.deployment import AgentProcess
from tools.lab.waiting import soon

SETUP = configparser.ConfigParser()
SETUP.read(CLONE / "setup.cfg")
VERSION = SETUP["metadata"]["version"]
ENTRY_POINTS = {
    group: [line.split()[0] for line in lines.strip().splitlines()]
    for group, lines in SETUP["options.entry_points"].items()
}


def run(*command, cwd, **variables):
    environment = {k: v for k, v in os.environ.items() if k != "PYTHONPATH"} | variables
    result = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.fixture(params=["wheel", "git"])
def prefix(request, tmp_path):
    """Of what is committed. The source is gone by the time that a command runs."""
    source, prefix = tmp_path / "source", tmp_path / "prefix"
    run("git", "clone", "--quiet", CLONE, source, cwd=tmp_path)
    run(sys.executable, "-m", "venv", prefix, cwd=tmp_path)
    pip, wanted = prefix / "bin/pip", f"git+file://localhost{source}"
    if request.param == "wheel":
        run(pip, "wheel", "--quiet", "--no-deps", source, cwd=tmp_path)
        [wheel] = tmp_path.glob("*.whl")
        wanted = wheel.as_uri()
    run(pip, "install", "--quiet", f"neutron-lsn[mysql] @ {wanted}", cwd=tmp_path)
    shutil.rmtree(source)
    return prefix


@pytest.fixture(scope="module")
def cloud(tmp_path_factory):
    with KeaCloud(tmp_path_factory.mktemp("cloud")) as cloud:
        yield cloud.start()


def test_every_command_works(prefix, cloud, tmp_path, monkeypatch):
    for program in ENTRY_POINTS["console_scripts"]:
        assert VERSION in run(prefix / "bin" / program, "--version", cwd=tmp_path)
    shipped = {file.name for file in (prefix / "share/neutron-lsn").iterdir()}
    assert shipped == {file.name for file in (CLONE / "etc").iterdir()} - {"config-generator.conf"}

    own, working = prefix / "share/neutron-lsn/kea-dhcp4.conf", tmp_path / "working.conf"
    run(prefix / "bin/neutron-lsn-kea-prepare", own, working, cwd=tmp_path)
    assert json.loads(working.read_text())["Dhcp4"]["shared-networks"][0]["name"] == COPY

    cloud.agent.stop()
    (folder := tmp_path / "conf.d").mkdir()
    shutil.copy(cloud.agent.config_file, folder)
    with monkeypatch.context() as patch:
        patch.setattr("tools.lab.deployment.installed", lambda name: prefix / "bin" / name)
        cloud.agent = AgentProcess(tmp_path, config_files=[cloud.agent.config_file])
    cloud.agent.wait_for_log(" networks; we host")
    link = cloud.lab.add_link()
    subnet = cloud.add_subnet(cloud.add_provider_network(link, name="web"), link.cidr, name="four")
    port, used = cloud.add_ready_instance(subnet), set()

    def manage(command):
        used.add(command.split()[0])
        program = prefix / "bin/neutron-nsx-manage", "--config-dir", folder
        credentials = {"OS_AUTH_TYPE": "none", "OS_ENDPOINT": cloud.neutron.url}
        return run(*program, *shlex.split(command), cwd=tmp_path, **credentials)

    manage("db-sync")
    assert "FAILED" not in manage("check")
    assert "The port is served." in manage(f"port-report {port['mac_address']}")
    for scope in ("--network web", "--subnet four"):
        assert port["id"] in manage(f"ipam-list {scope}")
    assert link.cidr in manage("ipam-usage")
    for audit in ("ipam-sync", "net-sync"):
        assert json.loads(manage(f"{audit} -f json")) == []
    assert '"web","lsn"' in manage("net-report -f csv")
    assert "moved" in manage("net-rollback web")
    soon(lambda: cloud.stock.has_host(subnet["network_id"], port))
    assert "moved" in manage("net-migrate web")
    recording = shutil.copy(CLONE / "examples/tenant-day/events.jsonl", tmp_path)
    assert "hosts" in manage(f"replay {recording}")
    cloud_id = re.search(r"the cloud's id is (\w+)", manage("check"))[1]
    assert f"is now {cloud_id}" in manage(f"new-cloud-id --restore {cloud_id}")
    assert "socket" in manage("proxy-forget --help")
    assert used == set(ENTRY_POINTS["neutron_lsn.commands"])
    cloud.clear()
