"""What test_crew.py runs as torchrun would: `crew_script.py CHECKPOINT` checks gradients, then trains until killed."""

import copy
import sys

import torch

from kgplugin.models import adagrad as sparse
from kgplugin.models.registry import model_class
from kgplugin.training import api, session
from kgplugin.training.crew import crew
from kgplugin.training.distributed import stepper
from tests.training.support import towns


def dense_gradient(model, seed, step=None):
    trainer, seen = model.trainer(GRAPH, seed), []
    trainer.optimizers[0].register_step_post_hook(
        lambda *_: seen.extend(p.grad.flatten().clone() for p in model.parameters() if p.grad is not None)
    )
    (stepper(model, trainer, GRAPH, GRAPH, seed) if step else trainer.step)(0.0)
    return torch.cat(seen)


def table_gradient(model, seed, step=None):
    trainer, seen, update = model.trainer(GRAPH, seed), [], sparse._fused_adagrad

    def spy(table, squares, rows, gradients, rate):
        seen.append(torch.zeros(table.shape).index_add_(0, torch.tensor(rows), torch.tensor(gradients)).flatten())

    sparse._fused_adagrad = spy
    (stepper(model, trainer, GRAPH, GRAPH, seed) if step else trainer.step)(0.0)
    sparse._fused_adagrad = update
    return torch.cat(seen)


GRAPH = towns()
with crew():
    for method, gradient in ("gnn-qe", dense_gradient), ("complex", table_gradient):
        model = model_class(method).create(GRAPH, 10, {})
        alone = [gradient(copy.deepcopy(model), seed) for seed in (0, 1_000_003)]
        assert not torch.allclose(*alone)
        torch.testing.assert_close(gradient(model, 0, "together"), sum(alone) / 2)
    session._CHECKPOINT_SECONDS = 0.0
    api.train(towns(people=4800), method="complex", minutes=5, checkpoint=sys.argv[1])
