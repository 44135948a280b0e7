"""Where a training stands in its learning-rate schedule, step by step.

Positions are whole numbers up to `END`, so that a timed training can be written down and followed again exactly.
"""

from collections.abc import Iterable, Iterator
from itertools import chain, repeat

from kgplugin.budget import Budget

END = 200
Runs = list[tuple[int, int]]  # (position, steps taken there)


def by_steps(steps: int, start: float = 0.0) -> Iterator[int]:
    return (round(END * (start + (1 - start) * step / steps)) for step in range(steps))


def by_clock(budget: Budget, start: float, until: float, stop: float, end: float) -> Iterator[int]:
    """At least one step, and more up to the time `stop`, at the pace that reaches `until` at the time `end`."""
    began = now = budget.now()
    while True:
        yield round(END * (start + (until - start) * min((now - began) / max(end - began, 1e-9), 1.0)))
        if (now := budget.now()) >= stop:
            return


def expand(runs: Iterable[tuple[int, int]]) -> Iterator[int]:
    return chain.from_iterable(repeat(position, steps) for position, steps in runs)


def extend(runs: Runs, position: int) -> None:
    if runs and runs[-1][0] == position:
        runs[-1] = position, runs[-1][1] + 1
    else:
        runs.append((position, 1))
