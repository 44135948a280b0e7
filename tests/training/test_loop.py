"""The loop, on a clock that only the model's own work moves."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch
from numba.core.compiler_lock import global_compiler_lock

from kgplugin.budget import Budget
from kgplugin.errors import Cancelled, KgError
from kgplugin.graph.holdout import split_graph
from kgplugin.models.protocol import Model, Trainer
from kgplugin.progress import Progress
from kgplugin.training import loop
from kgplugin.training.loop import TrainingLoop
from tests.training.support import TablePredictor, random_table, towns

SPLIT = split_graph(towns())
NOISE = torch.tensor(random_table(SPLIT.graph), dtype=torch.float32)
TRUTH = torch.zeros_like(NOISE)
TRUTH[tuple(torch.tensor(getattr(SPLIT.graph.adjacency, c)).long() for c in ("source", "relation", "target"))] = 1


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=0.0)
    monkeypatch.setattr(loop.clock, "source", lambda: clock.now)
    monkeypatch.setattr(loop.clock, "_lost", 0.0)
    return clock


class Scripted(Model, Trainer):
    """A step takes 0.1 s and a validation 1 s. Its skill is a given function of the steps taken."""

    method, needs_keys = "scripted", False

    def __init__(self, clock, skill, loss=1.0):
        super().__init__(None)
        self.clock, self.skill, self.loss, self.schedule = clock, skill, loss, []
        self.taken = torch.nn.Buffer(torch.tensor(0))

    @classmethod
    def create(cls, graph, seconds, overrides):
        raise NotImplementedError

    def trainer(self, graph, seed):
        return self

    def step(self, elapsed):
        self.clock.now += 0.1
        self.taken += 1
        self.schedule.append(elapsed)
        return self.loss

    def bind(self, graph, alignment):
        self.clock.now += 1
        return TablePredictor(graph, NOISE + self.skill(int(self.taken)) * TRUTH)


def advance(model, seconds, progress=None):
    run = TrainingLoop(model, SPLIT, 0, Budget(seconds, progress or Progress()))
    run.advance(seconds)
    return run


def test_the_budget_bounds_the_run_and_validation_takes_little_of_it(clock):
    model = Scripted(clock, lambda steps: steps / 1000)
    run = advance(model, 300)
    assert 295 < clock.now < 300.2
    assert run.seconds > 0.9 * 300
    assert not run.converged
    assert model.schedule == sorted(model.schedule)
    assert model.schedule[-1] > 0.99


def test_the_best_checkpoint_is_kept_and_a_plateau_ends_the_run(clock):
    model, progress = Scripted(clock, lambda steps: 3 - abs(steps - 300) / 100), Progress()
    run = advance(model, 3000, progress)
    assert run.converged
    assert clock.now < 200
    assert model.schedule[-1] > 0.98
    best = max(progress.log, key=lambda entry: entry["mrr"])
    assert int(model.taken) == best["steps"] < run.steps
    assert run.best["mrr"] == best["mrr"]


def test_a_cancelled_run_stops_at_once_with_its_best_weights(clock):
    progress = Progress(lambda state: state.cancelled.set() if clock.now > 20 else None)
    model = Scripted(clock, lambda steps: steps / 100)
    with pytest.raises(Cancelled):
        advance(model, 300, progress)
    assert clock.now < 21.5
    assert int(model.taken) == progress.log[-1]["steps"]


def test_compiling_is_not_charged_to_the_budget(clock):
    budget = Budget(10, Progress())
    with global_compiler_lock, global_compiler_lock:
        clock.now += 60
        assert budget.spent == 0
    clock.now += 1
    assert budget.spent == 1


def test_divergence_is_an_error(clock):
    with pytest.raises(KgError, match="diverged"):
        advance(Scripted(clock, lambda steps: 0, loss=np.nan), 10)
