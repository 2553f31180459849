"""What is slow to fetch or to build is kept under .cache."""

import contextlib
import fcntl

from tools import CLONE


@contextlib.contextmanager
def cache_folder(name):
    """No other process has it meanwhile."""
    folder = CLONE / ".cache" / name
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield folder


def cached(name, fill):
    """The folder of that name. `fill(folder)` is called unless an earlier call has completed."""
    with cache_folder(name) as folder:
        if not (folder / "complete").exists():
            fill(folder)
            (folder / "complete").touch()
    return folder
