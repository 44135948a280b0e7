"""Work that a crew shares.

In training, each process draws its own batch and all take the step of their mean gradient. In completion, each scores
its own shards of the sources.
"""

from collections.abc import Callable, Iterator, Mapping
from itertools import islice, starmap
from statistics import fmean
from typing import Any

from torch import Tensor

from kgplugin.catalog.trained_model import TrainedModel
from kgplugin.graph.arrays import Ints
from kgplugin.graph.graph import Graph
from kgplugin.graph.qualifiers import QualifierSet
from kgplugin.graph.tensors import choose_device
from kgplugin.inference.bounded import Proposals, proposer
from kgplugin.models.pooling import pool_dense, together
from kgplugin.models.protocol import Model, Predictor, Trainer
from kgplugin.training import crew

# The arguments of `propose`, after the predictor.
Request = tuple[Ints, Ints, int, tuple[Ints, Ints], QualifierSet]

# Every step of these makes the same updates, which the processes need in order to stay in step.
_SHARED_METHODS = "complex", "gnn-qe", "stare", "ultra"
# This process's copy of what the crew is working on.
_copy: dict[str, Any] = {}


def stepper(model: Model, trainer: Trainer, graph: Graph, missing: Graph, seed: int) -> Callable[[float], float]:
    """`trainer.step`, taken by the whole crew if there is one. Ask again after any other change to the model."""
    if crew.size() == 1 or model.method not in _SHARED_METHODS:
        return trainer.step
    if _copy.get("trainer") is not trainer:
        device = next(iter(model.state_dict().values())).device.type
        arguments = type(model), model.settings, _on_cpu(model.state_dict()), device, graph, missing, seed
        crew.everywhere(_make_copy, *arguments, here=lambda: _adopt(model, trainer))
    crew.everywhere(_catch_up, _on_cpu(model.state_dict()), _on_cpu(trainer.state()), here=lambda: None)
    return lambda elapsed: fmean(crew.everywhere(_step, elapsed))


def propose_shards(model: TrainedModel, predictor: Predictor, requests: Iterator[Request]) -> Iterator[Proposals]:
    """The proposals for each request, in order. `predictor` is the model, bound for bulk work."""
    if crew.size() == 1:
        yield from starmap(proposer(model, predictor), requests)
        return
    arguments = model.to_bytes(), predictor.graph
    crew.everywhere(_bind_copy, *arguments, here=lambda: _copy.update(propose=proposer(model, predictor)))
    while shards := list(islice(requests, crew.size())):
        yield from crew.everywhere(_propose_own, shards)[: len(shards)]


def _bind_copy(content: bytes, graph: Graph) -> None:
    model = TrainedModel.from_bytes(content, "The model")
    _copy.update(propose=proposer(model, model.bind(graph).in_bulk()))


def _propose_own(shards: list[Request]) -> Proposals | None:
    return _copy["propose"](*shards[crew.rank()]) if crew.rank() < len(shards) else None


def _make_copy(
    kind: type[Model],
    settings: Any,
    weights: Mapping[str, Tensor],
    device: str,
    graph: Graph,
    missing: Graph,
    seed: int,
) -> None:
    model = kind.restore(settings, weights).to(choose_device(device))
    trainer = model.trainer(graph, seed + 1_000_003 * crew.rank())
    trainer.match_missingness(missing)
    _adopt(model, trainer)


def _adopt(model: Model, trainer: Trainer) -> None:
    _copy.update(model=model.train(), trainer=trainer)


def _catch_up(weights: Mapping[str, Tensor], state: Mapping[str, Tensor]) -> None:
    _copy["model"].load_state_dict(weights)
    _copy["trainer"].load_state(state)


def _step(elapsed: float) -> float:
    trainer: Trainer = _copy["trainer"]
    hooks = [optimizer.register_step_pre_hook(pool_dense) for optimizer in trainer.optimizers]
    token = together.set(True)
    try:
        return trainer.step(elapsed)
    finally:
        together.reset(token)
        for hook in hooks:
            hook.remove()


def _on_cpu(tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    return {name: tensor.cpu() for name, tensor in tensors.items()}
