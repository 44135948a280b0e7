"""Data-parallel training: each process draws its own batch, and all take the step of their mean gradient."""

from collections.abc import Callable, Mapping
from statistics import fmean
from typing import Any

from torch import Tensor

from kgplugin.graph.graph import Graph
from kgplugin.graph.tensors import choose_device
from kgplugin.models.pooling import pool_dense, together
from kgplugin.models.protocol import Model, Trainer
from kgplugin.training import crew

# In a helping process: the copy of the model that is being trained, and its own trainer.
_copy: dict[str, Any] = {}


def stepper(model: Model, trainer: Trainer, graph: Graph, missing: Graph, seed: int) -> Callable[[float], float]:
    """`trainer.step`, taken by the whole crew if there is one. Ask again after any other change to the model."""
    if crew.size() == 1 or not trainer.shares_steps:
        return trainer.step
    if _copy.get("trainer") is not trainer:
        device = next(iter(model.state_dict().values())).device.type
        arguments = type(model), model.settings, _on_cpu(model.state_dict()), device, graph, missing, seed
        crew.everywhere(_make_copy, *arguments, here=lambda: _adopt(model, trainer))
    crew.everywhere(_catch_up, _on_cpu(model.state_dict()), _on_cpu(trainer.state()), here=lambda: None)
    return lambda elapsed: fmean(crew.everywhere(_step, elapsed))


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
    trainer.imitate(missing)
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
