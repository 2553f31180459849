"""Printing results as Markdown tables."""

import statistics
from collections.abc import Sequence


def spread(values: Sequence[float], unit: str, scale: float = 1) -> str:
    low, middle, high = (scale * f(values) for f in (min, statistics.median, max))
    digits = 2 if middle < 1 else 1 if middle < 100 else 0
    if len(values) == 1:
        return f"{middle:,.{digits}f}{unit}"
    return f"{middle:,.{digits}f}{unit} ({low:,.{digits}f}-{high:,.{digits}f})"


def row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def heading(*cells: str) -> None:
    print()
    row(*cells)
    print("|---" * len(cells) + "|")


def ratios(above: Sequence[float], below: Sequence[float]) -> list[float]:
    """Round by round, since the machine's speed drifts."""
    return [a / b for a, b in zip(above, below, strict=True)]


def verdict(target: str, is_met: bool) -> str:
    return f"{target}: {'met' if is_met else 'MISSED'}"


#: A name, the ratio in each round, and the target.
Ratio = tuple[str, Sequence[float], float]


def judge(at_least: Sequence[Ratio], at_most: Sequence[Ratio]) -> bool:
    judged = [(n, v, f"at least {t}x", statistics.median(v) >= t) for n, v, t in at_least]
    judged += [(n, v, f"at most {t}x", statistics.median(v) <= t) for n, v, t in at_most]
    heading("Ratio", "Measured", "Target")
    for name, values, target, is_met in judged:
        row(name, spread(values, "x"), verdict(target, is_met))
    return all(is_met for *_, is_met in judged)
