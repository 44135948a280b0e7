"""A training in progress as bytes: each member's best weights, its optimiser's state, and the split."""

from collections.abc import Mapping
from typing import Any

import msgspec

from kgplugin.catalog import archive
from kgplugin.catalog.record import Member, Phase, Recipe
from kgplugin.catalog.trained_model import split_tensors
from kgplugin.graph.splits import Split
from kgplugin.training.loop import TrainingLoop


class Checkpoint(msgspec.Struct, rename="camel"):
    recipe: Recipe
    members: list[Member]
    projection: dict[str, Any] | None
    notes: list[str]
    phases: dict[str, list[Phase]] = {}

    def encode(self, loops: Mapping[str, TrainingLoop], split: Split) -> bytes:
        tensors = split_tensors(split)
        for method, loop in loops.items():
            tensors |= archive.prefixed(f"members/{method}", loop.best_weights or loop.model.state_dict())
            tensors |= archive.prefixed(f"trainers/{method}", loop.trainer.state())
        return archive.encode(self, tensors)
