"""A training with `target` spends its work on those types, and still learns the others."""

import numpy as np
import pytest
import torch

from kgplugin.graph.merging import graph_of_triples
from kgplugin.graph.relations import type_of
from kgplugin.models.complex.trainer import ComplExTrainer, draw_batches
from kgplugin.models.qirl import Rules
from kgplugin.models.qirl.scoring import ASKED
from kgplugin.models.qirl.trainer import QirlTrainer
from kgplugin.training.api import train
from kgplugin.training.distributed import new_trainer
from tests.training.support import entity, town_facts, towns


def test_batches_favour_the_target_and_leave_out_no_edge():
    graph = towns()
    targeted = type_of(np.arange(graph.num_relations)) == graph.types.index("IN")
    batches = draw_batches(graph.adjacency, 32, 8, 0, torch.device("cpu"), targeted)
    edges = np.concatenate([next(batches).edges for _ in range(300)])
    assert targeted[graph.adjacency.relation[edges]].mean() > 3 * targeted[graph.adjacency.relation].mean()
    assert len(np.unique(edges)) == len(graph.adjacency)


def test_the_targets_rules_meet_more_questions_and_other_types_have_rules():
    likes = [(f"p{p}", f"LIKES{n}", f"p{(p + 24 * (n + 1)) % 1200}") for p in range(1200) for n in range(6)]
    graph = graph_of_triples(town_facts(people=1200) + likes)
    asked = []
    for target in None, ["CITIZEN_OF"]:
        model = Rules.create(graph, 10, {"maxLength": 2})
        trainer = new_trainer(model, graph, graph.select(np.arange(0)), 0, target)
        for _ in range(14):
            trainer.step(0.0)
        table = model.table
        asked.append(table.values[table.rules_of(graph.relation("CITIZEN_OF")), ASKED].max())
        assert all(len(table.keys[table.rules_of(graph.relation(f"LIKES{n}"))]) for n in range(6))
    assert asked[1] > 2 * asked[0]


@pytest.mark.parametrize(("method", "kind"), [("complex", ComplExTrainer), ("rules", QirlTrainer)])
def test_every_trainer_of_a_training_is_told_the_target(method, kind, monkeypatch):
    graph, focused, stepped = towns(), {}, set()
    focus, step = kind.focus, kind.step
    monkeypatch.setattr(kind, "focus", lambda self, mask: (focused.setdefault(self, mask), focus(self, mask)))
    monkeypatch.setattr(kind, "step", lambda self, elapsed: stepped.add(self) or step(self, elapsed))
    model = train(graph, method=method, steps=10, minutes=0.1, target=["CITIZEN_OF"])
    wanted = [graph.relation("CITIZEN_OF", backwards) for backwards in (False, True)]
    assert stepped and all(np.flatnonzero(focused[trainer]).tolist() == wanted for trainer in stepped)
    less = graph.select(
        np.flatnonzero((graph.head != entity(graph, "p0")) | (graph.type != graph.types.index("BORN_IN")))
    )
    link = np.array([[entity(graph, "p0")], [graph.relation("BORN_IN")], [entity(graph, "t0")]])
    assert model.bind(less).score(*link)[0] > 0
