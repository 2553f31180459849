"""The seeds that CI runs."""

import re
import subprocess
import sys

from tools import CLONE

SEEDS = 20


def simulate(*arguments):
    command = [sys.executable, "-m", "tests.simulation", "--jobs", "2", *map(str, arguments)]
    result = subprocess.run(command, cwd=CLONE, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def test_the_fixed_seeds_pass_and_give_each_invariant_something_to_judge():
    summary = simulate("--seeds", SEEDS).splitlines()[-1]
    assert summary.startswith(f"{SEEDS} of {SEEDS} seeds passed")
    for subject in ("identities", "ready reports", "withdrawals"):
        assert int(re.search(rf"(\d+) {subject}", summary)[1]) > SEEDS
    assert int(re.search(r"(\d+) outdated reports", summary)[1]) > 0


def test_the_fixed_seeds_pass_with_kea():
    # A withdrawal is judged only while no proxy fails, and the first 20 seeds have too few.
    summary = simulate("--backend", "kea", "--first", 20, "--seeds", SEEDS).splitlines()[-1]
    assert summary.startswith(f"{SEEDS} of {SEEDS} seeds passed")
    for subject in (
        "deletions",
        "ready reports",
        "subnets",
        "identities at ready",
        "withdrawals",
        "answers",
    ):
        assert int(re.search(rf"(\d+) {subject}", summary)[1]) > SEEDS


def test_a_seed_takes_the_same_steps_alone_and_after_other_seeds():
    def fingerprint(*arguments):
        return re.search(r"^seed 2 \((\w+)\)", simulate("--operations", 50, *arguments), re.M)[1]

    assert fingerprint("--first", 2) == fingerprint("--seeds", 3, "--jobs", 1)
