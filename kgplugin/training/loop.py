"""The one training loop: validation at intervals, the best checkpoint, and an early stop."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import islice
from statistics import fmean
from typing import Any

import msgspec
from torch import Tensor

from kgplugin.budget import Allowance, Budget
from kgplugin.catalog.record import Phase
from kgplugin.clock import clock
from kgplugin.errors import KgError
from kgplugin.evaluation.ranking import Protocol, Questions, confidence_metrics, rank_questions
from kgplugin.evaluation.ranks import ranking_metrics
from kgplugin.graph.graph import Graph
from kgplugin.graph.splits import Split
from kgplugin.graph.vocabulary import Alignment
from kgplugin.models.protocol import Model, Predictor
from kgplugin.training import schedule
from kgplugin.training.distributed import new_trainer, stepper

_VALIDATION_SHARE = 0.08  # of the time
_SAMPLE_SHARE = 0.004  # of the whole budget, for one validation
_MOST_QUESTIONS = 4000
_COUNTED_QUESTIONS, _COUNTED_VALIDATIONS = 400, 2  # in a training by steps
_NOISE = 0.15  # the spread of a change in reciprocal rank between two equally good checkpoints
_PATIENCE = 4  # validations without a gain, over which the training time has also grown by half
_GAIN, _NEAR = 0.001, 0.01  # of MRR
_COOL_DOWN = 0.25  # of the training so far: the time in which a schedule runs out after a plateau
_FINAL_STRETCH = 0.6


def validation_questions(split: Split) -> Questions:
    return Questions.of(split.valid, split.known, Protocol(filter_by_qualifiers=len(split.valid.qualifiers) > 0))


class TrainingLoop:
    """One model's training, which can be advanced several times. Between calls the model holds its best weights."""

    def __init__(
        self,
        model: Model,
        split: Split,
        seed: int,
        budget: Budget,
        on_validation: Callable[[], None] = lambda: None,
        target: Sequence[str] | None = None,
    ) -> None:
        self.model, self.split, self.budget = model, split, budget
        self._on_validation, self._target = on_validation, target
        self._new_trainer(split.train, seed)
        self.steps = 0
        self.seconds = 0.0  # spent in steps
        self.elapsed = 0.0  # how far the method's schedule has run
        self.converged = False
        self.phases: list[Phase] = []
        self.best: dict[str, Any] = {}  # the validation scores of `best_weights`
        self.best_weights: Mapping[str, Tensor] = {}
        self.history: list[tuple[int, float]] = []  # (steps, merit)
        self._questions = validation_questions(split)
        self.sample_size = 0
        self.merit = self._plateau_merit = -math.inf
        self._plateau_began, self._stale = 0.0, 0
        self._validation_seconds = 0.0

    def predictor(self) -> Predictor:
        return self.model.eval().bind(self.split.train, Alignment.identity(self.split.train))

    def recent_gain(self) -> float:
        """What the second half of the training so far has added to the validation score."""
        return self.merit - max((merit for steps, merit in self.history if steps <= self.steps / 2), default=0.0)

    def steps_to_near_best(self) -> int:
        return next((steps for steps, merit in self.history if merit >= self.merit - _NEAR), self.steps)

    def advance(self, seconds: float, until: float = 1.0) -> None:
        """Train for at most `seconds`, validation included, while the method's schedule runs on to `until`."""
        now, deadline = self.budget.now, self.budget.now() + seconds
        if self.elapsed >= 0.99:
            self.elapsed = until / 2
        self.converged, self._stale = False, 0
        self._begin_phase()
        try:
            if self.steps and not self.best_weights:
                self._validate([])
            while not self.trainer.finished:
                interval = max(self._validation_seconds / _VALIDATION_SHARE, min(self.seconds / 6, seconds / 10), 0.1)
                end = deadline - self._validation_seconds
                if self._on_plateau():
                    self.converged, until = True, 1.0
                    end = min(end, now() + _COOL_DOWN * self.seconds)
                last = self.converged or now() + 1.5 * interval > end
                stop = end if last else now() + interval
                self._validate(self._train(schedule.by_clock(self.budget, self.elapsed, until, stop, end)))
                if last or now() > end:
                    break
        finally:
            self._end_phase()
        if not self.best_weights:
            self._validate([])

    def take_steps(self, steps: int) -> None:
        """Run a whole schedule in this many steps, however long they take."""
        positions = schedule.by_steps(steps, self.elapsed)
        self.sample_size = min(len(self._questions), _COUNTED_QUESTIONS)
        self._begin_phase()
        try:
            for _ in range(_COUNTED_VALIDATIONS):
                losses = self._train(islice(positions, -(-steps // _COUNTED_VALIDATIONS)))
                if losses or not self.best_weights:
                    self._validate(losses)
        finally:
            self._end_phase()

    def replay(self, phases: Sequence[Phase], sample_size: int) -> None:
        """Take the steps of an earlier training, and keep the weights of the same ones."""
        for phase in phases:
            if phase.seed is not None:
                self.restart(phase.seed, self.trainer.state())
            positions = schedule.expand(phase.schedule)
            self._begin_phase()
            self._train(islice(positions, max(phase.kept - self.steps, 0)))
            self._keep()
            try:
                self._train(positions)
            finally:
                self._end_phase()
        self.sample_size = min(len(self._questions), sample_size)
        self._validate([])

    def restart(self, seed: int, state: Mapping[str, Tensor]) -> None:
        """Carry on with a new trainer that has an earlier one's `state`."""
        self._new_trainer(self.split.train, seed)
        self.trainer.load_state(state)
        self.phases.append(Phase([], self.steps, seed))

    def again_on(self, fold: Split, steps: int, seed: int) -> "TrainingLoop":
        """A new model with these settings, trained on another split without validation."""
        model = self.model
        fresh = model.create(fold.train, self.budget.seconds, msgspec.to_builtins(model.settings), seed)
        loop = TrainingLoop(fresh.to(self.predictor().device), fold, seed, self.budget, target=self._target)
        loop._begin_phase()
        loop._train(schedule.by_steps(steps))
        return loop

    def finish_on(self, graph: Graph, steps: int) -> None:
        """Run the end of the schedule again on other statements, without validation."""
        state = self.trainer.state()
        self._new_trainer(graph, self.steps)
        self.trainer.load_state(state)
        self._begin_phase()
        self._train(schedule.by_steps(steps, _FINAL_STRETCH))
        self.steps -= sum(count for _, count in self.phases.pop().schedule)

    def _new_trainer(self, graph: Graph, seed: int) -> None:
        self._graph, self._seed = graph, seed
        self.trainer = new_trainer(self.model, graph, self.split.valid, seed, self._target)

    def _begin_phase(self) -> None:
        self.phases.append(Phase([], self.steps))

    def _end_phase(self) -> None:
        self.converged |= self.trainer.finished
        if self.best_weights:
            self.model.load_state_dict(self.best_weights)

    def _keep(self) -> None:
        self.best_weights = {name: value.clone() for name, value in self.model.state_dict().items()}
        self.phases[-1].kept = self.steps

    def _train(self, positions: Iterable[int]) -> list[float]:
        self.model.train()
        losses: list[float] = []
        step = stepper(self.model, self.trainer, self._graph, self.split.valid, self._seed, self._target)
        phase = self.phases[-1]
        for position in positions:
            if self.trainer.finished:
                break
            self.budget.report()
            began, self.elapsed = clock.now(), position / schedule.END
            losses.append(step(self.elapsed))
            if not math.isfinite(losses[-1]):
                raise KgError(f"Training {self.model.method} diverged. Try a lower learning rate in its settings.")
            schedule.extend(phase.schedule, position)
            self.seconds += clock.now() - began
            self.steps += 1
            self.budget.steps_taken += 1
            if not self.best_weights:
                phase.kept = self.steps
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
            if losses or not self.best_weights:
                self._keep()
        self.history.append((self.steps, merit))
        self._stale += 1
        if merit > self._plateau_merit + _GAIN:
            self._plateau_merit, self._plateau_began, self._stale = merit, self.seconds, 0
        self._validation_seconds = clock.now() - began
        method = self.model.method
        self.budget.progress.record(method=method, seconds=round(self.budget.spent, 1), steps=self.steps, **scores)
        self.budget.report(f"{method}: " + (f"validation MRR {scores['mrr']:.3f}" if "mrr" in scores else "training"))
        self._on_validation()

    def _scores(self) -> dict[str, Any]:
        """Always on the same questions: as many as the first validation could afford."""
        predictor, progress = self.predictor(), self.budget.progress
        if self.sample_size:
            ranks = rank_questions(predictor, self._questions, self.sample_size, Allowance.unlimited(progress))
        else:
            rank_questions(predictor, self._questions, 1)  # builds the indexes that later validations find ready
            allowance = Allowance(max(_SAMPLE_SHARE * self.budget.seconds, 0.2), Budget(math.inf, progress))
            ranks = rank_questions(predictor, self._questions, _MOST_QUESTIONS, allowance)
            self.sample_size = len(ranks)
        return ranking_metrics(ranks) | confidence_metrics(predictor, self._questions, ranks)

    def _on_plateau(self) -> bool:
        return (
            self.steps >= self.trainer.fewest_steps
            and self._stale >= _PATIENCE
            and self.seconds > 1.5 * self._plateau_began
        )
