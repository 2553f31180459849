"""The command line."""

import argparse
import os
import signal
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from .files import Files
from .syntax import Unreadable

_NAME = "neutron-lsn-kea-prepare"
_RELOADS = 5


def main(arguments: Sequence[str] | None = None) -> int:
    options = _parser().parse_args(arguments)
    files = Files(options.own_file, options.working_file)
    try:
        source = _reload(files, options.reload) if options.reload else files.prepare().source
    except (Unreadable, OSError) as error:
        print(f"{_NAME}: {error}", file=sys.stderr)
        return 1
    print(f"{options.working_file} holds {source}")
    return 0


def _reload(files: Files, pid: int) -> str:
    """Until Kea has the signal, it may save its old settings over the new ones. So look again."""
    began = time.monotonic()
    outcome = files.prepare(for_reload=True)
    # A save that has begun takes Kea about as long as reading one has taken us.
    source, patience = outcome.source, 1 + time.monotonic() - began
    for _ in range(_RELOADS):
        os.kill(pid, signal.SIGHUP)
        if not outcome.was_replaced:
            return source
        time.sleep(patience)
        outcome = files.prepare(for_reload=True)
        if not outcome.was_replaced:
            return source
    raise Unreadable("Kea keeps saving its old settings; see its log for why it refuses the new")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog=_NAME,
        description="Leave in WORKING_FILE what Kea should start from: its last whole save, or "
        "OWN_FILE if that is new or was edited.",
    )
    add = parser.add_argument
    add("own_file", metavar="OWN_FILE", type=Path, help="your configuration, which is only read")
    add("working_file", metavar="WORKING_FILE", type=Path, help="the file to start Kea on")
    add("--reload", metavar="PID", type=_pid, help="then have this running Kea read it")
    add("--version", action=_Version, nargs=0, help="show the version, and exit")
    return parser


def _pid(text: str) -> int:
    """To `kill`, 0 and negative numbers mean many processes."""
    if not (text.isdecimal() and 0 < int(text) < 2**31):
        raise argparse.ArgumentTypeError(f"{text!r} is not the id of a process")
    return int(text)


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: Any, **__: Any) -> None:
        from importlib import metadata

        print(metadata.version("neutron-lsn"))
        parser.exit()
