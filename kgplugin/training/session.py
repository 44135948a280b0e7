"""One training from start to end: share the time, blend, calibrate, test, and learn the held-out edges last."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any, Self

import msgspec
import numpy as np

from kgplugin.budget import Allowance, Budget
from kgplugin.catalog import archive
from kgplugin.catalog.record import Member, Phase, Recipe, Record, Selection, Trace
from kgplugin.catalog.trained_model import TrainedModel, read_split, restore_model
from kgplugin.clock import clock
from kgplugin.errors import Cancelled, InputError
from kgplugin.evaluation.drift import statements_by_type
from kgplugin.evaluation.report import evaluate_links
from kgplugin.graph.arrays import Floats
from kgplugin.graph.graph import Graph
from kgplugin.graph.merging import with_properties_of
from kgplugin.graph.properties.table import LABELS
from kgplugin.graph.splits import Split
from kgplugin.graph.statistics.leakage import without_identifying_qualifiers
from kgplugin.graph.statistics.twins import find_twins
from kgplugin.graph.tensors import choose_device
from kgplugin.graph.vocabulary import Vocabulary
from kgplugin.inference.calibration.fit import Known, calibrate
from kgplugin.inference.calibration.reliability import Reliability, TypeCompleteness
from kgplugin.inference.columns import is_large
from kgplugin.inference.ensemble import Assembly, Ensemble
from kgplugin.inference.new_nodes import NewNodeFit
from kgplugin.kernels.probe import device_note
from kgplugin.models.registry import AUTO, PROPERTIES, model_class
from kgplugin.progress import Progress
from kgplugin.training.auto.scheduling import share_time
from kgplugin.training.auto.selection import Choice, choose
from kgplugin.training.checkpoint import Checkpoint
from kgplugin.training.cross_fitting import gather_sample, wants_folds
from kgplugin.training.loop import TrainingLoop
from kgplugin.training.new_nodes import fit_new_nodes
from kgplugin.training.planning import plan, settings_of
from kgplugin.training.properties import encode_texts, wanted_properties, with_usable_properties, worth_notes
from kgplugin.training.repeat import trace_of

# Shares of the budget for what follows the training proper, and the most seconds that each can use.
_BLENDING, _CALIBRATION, _TESTING, _SAVING = (0.08, 90), (0.08, 60), (0.03, 30), (0.03, 10)
_CALIBRATION_IN_REGIONS = 0.2, 60
_NEW_NODES, _WORTH = (0.04, 30), (0.02, 15)
_FOLDS, _SHORTEST_WITH_FOLDS = (0.25, 120), 20
_FINAL_PASS, _MOST_FINAL_STEPS = 0.08, 0.2  # of the budget, and of a member's steps
_CHECKPOINT_SECONDS = 60.0
_FEWEST_STEPS = 30


def budget_for(recipe: Recipe, progress: Progress, original: Record | None = None) -> Budget:
    """`original` is the model that the training repeats."""
    device_note(recipe.device)  # compiles a kernel, which must not use up the budget
    replayed = trace_of(original).log if original else None
    return Budget(60 * recipe.minutes, progress, timed=not (original or recipe.steps), replayed=replayed)


class Session:
    def __init__(
        self,
        split: Split,
        recipe: Recipe,
        budget: Budget,
        projection: dict[str, Any] | None = None,
        notes: Sequence[str] = (),
        original: Record | None = None,
        earlier: Mapping[str, TypeCompleteness] | None = None,
    ) -> None:
        """`original` is the model that this repeats. `earlier` is the completeness found by the one it replaces."""
        self._earlier = dict(trace_of(original).earlier if original else earlier or {})
        graph, left_out = without_identifying_qualifiers(split.graph)
        split = replace(split, graph=graph) if left_out else split
        split, unused = with_usable_properties(split, recipe)
        if recipe.encoder:
            with budget.paused():
                unused += encode_texts(split, recipe.encoder, budget.progress)
        self.split, self.recipe, self.budget, self.projection = split, recipe, budget, projection
        self.notes = list(dict.fromkeys([*notes, *left_out, *unused]))  # on how the graph was read
        self.loops: dict[str, TrainingLoop] = {}
        self._original = original
        self._device = choose_device(recipe.device)
        self._keep_checkpoint: Callable[[bytes], None] | None = None
        self._checkpoint_due = clock.now() + _CHECKPOINT_SECONDS

    @classmethod
    def resumed(
        cls,
        content: bytes,
        what: str,
        budget: Budget,
        device: str | None = None,
        current: Callable[[Checkpoint], Graph | None] = lambda saved: None,
    ) -> Self:
        """Carry on from a checkpoint, with the statements and the split that it began on.

        A checkpoint holds no properties. They come from the `current` graph.
        """
        document, tensors = archive.decode(content, what)
        with archive.reading(what):
            saved, split = msgspec.convert(document, Checkpoint), read_split(tensors)
            models = [restore_model(member.method, member.settings, tensors) for member in saved.members]
        if wanted_properties(saved.recipe) != [] and (graph := current(saved)):
            split = replace(split, graph=with_properties_of(split.graph, graph))
        elif any(model.property_names for model in models):
            raise InputError(f"{what} was trained with the nodes' properties. Give a graph that has them as 'graph'.")
        changes = {"minutes": budget.seconds / 60, "steps": None, "device": device or saved.recipe.device}
        recipe = msgspec.structs.replace(saved.recipe, **changes)
        session = cls(split, recipe, budget, saved.projection, saved.notes)
        for member, model in zip(saved.members, models, strict=True):
            loop = TrainingLoop(
                model.to(session._device), split, recipe.seed, budget, session._checkpoint_if_due, recipe.target
            )
            loop.steps, loop.seconds, loop.elapsed = member.steps, member.seconds, min(member.elapsed, 0.5)
            loop.phases = saved.phases.get(member.method, [])
            loop.restart(recipe.seed + member.steps, archive.section(tensors, f"trainers/{member.method}"))
            session.loops[member.method] = loop
        return session

    def train(self, keep_checkpoint: Callable[[bytes], None] | None = None) -> TrainedModel:
        self._keep_checkpoint = keep_checkpoint
        split, recipe, budget = self.split, self.recipe, self.budget
        methods, notes = plan(
            recipe, split.train, [m.method for m in self._original.members] if self._original else None
        )
        held_out = len(split.valid_ids) + len(split.test_ids) > 0
        final_pass = held_out and (not split.supplied if recipe.final_pass is None else recipe.final_pass)
        final_pass = final_pass and any(model_class(method).needs_keys for method in methods)
        notes += filter(None, [device_note(recipe.device)])
        try:
            self._train_members(methods, budget.left - self._reserved(final_pass, PROPERTIES in methods))
            choice = self._choose()
            kept = choice.selection.kept
            new_nodes, worth = self._check_properties(choice)
            assembly, reliability = self._calibrate(choice)
            assembly = replace(assembly, later=choice.later, new_nodes=new_nodes)
            report, ranks = self._test(kept, assembly)
        except Cancelled:
            self._checkpoint()
            raise
        self._checkpoint()
        if final_pass:
            self._final_pass([self.loops[method] for method in kept if self.loops[method].model.needs_keys])
        if len(self.loops) < len(methods):
            notes.append(f"There was no time to try {', '.join(m for m in methods if m not in self.loops)}.")
        if hurried := [m for m in kept if self.loops[m].steps < _FEWEST_STEPS and not self.loops[m].converged]:
            notes.append(f"{', '.join(hurried)} had barely begun to learn. Give the training more minutes.")
        if reliability is None:
            notes.append("Too few edges could be held out to calibrate on, so confidences are only rough guides.")
        known = split.train if split.supplied else split.graph
        record = Record(
            recipe=recipe,
            members=self._members(kept),
            trained_at=datetime.now(UTC).isoformat(timespec="seconds"),
            seconds=round(budget.spent, 1),
            nodes=known.num_entities,
            statements_by_type=statements_by_type(known),
            qualifiers=self._qualifiers_used(kept),
            validation=choice.validation,
            notes=self.notes + notes + choice.notes + worth,
            features=sorted({name for method in kept for name in self.loops[method].model.property_names}),
            fallback=choice.selection.fallback,
            report=report,
            reliability=reliability,
            trace=Trace(self._phases(), choice.selection, budget.log, self._earlier),
            projection=self.projection,
        )
        models = {method: self.loops[method].model.eval() for method in kept}
        return TrainedModel(record, models, assembly, Vocabulary.of(split.graph), split, ranks)

    def _train_members(self, methods: list[str], seconds: float) -> None:
        budget = self.budget
        if original := self._original:
            phases = trace_of(original).phases
            budget.steps_planned = sum(member.steps for member in original.members)
            for member in original.members:
                loop = self.loops[member.method] = self._start(member.method, seconds, member.settings)
                loop.replay(phases[member.method], budget.recall(f"{member.method}/validated") or 0)
                loop.converged = member.converged
        elif steps := self.recipe.steps:
            budget.steps_planned = steps * len(methods)
            for method in methods:
                self.loops[method] = self._start(method, seconds / min(len(methods), 2), {})
                self.loops[method].take_steps(steps)
        else:
            share_time(self.loops, methods, self._start, seconds, budget)
        for method, loop in self.loops.items():
            budget.note(f"{method}/validated", loop.sample_size)

    def _reserved(self, final_pass: bool, with_properties: bool) -> float:
        """The seconds that are kept for all that follows the members' training."""
        tested = len(self.split.test_ids) > 0 and not self.split.supplied
        stages = [self._calibration_stage, _SAVING, *[_BLENDING] * (self.recipe.method == AUTO), *[_TESTING] * tested]
        stages += [_NEW_NODES, _WORTH] * with_properties
        folds = wants_folds(self.split) * self._fold_seconds()
        return sum(map(self._seconds, stages)) + final_pass * _FINAL_PASS * self.budget.seconds + folds

    def _seconds(self, stage: tuple[float, float]) -> float:
        """Short budgets give a larger share, since a small sample is too noisy to fit on."""
        share, most = stage
        return min(max(share * self.budget.seconds, min(2 * share * self.budget.seconds, 2.0)), most)

    def _allowance(self, name: str, stage: tuple[float, float]) -> Allowance:
        """More than was reserved, if the training stopped early."""
        return self.budget.allowance(name, min(max(self._seconds(stage), self.budget.left / 4), stage[1]))

    @property
    def _calibration_stage(self) -> tuple[float, float]:
        return _CALIBRATION_IN_REGIONS if is_large(self.split.graph) else _CALIBRATION

    def _fold_seconds(self) -> float:
        """A very short budget has no time for even one."""
        share, most = _FOLDS
        return min(share * self.budget.seconds, most) if self.budget.seconds >= _SHORTEST_WITH_FOLDS else 0.0

    def _start(self, method: str, seconds: float, changes: Mapping[str, Any]) -> TrainingLoop:
        self.budget.report(f"{method}: preparing")
        settings, seed = {**changes, **settings_of(self.recipe, method)}, self.recipe.seed
        model = model_class(method).create(self.split.train, max(seconds, 1.0), settings, seed)
        return TrainingLoop(
            model.to(self._device), self.split, seed, self.budget, self._checkpoint_if_due, self.recipe.target
        )

    def _choose(self) -> Choice:
        if (method := self.recipe.method) != AUTO:
            return Choice(
                Selection([method], False, None, None, [method]), (Ensemble((method,)),), self.loops[method].best, []
            )
        self.budget.report("Blending")
        return choose(
            self.loops,
            self._allowance("blend", _BLENDING),
            trace_of(self._original).selection if self._original else None,
        )

    def _check_properties(self, choice: Choice) -> tuple[NewNodeFit | None, list[str]]:
        """The fit for nodes that have no edges, and notes."""
        if PROPERTIES not in choice.selection.kept:
            unused = PROPERTIES not in self.loops and {*self.split.graph.properties.names} - {LABELS}
            return None, ["No property of the nodes was used."] * bool(unused)
        self.budget.report("Checking the properties")
        model, allow = self.loops[PROPERTIES].model, self.budget.allowance
        fit = fit_new_nodes(model, self.split.known, allow("new nodes", self._seconds(_NEW_NODES)), self.recipe.seed)
        return fit, worth_notes(self.loops, choice.ensembles[0], allow("worth", self._seconds(_WORTH)))

    def _calibrate(self, choice: Choice) -> tuple[Assembly, Reliability | None]:
        self.budget.report("Calibrating")
        seconds = 0.7 * self._allowance("calibration", self._calibration_stage).left
        sample = gather_sample(self.loops, choice.ensembles, self.recipe, seconds, 0.9 * self._fold_seconds())
        known = Known(self.recipe.completeness, self._earlier, self.split.supplied)
        scorer, reliability = calibrate(sample, self.split.known, known)
        return Assembly(choice.ensembles, choice.selection.fallback, scorer), reliability

    def _test(self, kept: list[str], assembly: Assembly) -> tuple[dict[str, Any], Floats | None]:
        split = self.split
        if split.supplied:
            return {}, None
        self.budget.report("Testing")
        twins = [twin.describe(split.graph.types) for twin in find_twins(split.graph)]
        if not len(split.test_ids):
            triples = len(split.graph.adjacency) // 2
            advice = "Add more facts, or give test statements of your own."
            note = f"The graph is too small to judge: its {triples:,} facts leave too few to hold out. {advice}"
            return {"twins": twins, "notes": [note]}, None
        scorer = assembly.bind({method: self.loops[method].model for method in kept}, split.train)
        report, ranks = evaluate_links(
            scorer, split.test, split.graph, None, self._allowance("test", _TESTING).share(0.7)
        )
        if twins:
            report["notes"].append(
                "Twin facts were held out together, so none of the test facts is given away by its twin."
            )
        return report | {"twins": twins}, ranks

    def _final_pass(self, loops: list[TrainingLoop]) -> None:
        """A method that keeps a vector for each node knows only the edges that it has trained on.

        So the pass is never skipped: however little time is left, it gets its share of the budget.
        """
        budget, share = self.budget, _MOST_FINAL_STEPS
        if budget.timed:
            seconds = max(budget.left - self._seconds(_SAVING), _FINAL_PASS * budget.seconds)
            share = min(share, seconds / max(sum(loop.seconds for loop in loops), 1e-9))
        for loop in loops:
            budget.report(f"{loop.model.method}: learning the held-out edges")
            loop.finish_on(self.split.known, budget.decide("final pass", max(round(share * loop.steps), 1)))

    def _qualifiers_used(self, kept: list[str]) -> list[str]:
        qualifiers = self.split.train.qualifiers
        if len(qualifiers) and any(self.loops[method].predictor().uses_qualifiers for method in kept):
            return [qualifiers.names[name] for name in np.unique(qualifiers.name).tolist()]
        return []

    def _members(self, used: list[str]) -> list[Member]:
        return [
            Member(
                method,
                msgspec.to_builtins(loop.model.settings),
                round(loop.seconds, 1),
                loop.steps,
                loop.elapsed,
                loop.converged,
                loop.best,
                method in used,
            )
            for method, loop in self.loops.items()
        ]

    def _phases(self) -> dict[str, list[Phase]]:
        return {method: loop.phases for method, loop in self.loops.items()}

    def _checkpoint_if_due(self) -> None:
        if (began := clock.now()) > self._checkpoint_due:
            self._checkpoint()
            self._checkpoint_due = clock.now() + max(_CHECKPOINT_SECONDS, 30 * (clock.now() - began))

    def _checkpoint(self) -> None:
        if self._keep_checkpoint and any(loop.steps or loop.trainer.finished for loop in self.loops.values()):
            saved = Checkpoint(
                self.recipe, self._members(list(self.loops)), self.projection, self.notes, self._phases()
            )
            self._keep_checkpoint(saved.encode(self.loops, self.split))
