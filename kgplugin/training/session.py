"""One training from start to end: share the time, blend, calibrate, evaluate, and learn the held-out edges last."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any, Self

import msgspec
import numpy as np
import torch

from kgplugin.catalog import archive
from kgplugin.catalog.record import Member, Recipe, Record
from kgplugin.catalog.trained_model import Head, TrainedModel, bind_heads, read_split, restore_model, split_tensors
from kgplugin.clock import clock
from kgplugin.errors import Cancelled
from kgplugin.evaluation.drift import statements_by_type
from kgplugin.evaluation.report import evaluate_links
from kgplugin.graph.splits import Split, find_twins
from kgplugin.graph.tensors import choose_device
from kgplugin.graph.vocabulary import Alignment, Vocabulary
from kgplugin.inference.bounded import MOST_ENTITIES_UNBOUNDED
from kgplugin.inference.calibration.fit import calibrate
from kgplugin.inference.calibration.reliability import Reliability
from kgplugin.models.registry import AUTO, model_class
from kgplugin.training.auto.scheduling import share_time
from kgplugin.training.auto.selection import Choice, choose
from kgplugin.training.cross_fitting import gather_samples, wants_folds
from kgplugin.training.loop import Budget, Run
from kgplugin.training.planning import plan, settings_of

# Shares of the budget for what follows the training proper, and the most seconds that each can use.
_BLENDING, _CALIBRATION, _JUDGING, _SAVING = (0.08, 90), (0.05, 40), (0.03, 30), (0.03, 10)
_CALIBRATION_IN_REGIONS = 0.2, 60
_FOLDS, _SHORTEST_WITH_FOLDS = (0.25, 120), 20
_FINAL_PASS = 0.08
_CHECKPOINT_SECONDS = 60.0
_FEWEST_STEPS = 30


class Checkpoint(msgspec.Struct, rename="camel"):
    recipe: Recipe
    members: list[Member]
    projection: dict[str, Any] | None
    notes: list[str]


class Session:
    def __init__(
        self,
        split: Split,
        recipe: Recipe,
        budget: Budget,
        projection: dict[str, Any] | None = None,
        notes: Sequence[str] = (),
    ) -> None:
        self.split, self.recipe, self.budget, self.projection = split, recipe, budget, projection
        self.notes = list(notes)  # on how the graph was read
        self.runs: dict[str, Run] = {}
        self._device = choose_device(recipe.device)
        self._keep_checkpoint: Callable[[bytes], None] | None = None
        self._checkpoint_due = clock.now() + _CHECKPOINT_SECONDS

    @classmethod
    def resumed(cls, content: bytes, what: str, budget: Budget, device: str | None = None) -> Self:
        """Carry on from a checkpoint, with the statements and the split that it began on."""
        document, tensors = archive.decode(content, what)
        with archive.reading(what):
            saved, split = msgspec.convert(document, Checkpoint), read_split(tensors)
            models = [restore_model(member.method, member.settings, tensors) for member in saved.members]
        recipe = msgspec.structs.replace(
            saved.recipe, minutes=budget.seconds / 60, device=device or saved.recipe.device
        )
        session = cls(split, recipe, budget, saved.projection, saved.notes)
        for member, model in zip(saved.members, models, strict=True):
            run = session.runs[member.method] = Run(
                model.to(session._device), split, recipe.seed + member.steps, budget
            )
            run.trainer.load_state(archive.section(tensors, f"trainers/{member.method}"))
            run.steps, run.seconds, run.elapsed = member.steps, member.seconds, min(member.elapsed, 0.5)
            run.after_validation = session._checkpoint_if_due
        return session

    def train(self, keep_checkpoint: Callable[[bytes], None] | None = None) -> TrainedModel:
        self._keep_checkpoint = keep_checkpoint
        split, recipe, budget = self.split, self.recipe, self.budget
        methods, notes = plan(recipe, split.train)
        held_out = len(split.valid_ids) + len(split.test_ids) > 0
        final_pass = held_out and (not split.supplied if recipe.final_pass is None else recipe.final_pass)
        final_pass = final_pass and any(model_class(method).needs_keys for method in methods)
        judged = len(split.test_ids) > 0 and not split.supplied
        steps = [self._calibration_step, _SAVING, *[_BLENDING] * (recipe.method == AUTO), *[_JUDGING] * judged]
        reserved = sum(map(self._seconds, steps)) + final_pass * _FINAL_PASS * budget.seconds
        reserved += wants_folds(split) * self._fold_seconds()
        try:
            share_time(self.runs, methods, self._start, budget.left - reserved, budget)
            choice = self._choose()
            heads, reliability = self._calibrate(choice)
            report = self._judge(choice, heads)
        except Cancelled:
            self._checkpoint()
            raise
        self._checkpoint()
        if final_pass:
            self._final_pass([self.runs[method] for method in choice.kept if self.runs[method].model.needs_keys])
        if len(self.runs) < len(methods):
            notes.append(f"There was no time to try {', '.join(m for m in methods if m not in self.runs)}.")
        if hurried := [m for m in choice.kept if self.runs[m].steps < _FEWEST_STEPS and not self.runs[m].converged]:
            notes.append(f"{', '.join(hurried)} had barely begun to learn. Give the training more minutes.")
        if reliability is None:
            notes.append("Too few edges could be held out to calibrate on, so confidences are only rough guides.")
        known = split.train if split.supplied else split.graph
        record = Record(
            recipe=recipe,
            members=self._members(choice.kept),
            trained_at=datetime.now(UTC).isoformat(timespec="seconds"),
            seconds=round(budget.spent, 1),
            nodes=known.num_entities,
            statements_by_type=statements_by_type(known),
            qualifiers=self._qualifiers_used(choice),
            validation=choice.validation,
            notes=self.notes + notes + choice.notes,
            fallback=choice.fallback,
            report=report,
            reliability=reliability,
            projection=self.projection,
        )
        models = {method: self.runs[method].model.eval() for method in choice.kept}
        return TrainedModel(record, models, heads, Vocabulary.of(split.graph), split)

    def _seconds(self, step: tuple[float, float]) -> float:
        """Short budgets give a larger share, since a small sample is too noisy to fit on."""
        share, most = step
        return min(max(share * self.budget.seconds, min(2 * share * self.budget.seconds, 2.0)), most)

    def _allowance(self, step: tuple[float, float]) -> float:
        """More than was reserved, if the training stopped early."""
        return min(max(self._seconds(step), self.budget.left / 4), step[1])

    @property
    def _calibration_step(self) -> tuple[float, float]:
        return _CALIBRATION_IN_REGIONS if self.split.graph.num_entities > MOST_ENTITIES_UNBOUNDED else _CALIBRATION

    def _fold_seconds(self) -> float:
        """A very short budget has no time for even one."""
        share, most = _FOLDS
        return min(share * self.budget.seconds, most) if self.budget.seconds >= _SHORTEST_WITH_FOLDS else 0.0

    def _start(self, method: str, seconds: float, changes: Mapping[str, Any]) -> Run:
        self.budget.report(f"{method}: preparing")
        torch.manual_seed(self.recipe.seed)
        model = model_class(method).create(
            self.split.train, max(seconds, 1.0), {**changes, **settings_of(self.recipe, method)}
        )
        run = Run(model.to(self._device), self.split, self.recipe.seed, self.budget)
        run.after_validation = self._checkpoint_if_due
        return run

    def _choose(self) -> Choice:
        if self.recipe.method == AUTO:
            self.budget.report("Blending")
            return choose(self.runs, self._allowance(_BLENDING), self.budget.progress)
        method = self.recipe.method
        return Choice((Head((method,)),), [method], None, self.runs[method].best, [])

    def _calibrate(self, choice: Choice) -> tuple[tuple[Head, ...], Reliability | None]:
        """The reliability is that of the last head, which completion uses."""
        self.budget.report("Calibrating")
        seconds, fold_seconds = 0.7 * self._allowance(self._calibration_step), 0.9 * self._fold_seconds()
        samples = gather_samples(self.runs, choice, seconds, fold_seconds, self.recipe.seed)
        fits = [calibrate(sample, self.split.graph.num_relations, self.recipe.completeness) for sample in samples]
        heads = tuple(replace(head, calibration=fit[0]) for head, fit in zip(choice.heads, fits, strict=True))
        return heads, fits[-1][1]

    def _judge(self, choice: Choice, heads: tuple[Head, ...]) -> dict[str, Any]:
        split = self.split
        if split.supplied:
            return {}
        self.budget.report("Judging")
        twins = [twin.describe(split.graph.types) for twin in find_twins(split.graph)]
        if not len(split.test_ids):
            triples = len(split.graph.adjacency) // 2
            advice = "Add more facts, or give test statements of your own."
            return {
                "twins": twins,
                "notes": [
                    f"The graph is too small to judge: its {triples:,} facts leave too few to hold out. {advice}"
                ],
            }
        models = {method: self.runs[method].model for method in choice.kept}
        predictor = bind_heads(models, heads, choice.fallback, split.train, Alignment.identity(split.train))
        report = evaluate_links(
            predictor, split.test, split.graph, None, 0.7 * self._allowance(_JUDGING), self.budget.progress
        )
        if twins:
            report["notes"].append(
                "Twin facts were held out together, so none of the test facts is given away by its twin."
            )
        return report | {"twins": twins}

    def _final_pass(self, runs: list[Run]) -> None:
        """A method that keeps a vector for each node knows only the edges that it has trained on."""
        total = sum(run.seconds for run in runs)
        seconds = min(self.budget.left - self._seconds(_SAVING), 0.2 * total)
        for run in runs:
            if seconds > 0:
                self.budget.report(f"{run.model.method}: learning the held-out edges")
                run.finish_on(self.split.known, seconds * run.seconds / total)

    def _qualifiers_used(self, choice: Choice) -> list[str]:
        qualifiers = self.split.train.qualifiers
        if len(qualifiers) and any(self.runs[method].predictor().uses_qualifiers for method in choice.kept):
            return [qualifiers.names[name] for name in np.unique(qualifiers.name).tolist()]
        return []

    def _members(self, used: list[str]) -> list[Member]:
        return [
            Member(
                method,
                msgspec.to_builtins(run.model.settings),
                round(run.seconds, 1),
                run.steps,
                run.elapsed,
                run.converged,
                run.best,
                method in used,
            )
            for method, run in self.runs.items()
        ]

    def _checkpoint_if_due(self) -> None:
        if (began := clock.now()) > self._checkpoint_due:
            self._checkpoint()
            self._checkpoint_due = clock.now() + max(_CHECKPOINT_SECONDS, 30 * (clock.now() - began))

    def _checkpoint(self) -> None:
        if not self._keep_checkpoint or not any(run.steps or run.trainer.finished for run in self.runs.values()):
            return
        tensors = split_tensors(self.split)
        for method, run in self.runs.items():
            tensors |= archive.prefixed(f"members/{method}", run.best_weights or run.model.state_dict())
            tensors |= archive.prefixed(f"trainers/{method}", run.trainer.state())
        self._keep_checkpoint(
            archive.encode(
                Checkpoint(self.recipe, self._members(list(self.runs)), self.projection, self.notes), tensors
            )
        )
