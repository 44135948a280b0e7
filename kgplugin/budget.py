"""The time that a job may take, and a log of what that time allowed, from which the job can be repeated."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from math import inf

from kgplugin.clock import clock
from kgplugin.progress import Progress

Log = dict[str, list[int]]
_ALL = -1


class Budget:
    """A job's time. An untimed one never runs out, so nothing that the job does depends on the machine's load."""

    def __init__(
        self,
        seconds: float,
        progress: Progress,
        timed: bool = True,
        replayed: Mapping[str, Sequence[int]] | None = None,
    ) -> None:
        """`replayed` is the `log` of an earlier job, whose decisions this one follows."""
        self.seconds, self.progress, self.timed = seconds, progress, timed
        self.log: Log = {}
        self.steps_taken = self.steps_planned = 0  # the measure of progress when untimed
        self._replayed = {name: iter(values) for name, values in (replayed or {}).items()}
        self._began = clock.now()

    def now(self) -> float:
        return clock.now() if self.timed else self._began

    @property
    def spent(self) -> float:
        return clock.now() - self._began

    @property
    def left(self) -> float:
        return max(self.seconds - (self.now() - self._began), 0.0)

    @contextmanager
    def paused(self) -> Iterator[None]:
        """The enclosed work is not counted."""
        began = clock.now()
        yield
        self._began += clock.now() - began

    def report(self, message: str | None = None) -> None:
        done = self.spent / self.seconds if self.timed else 0.9 * self.steps_taken / max(self.steps_planned, 1)
        self.progress.report(done, message)

    def recall(self, name: str) -> int | None:
        """The next decision of this name in the job that is being repeated."""
        return next(self._replayed.get(name, iter(())), None)

    def note(self, name: str, value: int) -> None:
        self.log.setdefault(name, []).append(int(value))

    def decide(self, name: str, value: int) -> int:
        """`value`, unless a repeated job decided otherwise here."""
        recalled = self.recall(name)
        self.note(name, value := value if recalled is None else recalled)
        return value

    def allowance(self, name: str, seconds: float) -> "Allowance":
        return Allowance(seconds, self, name)


class Allowance:
    """Part of a budget, for work on a sample that grows until the time is up."""

    def __init__(self, seconds: float = inf, budget: Budget | None = None, name: str = "") -> None:
        self.budget, self._name = budget or Budget(inf, Progress()), name
        self._deadline = self.budget.now() + seconds

    @classmethod
    def unlimited(cls, progress: Progress | None = None) -> "Allowance":
        return cls(inf, Budget(inf, progress or Progress()))

    @property
    def left(self) -> float:
        return self._deadline - self.budget.now()

    def share(self, fraction: float) -> "Allowance":
        """That much of the time that is left."""
        return Allowance(fraction * max(self.left, 0.0), self.budget, self._name)

    def has_time(self, seconds: float = 0.0) -> bool:
        return bool(self.budget.decide(f"{self._name}/continued", self.left >= seconds))

    def batches(self, count: int, largest: int, first: int = 2) -> Iterator[slice]:
        """Growing slices of range(count), until the time is up. Their sizes never depend on the clock."""
        recalled, done = self.budget.recall(self._name), 0
        stop = count if recalled in (None, _ALL) else min(count, recalled or 0)
        while done < stop and (not done or self.left >= 0):
            self.budget.progress.check()
            start, done = done, min(done + min(first + done // 3, largest), stop)
            yield slice(start, done)
        self.budget.note(self._name, _ALL if done == count else done)
