"""Catching Kea in the middle of a save, which in a small cloud takes less than a millisecond."""

import asyncio
import contextlib
import fcntl
import signal

_PATIENCE_TICKS = 600


@contextlib.asynccontextmanager
async def interrupted(daemon, kept):
    """Yields whether Kea has begun to save, within 30 s. The caller must then kill it.

    A lease on each configuration file holds Kea up as it opens one to write. Afterwards that file
    is cut to the share `kept` of its length, as the kill would have left it a moment later.
    """
    with contextlib.ExitStack() as stack:
        files = {}
        for path in daemon.folder.iterdir():
            if path.is_file() and f'"Dhcp{daemon.version}"'.encode() in path.read_bytes():
                file = files[path] = stack.enter_context(path.open("rb"))
                fcntl.fcntl(file, fcntl.F_SETSIG, signal.SIGURG)  # The default would end us.
                with contextlib.suppress(BlockingIOError):  # It is being written right now.
                    fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_RDLCK)
        leased = {path: file for path, file in files.items() if _is_held(file)}
        for _ in range(_PATIENCE_TICKS):
            if opened := [path for path, file in leased.items() if not _is_held(file)]:
                break
            await asyncio.sleep(0.05)
        yield bool(opened)
    for path in opened:
        whole = path.read_bytes()
        path.write_bytes(whole[: int(len(whole) * kept)])


def _is_held(file):
    return fcntl.fcntl(file, fcntl.F_GETLEASE) == fcntl.F_RDLCK
