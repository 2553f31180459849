"""Where the sandbox keeps what is not in its temporary directory."""

import contextlib
import os
import subprocess
from pathlib import Path

from tools import CLONE

VENV = CLONE / ".venv/sandbox"
#: The file to source. Its path never changes, so that the manual can name it.
RC_FILE = VENV / "rc"


def return_to_owner() -> None:
    """After `sudo ./run sandbox`, the clone's owner must still be able to use `./run`."""
    owner = CLONE.stat()
    if os.geteuid() != 0 or owner.st_uid == 0:
        return
    shared = [VENV.parent, CLONE / ".cache"]
    for folder in shared:
        with contextlib.suppress(FileNotFoundError):
            os.lchown(folder, owner.st_uid, owner.st_gid)
    if ours := list(filter(Path.exists, [VENV, CLONE / ".cache/kea", *CLONE.glob("*.egg-info")])):
        subprocess.run(["chown", "-hR", f"{owner.st_uid}:{owner.st_gid}", *ours], check=False)
