"""The proxy's tests, with the oldest and the newest HAProxy that the manual allows on the PATH."""

import os
import shlex
import subprocess
import sys

import pytest

from tools.lab.debian import command, run, unpacked
from tools.lab.haproxy import SHIPPED
from tools.lab.network.guest import require_data_plane


@pytest.mark.parametrize(
    ("suites", "lowest", "highest"),
    [(["bookworm"], (2, 6), (2, 6)), (["sid", "experimental"], (3, 4), (99, 0))],
    ids=["oldest", "newest"],
)
def test_the_proxys_tests_pass(tmp_path, suites, lowest, highest):
    require_data_plane()
    remedy = f"HAProxy of Debian's {suites[-1]}"
    root = unpacked(f"haproxy-{suites[-1]}", suites, ["-t", suites[-1], "haproxy"], remedy)
    (haproxy := tmp_path / "haproxy").write_text(
        f'#!/bin/sh\nexec {shlex.join(map(str, command(root, "haproxy")))} "$@"\n'
    )
    haproxy.chmod(0o755)
    release = run(haproxy, "-v").split()[2].partition("-")[0]
    assert lowest <= tuple(map(int, release.split(".")[:2])) <= highest
    files = [f"tests/integration/haproxy/test_haproxy{each}.py" for each in ("", "_file")]
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", f"--basetemp={tmp_path / 't'}", *files],
        cwd=SHIPPED.parents[1],
        env=os.environ | {"PATH": f"{tmp_path}:{os.environ['PATH']}"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout[-8000:]
