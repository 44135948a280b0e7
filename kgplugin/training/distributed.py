"""Work that a crew shares.

In training, each process draws its own batch and all take the step of their mean gradient. In completion, each scores
its own shards of the sources.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import islice, starmap
from statistics import fmean
from typing import Any

import msgspec
import numpy as np
from torch import Tensor

from kgplugin.catalog.trained_model import TrainedModel
from kgplugin.graph.arrays import Mask
from kgplugin.graph.graph import Graph
from kgplugin.graph.packing import pack, unpack
from kgplugin.graph.qualifiers import QualifierSet
from kgplugin.graph.relations import type_of
from kgplugin.graph.tensors import choose_device
from kgplugin.inference.candidates import Candidates
from kgplugin.inference.features import RowMemo
from kgplugin.inference.scorer import Described, LinkScorer
from kgplugin.inference.withheld import Link, Withheld
from kgplugin.models.pooling import pool_dense, together
from kgplugin.models.protocol import Model, Trainer
from kgplugin.models.registry import model_class
from kgplugin.training import crew

Shard = tuple[np.ndarray, ...]  # sources, their directed relations, and the least probability wanted

# This process's copy of what the crew is working on.
_copy: dict[str, Any] = {}


def new_trainer(model: Model, graph: Graph, missing: Graph, seed: int, target: Sequence[str] | None) -> Trainer:
    """Set up alike in every process. `target` names the types that the training is for."""
    trainer = model.trainer(graph, seed)
    trainer.match_missingness(missing)
    if target:
        trainer.focus(np.isin(graph.types, target)[type_of(np.arange(graph.num_relations))])
    return trainer


def stepper(
    model: Model, trainer: Trainer, graph: Graph, missing: Graph, seed: int, target: Sequence[str] | None = None
) -> Callable[[float], float]:
    """`trainer.step`, taken by the whole crew if there is one. Ask again after any other change to the model."""
    if crew.world_size() == 1 or not model.is_data_parallel:
        return trainer.step
    if _copy.get("trainer") is not trainer:
        device = next(iter(model.state_dict().values())).device.type
        weights, settings = model.state_dict(), msgspec.to_builtins(model.settings)
        arguments = model.method, settings, weights, device, _packed(graph), _packed(missing), seed, target
        crew.call_on_all(_make_copy, *arguments, here=lambda: _adopt(model, trainer))
    crew.call_on_all(_catch_up, model.state_dict(), trainer.state(), here=lambda: None)
    return lambda elapsed: fmean(crew.call_on_all(_step, elapsed))


def propose_shards(
    model: TrainedModel,
    scorer: LinkScorer,
    shards: Iterator[Shard],
    top_k: int,
    candidates: Candidates,
    qualifiers: QualifierSet,
) -> Iterator[Described]:
    """The proposals for each shard, in order. `scorer` is the model, bound for bulk work."""
    propose = _proposer(scorer, top_k, candidates, qualifiers)
    if crew.world_size() == 1:
        yield from starmap(propose, shards)
        return
    arguments = (
        model.to_bytes(),
        _packed(scorer.graph, True),
        top_k,
        candidates.withheld.links,
        candidates.wanted,
        qualifiers,
    )
    crew.call_on_all(_bind_copy, *arguments, here=lambda: _copy.update(propose=propose))
    while some := list(islice(shards, crew.world_size())):
        yield from map(tuple, crew.call_on_all(_propose_own, some)[: len(some)])


def _proposer(
    scorer: LinkScorer, top_k: int, candidates: Candidates, qualifiers: QualifierSet
) -> Callable[..., Described]:
    memo = RowMemo()  # the rows of common targets serve many shards
    return lambda sources, relations, least: scorer.propose_described(
        sources, relations, top_k, candidates, qualifiers, float(least), memo
    )


@crew.task
def _bind_copy(
    content: bytes, graph: bytes, top_k: int, withheld: list[Link], wanted: Mask | None, qualifiers: QualifierSet
) -> None:
    scorer = TrainedModel.from_bytes(content, "The model").bind(unpack(graph)[0])
    candidates = Candidates(scorer.graph, Withheld(withheld), wanted=wanted)
    _copy.update(propose=_proposer(scorer, top_k, candidates, qualifiers))


@crew.task
def _propose_own(shards: list[Shard]) -> Described | None:
    return _copy["propose"](*shards[crew.rank()]) if crew.rank() < len(shards) else None


@crew.task
def _make_copy(
    method: str,
    settings: Mapping[str, Any],
    weights: Mapping[str, Tensor],
    device: str,
    graph: bytes,
    missing: bytes,
    seed: int,
    target: Sequence[str] | None,
) -> None:
    kind = model_class(method)
    model = kind.restore(msgspec.convert(settings, kind.Settings), weights).to(choose_device(device))
    _adopt(model, new_trainer(model, unpack(graph)[0], unpack(missing)[0], seed + 1_000_003 * crew.rank(), target))


def _adopt(model: Model, trainer: Trainer) -> None:
    _copy.update(model=model.train(), trainer=trainer)


@crew.task
def _catch_up(weights: Mapping[str, Tensor], state: Mapping[str, Tensor]) -> None:
    _copy["model"].load_state_dict(weights)
    _copy["trainer"].load_state(state)


@crew.task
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


def _packed(graph: Graph, with_properties: bool = False) -> bytes:
    no_ids = np.empty(0, np.int32)
    return pack(graph, no_ids, no_ids, with_properties)
