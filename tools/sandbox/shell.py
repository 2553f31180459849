"""The file that points a second terminal at the sandbox."""

import shlex
from pathlib import Path

from tools.lab.processes import installed

from .places import RC_FILE


def write_rc(directory: Path, endpoint: str, agent_config: Path) -> None:
    commands = {
        "openstack": [installed("openstack")],
        "neutron-nsx-manage": [installed("neutron-nsx-manage"), f"--config-file={agent_config}"],
    }
    (folder := directory / "bin").mkdir()
    for name, command in commands.items():
        (folder / name).write_text(f'#!/bin/sh\nexec {shlex.join(command)} "$@"\n')
        (folder / name).chmod(0o755)
    RC_FILE.write_text(f"""\
# Written by ./run sandbox, and removed when it stops.
# The variables of a real cloud go first, so that no command here can reach that cloud.
unset $(env | sed -n 's/^\\(OS_[A-Za-z0-9_]*\\)=.*/\\1/p') OS_CLOUD
export OS_AUTH_TYPE=none OS_ENDPOINT={endpoint}
export no_proxy="127.0.0.1,${{no_proxy:-${{NO_PROXY:-localhost}}}}"
export PATH={shlex.quote(str(folder))}:"$PATH"
""")
