"""`./run sandbox` with the simulator, and its ways to end. tests/integration has it with Kea."""

import json
import os
import shutil
import signal
import subprocess
import sys

import pytest

from tests.support.sandbox import sandbox
from tools import CLONE
from tools.lab.waiting import soon

pytestmark = pytest.mark.timeout(1200)


def test_the_simulator_holds_the_port_and_a_part_that_dies_is_named(tmp_path):
    with sandbox(tmp_path, "--simulator") as running:
        running.wait_until_ready()
        assert "is a simulation" in running.log
        for command in running.printed_commands():
            running.type(command)
        port = json.loads(running.type("openstack port show guest-1 -f json"))
        held = f"holds {port['fixed_ips'][0]['ip_address']} for {port['mac_address']}"
        soon(lambda: held in running.news_of("guest-1"))

        running.type("neutron-nsx-manage net-migrate legacy")
        soon(lambda: "holds 10.0.0." in running.news_of("old-guest"))
        running.type("neutron-nsx-manage net-rollback legacy")
        soon(lambda: "is the stock agent's" in running.news_of("old-guest"))

        second = subprocess.run([CLONE / "run", "sandbox"], capture_output=True, text=True)
        assert (second.returncode, "already runs" in second.stderr) == (1, True)
        running.type("neutron-nsx-manage port-report guest-1")

        processes = running.processes()
        [agent] = [pid for pid, command in processes.items() if "/neutron-lsn-agent" in command]
        os.kill(agent, signal.SIGKILL)
        assert running.wait() == 1
        _, _, log = running.log.partition("neutron-lsn-agent has died. Its log ends:\n")
        assert "neutron_lsn." in log
        assert running.leftovers(processes) == []


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_during_the_start_leaves_nothing(tmp_path, signal_number):
    with sandbox(tmp_path) as running:
        running.wait_for_line("Starting a private RabbitMQ")
        soon(lambda: any("beam.smp" in command for command in running.processes().values()))
        running.end_with(signal_number)


def test_even_sigkill_leaves_nothing(tmp_path):
    with sandbox(tmp_path) as running:
        running.wait_for_line("Starting a private RabbitMQ")
        soon(lambda: any("beam.smp" in command for command in running.processes().values()))
        processes = running.processes()
        running.kill()
        soon(lambda: running.leftovers(processes) == [])


def test_a_part_that_does_not_start_is_named_with_its_output(tmp_path):
    (broken := tmp_path / "mariadb-install-db").write_text("#!/bin/sh\necho disk full\nexit 1\n")
    broken.chmod(0o755)
    with sandbox(tmp_path, "--simulator", PATH=f"{tmp_path}:{os.environ['PATH']}") as running:
        running.wait_for_line("Starting a private RabbitMQ")
        processes = running.processes()
        assert running.wait() == 1
        assert "MariaDB did not start. Its log ends:\n    disk full\n" in running.log
        assert "Traceback" not in running.log
        assert running.leftovers(processes) == []


def test_it_first_says_in_one_message_what_to_install(tmp_path):
    (tmp_path / "dirname").symlink_to(shutil.which("dirname"))
    with sandbox(tmp_path, "--simulator", PATH=str(tmp_path), PYTHON=sys.executable) as running:
        assert running.wait() == 1
        assert running.log == (
            "The sandbox needs programs that this machine lacks. On Debian, as root:\n\n"
            "    apt-get install --no-install-recommends mariadb-server rabbitmq-server\n\n"
            "`./run demo` needs none of this.\n"
        )
