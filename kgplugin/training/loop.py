"""The one training loop: a wall-clock budget, validation at intervals, the best checkpoint, and an early stop."""

import math
from collections.abc import Callable, Mapping
from statistics import fmean
from typing import Any

import msgspec
from torch import Tensor

from kgplugin.clock import clock
from kgplugin.errors import KgError
from kgplugin.evaluation.ranking import Protocol, Questions, confidence_metrics, rank, ranking_metrics
from kgplugin.graph.graph import Graph
from kgplugin.graph.splits import Split
from kgplugin.graph.vocabulary import Alignment
from kgplugin.models.protocol import Model, Predictor
from kgplugin.progress import Progress
from kgplugin.training.distributed import stepper

_VALIDATION_SHARE = 0.08  # of the time
_SAMPLE_SHARE = 0.004  # of the whole budget, for one validation
_MOST_QUESTIONS = 4000
_NOISE = 0.15  # the spread of a change in reciprocal rank between two equally good checkpoints
_PATIENCE = 4  # validations without a gain, over which the training time has also grown by half
_GAIN, _NEAR = 0.001, 0.01  # of MRR
_COOL_DOWN = 0.25  # of the training so far: the time in which a schedule runs out after a plateau
_FINAL_STRETCH = 0.6


class Budget:
    """The wall-clock time of a whole job."""

    def __init__(self, seconds: float, progress: Progress) -> None:
        self.seconds, self.progress = seconds, progress
        self._began = clock.now()

    @property
    def spent(self) -> float:
        return clock.now() - self._began

    @property
    def left(self) -> float:
        return max(self.seconds - self.spent, 0.0)

    def report(self, message: str | None = None) -> None:
        self.progress.report(self.spent / self.seconds, message)


def validation_questions(split: Split) -> Questions:
    return Questions.of(split.valid, split.known, Protocol(filter_by_qualifiers=len(split.valid.qualifiers) > 0))


class Run:
    """One model's training, which can be advanced several times. Between calls the model holds its best weights."""

    def __init__(self, model: Model, split: Split, seed: int, budget: Budget) -> None:
        self.model, self.split, self.budget = model, split, budget
        self.trainer = model.trainer(split.train, seed)
        self.trainer.match_missingness(split.valid)
        self._graph, self._seed = split.train, seed
        self.steps = 0
        self.seconds = 0.0  # spent in steps
        self.elapsed = 0.0  # how far the method's schedule has run
        self.converged = False
        self.best: dict[str, Any] = {}  # the validation scores of `best_weights`
        self.best_weights: Mapping[str, Tensor] = {}
        self.history: list[tuple[float, float]] = []  # (seconds, merit)
        self.after_validation: Callable[[], None] = lambda: None
        self._questions = validation_questions(split)
        self.sample_size = 0
        self.merit = self._plateau_merit = -math.inf
        self._plateau_began, self._stale = 0.0, 0
        self._validation_seconds = 0.0

    def predictor(self) -> Predictor:
        return self.model.eval().bind(self.split.train, Alignment.identity(self.split.train))

    def recent_gain(self) -> float:
        """What the second half of the training so far has added to the validation score."""
        earlier = [merit for seconds, merit in self.history if seconds <= self.seconds / 2]
        return self.merit - max(earlier, default=0.0)

    def again_on(self, fold: Split) -> "Run":
        """A new model with these settings, trained on another split for as long as this one took to near its best."""
        seconds, model = self.seconds_to_near_best(), self.model
        fresh = model.create(fold.train, seconds, msgspec.to_builtins(model.settings)).to(self.predictor().device)
        run = Run(fresh, fold, self._seed, self.budget)
        end = clock.now() + seconds
        run._train(end, end, 1.0)
        return run

    def seconds_to_near_best(self) -> float:
        return next((seconds for seconds, merit in self.history if merit >= self.merit - _NEAR), self.seconds)

    def advance(self, seconds: float, until: float = 1.0) -> None:
        """Train for at most `seconds`, validation included, while the method's schedule runs on to `until`."""
        deadline = clock.now() + seconds
        if self.elapsed >= 0.99:
            self.elapsed = until / 2
        self.converged, self._stale = False, 0
        try:
            if self.steps and not self.best_weights:
                self._validate([])
            while not self.trainer.finished:
                interval = max(self._validation_seconds / _VALIDATION_SHARE, min(self.seconds / 6, seconds / 10), 0.1)
                end = deadline - self._validation_seconds
                if self._on_plateau():
                    self.converged, until = True, 1.0
                    end = min(end, clock.now() + _COOL_DOWN * self.seconds)
                last = self.converged or clock.now() + 1.5 * interval > end
                self._validate(self._train(end if last else clock.now() + interval, end, until))
                if last or clock.now() > end:
                    break
            if not self.best_weights:
                self._validate([])
            self.converged |= self.trainer.finished
        finally:
            if self.best_weights:
                self.model.load_state_dict(self.best_weights)

    def finish_on(self, graph: Graph, seconds: float) -> None:
        """Run the end of the schedule again on other statements, without validation."""
        end, state = clock.now() + seconds, self.trainer.state()
        self.trainer, self.elapsed = self.model.trainer(graph, self.steps), _FINAL_STRETCH
        self.trainer.load_state(state)
        self._graph, self._seed = graph, self.steps
        self._train(end, end, 1.0)

    def _train(self, stop: float, end: float, until: float) -> list[float]:
        """Take steps until `stop`, at the pace at which the schedule reaches `until` at `end`."""
        self.model.train()
        losses: list[float] = []
        step = stepper(self.model, self.trainer, self._graph, self.split.valid, self._seed)
        now = clock.now()
        while not self.trainer.finished and (now < stop or not losses):
            self.budget.report()
            losses.append(step(self.elapsed))
            if not math.isfinite(losses[-1]):
                raise KgError(f"Training {self.model.method} diverged. Try a lower learning rate in its settings.")
            took = clock.now() - now
            self.elapsed += (until - self.elapsed) * min(took / max(end - now, 1e-9), 1.0)
            self.seconds += took
            self.steps += 1
            now += took
        return losses

    def _validate(self, losses: list[float]) -> None:
        began = clock.now()
        scores: dict[str, Any] = {"loss": fmean(losses)} if losses else {}
        if len(self._questions):
            scores |= self._scores()
            merit = scores["wmrr"] - 5 * scores["mse"] if "mse" in scores else scores["mrr"]
        else:
            merit = -0.1 * math.log(max(scores.get("loss", 1.0), 0.01))
        # The end of a schedule is usually the best, so it yields only to a lead that is more than luck.
        leeway = _NOISE / math.sqrt(max(self.sample_size, 1)) if self.elapsed > 0.95 else 0.0
        if merit >= self.merit - leeway or not len(self._questions):
            self.merit, self.best = merit, scores
            self.best_weights = {name: value.clone() for name, value in self.model.state_dict().items()}
        self.history.append((self.seconds, merit))
        self._stale += 1
        if merit > self._plateau_merit + _GAIN:
            self._plateau_merit, self._plateau_began, self._stale = merit, self.seconds, 0
        self._validation_seconds = clock.now() - began
        method = self.model.method
        self.budget.progress.record(method=method, seconds=round(self.budget.spent, 1), steps=self.steps, **scores)
        self.budget.report(f"{method}: " + (f"validation MRR {scores['mrr']:.3f}" if "mrr" in scores else "training"))
        self.after_validation()

    def _scores(self) -> dict[str, Any]:
        """Always on the same questions: as many as the first validation could afford."""
        predictor, progress = self.predictor(), self.budget.progress
        if self.sample_size:
            ranks = rank(predictor, self._questions, self.sample_size, progress=progress)
        else:
            rank(predictor, self._questions, 1)  # builds the indexes that later validations find ready
            ranks = rank(
                predictor, self._questions, _MOST_QUESTIONS, max(_SAMPLE_SHARE * self.budget.seconds, 0.2), progress
            )
            self.sample_size = len(ranks)
        return ranking_metrics(ranks) | confidence_metrics(predictor, self._questions, ranks)

    def _on_plateau(self) -> bool:
        return (
            self.steps >= self.trainer.fewest_steps
            and self._stale >= _PATIENCE
            and self.seconds > 1.5 * self._plateau_began
        )
