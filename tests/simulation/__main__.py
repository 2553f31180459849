"""python -m tests.simulation [--backend NAME] [--seeds COUNT] [--first SEED] ..."""

import argparse
import collections
import functools
import gc
import multiprocessing
import os
import sys
import time

from tests.simulation.run import WORLDS, run

_LAST_STEPS = 60


def main():
    parser = argparse.ArgumentParser(prog="./run simulate", description="Simulate the agent.")
    parser.add_argument("--backend", choices=WORLDS, default="nsx", help="(default: nsx)")
    parser.add_argument("--seeds", type=int, default=1, help="how many (default: 1)")
    parser.add_argument("--first", type=int, default=0, help="the first of them (default: 0)")
    parser.add_argument("--operations", type=int, default=200, help="of each (default: 200)")
    parser.add_argument("--jobs", type=int, default=os.cpu_count(), help="processes")
    parser.add_argument("--steps", action="store_true", help="print every step, even on success")
    arguments = parser.parse_args()
    if os.environ.get("PYTHONHASHSEED") != "0":  # The order of a set must not differ between runs.
        os.execve(sys.executable, sys.orig_argv, os.environ | {"PYTHONHASHSEED": "0"})

    gc.freeze()
    gc.set_threshold(100_000)  # A run makes millions of short-lived objects.
    seeds = range(arguments.first, arguments.first + arguments.seeds)
    began, failed, judged = time.monotonic(), [], collections.Counter()
    with multiprocessing.Pool(arguments.jobs) as pool:
        one = functools.partial(run, operations=arguments.operations, backend=arguments.backend)
        for result in pool.imap(one, seeds):
            judged.update(result.judged, steps=len(result.steps))
            if arguments.steps or result.failure:
                print(*result.steps[0 if arguments.steps else -_LAST_STEPS :], sep="\n")
            verdict = f"FAILED: {result.failure}" if result.failure else "passed"
            print(f"seed {result.seed} ({result.fingerprint}) {verdict}", flush=True)
            if result.failure:
                failed.append(result.seed)
                again = f"--backend {arguments.backend} --first {result.seed} "
                again += f"--operations {arguments.operations} --steps"
                print(f"For all its steps: ./run simulate {again}")
    counts = ", ".join(f"{count} {name}" for name, count in sorted(judged.items()))
    seconds = time.monotonic() - began
    print(f"{len(seeds) - len(failed)} of {len(seeds)} seeds passed in {seconds:.0f} s: {counts}")
    return bool(failed)


if __name__ == "__main__":
    sys.exit(main())
