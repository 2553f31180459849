"""./run soak SEED [SEED ...]"""

import argparse
import asyncio
import contextlib
import multiprocessing
import multiprocessing.connection
import os
import shutil
import signal
import sys
import tempfile
from pathlib import Path

import pytest

from tests.soak.cloud import Cloud
from tests.soak.judge import QUOTAS, RULES, Judge
from tests.soak.run import Run
from tests.soak.story import Story

_SIGNALS = signal.SIGINT, signal.SIGTERM
_INTERRUPTED = 130


def main():
    parser = argparse.ArgumentParser(
        prog="./run soak",
        description="Run Neutron, two Kea machines, two proxies and two agents under churn and "
        "faults, and judge them by what guests get. It needs root, RabbitMQ and MariaDB.",
    )
    add = parser.add_argument
    add("seeds", nargs="+", type=int, metavar="SEED")
    add("--minutes", type=float, default=5, help="of churn and faults; the default is 5")
    add("--jobs", type=int, default=1, help="seeds that run side by side, such as two a core")
    add("--release", metavar="COMMIT", help="run that commit's package and supplied files instead")
    add("--keep", action="store_true", help="keep the logs of a seed that passes, too")
    options = parser.parse_args()
    if not options.minutes >= 1 or options.jobs < 1:
        parser.error("--minutes and --jobs must be at least 1")
    _on_signals(_interrupt)
    failed = _run_all(options)
    if len(options.seeds) > 1:
        print(f"Failed: {' '.join(map(str, failed))}" if failed else "All seeds pass.")
    return 1 if failed else 0


def _run_all(options):
    """Each seed has a process of its own. Returns those that fail."""
    waiting, running, failed = list(options.seeds), {}, []
    try:
        while waiting or running:
            while waiting and len(running) < options.jobs:
                seed = waiting.pop(0)
                process = multiprocessing.Process(target=_run_one, args=(seed, options))
                process.start()
                running[process.sentinel] = seed, process
            for sentinel in multiprocessing.connection.wait(running):
                seed, process = running.pop(sentinel)
                process.join()
                failed += [seed] if process.exitcode else []
    except KeyboardInterrupt:
        for _, process in running.values():
            process.terminate()
        for _, process in running.values():
            process.join()
        sys.exit(_INTERRUPTED)
    return failed


def _run_one(seed, options):
    os.setpgid(0, 0)  # Ctrl-C must not reach a command that is cleaning up. The parent tells us.
    _on_signals(_interrupt)
    directory, keeps_logs = Path(tempfile.mkdtemp(prefix=f"soak-{seed}-")), True
    print(f"Seed {seed} is starting. Follow it in {directory}/story.log", flush=True)
    try:
        passes = _soak(seed, options, directory)
        keeps_logs = options.keep or not passes
    except (KeyboardInterrupt, asyncio.CancelledError):
        passes, keeps_logs = False, options.keep
    except (pytest.skip.Exception, pytest.fail.Exception) as lack:
        print(str(lack).replace("this test", "The soak"), file=sys.stderr)
        passes = keeps_logs = False
    finally:
        if keeps_logs:
            print(f"The logs of seed {seed} are in {directory}", flush=True)
        else:
            shutil.rmtree(directory)
    sys.exit(0 if passes else 1)


def _soak(seed, options, directory):
    with contextlib.ExitStack() as stack:
        story = Story(stack.enter_context((directory / "story.log").open("w")))
        judge = Judge(seed, story)
        cloud = stack.enter_context(Cloud(directory, story, options.release))
        stack.callback(_on_signals, signal.SIG_IGN)
        asyncio.run(Run(seed, cloud.start(), story, judge).play(options.minutes))
    short = judge.shortfalls(options.minutes)
    lines = [f"Seed {seed} {'FAILS' if judge.broken or short else 'passes'}."]
    lines += [f"  {count:6} times broken: {RULES[rule]}" for rule, count in judge.broken.items()]
    for name in QUOTAS | judge.tried:
        lines.append(f"  {judge.tried[name]:6} {name}" + ": TOO FEW" * (name in short))
    print("\n".join(lines), flush=True)
    return not (judge.broken or short)


def _on_signals(handler):
    for each in _SIGNALS:
        signal.signal(each, handler)


def _interrupt(*_):
    """A second signal must not cut the cleaning short."""
    _on_signals(signal.SIG_IGN)
    raise KeyboardInterrupt


if __name__ == "__main__":
    sys.exit(main())
