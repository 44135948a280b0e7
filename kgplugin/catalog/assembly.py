"""A model's blend weights and pair scorer in its file, and those of format 1 brought up to date."""

from collections.abc import Mapping, Sequence
from dataclasses import is_dataclass, replace
from typing import Any, get_type_hints

import numpy as np
import torch
from torch import Tensor

from kgplugin.catalog import archive
from kgplugin.catalog.record import Record
from kgplugin.graph.statistics.implications import Implications
from kgplugin.inference.ensemble import Assembly, Ensemble
from kgplugin.inference.features import FEATURES, GAPS, HEAD, TAIL
from kgplugin.inference.new_nodes import NewNodeFit
from kgplugin.inference.pair_scorer import PairScorer, TypeTable
from kgplugin.inference.rows import CONTEXT, SHARE


def encode_assembly(assembly: Assembly) -> tuple[dict[str, Any], dict[str, Tensor]]:
    weights = {
        str(n): torch.tensor(each.weights) for n, each in enumerate(assembly.ensembles) if each.weights is not None
    }
    tensors = archive.prefixed("heads", weights) | archive.prefixed("scorer", _flattened(assembly.pair_scorer))
    document: dict[str, Any] = {"heads": [{"members": each.members} for each in assembly.ensembles]}
    if assembly.later:
        document["later"], tensors["heads/later"] = assembly.later.members, torch.tensor(assembly.later.weights)
    if assembly.new_nodes:
        tensors |= archive.prefixed("new_nodes", _flattened(assembly.new_nodes))
    return document, tensors


def decode_assembly(document: Mapping[str, Any], tensors: Mapping[str, Tensor], record: Record, types: int) -> Assembly:
    weights = {number: value.numpy() for number, value in archive.section(tensors, "heads").items()}
    ensembles = [Ensemble(tuple(head["members"]), weights.get(str(n))) for n, head in enumerate(document["heads"])]
    if stored := archive.section(tensors, "scorer"):
        scorer = _rebuilt(PairScorer, stored)
    else:
        scorer = _from_format_1([head["calibration"] for head in document["heads"]], record, types)
    if scorer.weights.shape != (GAPS, FEATURES) or scorer.types.bias.shape != (types + 1, GAPS):
        raise ValueError("the pair scorer does not fit the model")
    later = Ensemble(tuple(document["later"]), weights["later"]) if "later" in document else None
    new_nodes = _rebuilt(NewNodeFit, stored) if (stored := archive.section(tensors, "new_nodes")) else None
    return Assembly(ensembles, record.fallback, scorer, later, new_nodes)


def _flattened(value: Any) -> dict[str, Tensor]:
    tensors: dict[str, Tensor] = {}
    for name, part in vars(value).items():
        tensors |= archive.prefixed(name, _flattened(part)) if is_dataclass(part) else {name: torch.tensor(part)}
    return tensors


def _rebuilt[Arrays](kind: type[Arrays], tensors: Mapping[str, Tensor]) -> Arrays:
    def part(name: str, hint: Any) -> Any:
        if isinstance(hint, type) and is_dataclass(hint):
            return _rebuilt(hint, archive.section(tensors, name))
        return int(tensors[name]) if hint is int else tensors[name].numpy()

    return kind(**{name: part(name, hint) for name, hint in get_type_hints(kind).items()})


def _from_format_1(calibrations: Sequence[Mapping[str, Any]], record: Record, types: int) -> PairScorer:
    """It had a calibration for each direction of a link. Their logits are averaged."""
    ends, nothing = (calibrations[0], calibrations[-1]), np.empty(0, np.int64)
    rough = np.array([[end["slope"], *end["weights"][1:]] for end in ends])
    bias = np.zeros((types + 1, 2))
    weights = np.zeros(FEATURES)
    for direction, (end, start) in enumerate(zip(ends, (HEAD, TAIL), strict=True)):
        bias[:, direction] = end["weights"][0] + np.append((end["bias"] or [0] * 2 * types)[direction::2], 0)
        weights[[start + SHARE, *range(start + TAIL - len(CONTEXT), start + TAIL)]] = rough[direction] / 2
    bend = np.array(np.mean([end.get("bend", 0) for end in ends]))
    table = replace(TypeTable.blank(types), bias=np.repeat(bias.mean(1, keepdims=True), GAPS, 1), rough_bias=bias)
    if record.reliability:
        found = sum(
            row.proposals * row.held_out / (1 - row.held_out) for row in record.reliability.bins if row.lowest >= 0.5
        )
        table.checked[:-1] = found
        table.stated[:-1] = record.recipe.completeness is not None
    return PairScorer(
        np.tile(weights, (GAPS, 1)),
        np.append(weights, 0),
        bend,
        np.ones(()),
        rough,
        table,
        Implications(2 * types, nothing, nothing.astype(np.float32)),
    )
