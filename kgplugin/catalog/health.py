"""Weights that cannot be a trained model's. This also finds damage in files that are older than checksums."""

from torch import nn

from kgplugin.catalog.trained_model import TrainedModel
from kgplugin.errors import InputError

# These start at random. Other layers may start at zero, and stay there if the graph has no use for them.
_EMBEDDINGS = "entities", "relations", "values", "roles"


def check_weights(model: TrainedModel, what: str) -> None:
    for method, member in model.members.items():
        if fault := _fault(member):
            raise InputError(f"{what} is damaged: the weights of {method} {fault}. Train it again.")


def _fault(member: nn.Module) -> str | None:
    weights = [value for value in member.state_dict().values() if value.is_floating_point() and value.numel()]
    if not all(value.isfinite().all() for value in weights):
        return "hold NaN or infinity"
    tables = [table for name, table in member.named_parameters(recurse=False) if name in _EMBEDDINGS and table.numel()]
    if (weights and not any(value.any() for value in weights)) or not all(table.any() for table in tables):
        return "are zeroed"
    return None
