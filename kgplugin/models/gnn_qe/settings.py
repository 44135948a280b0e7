"""GNN-QE's settings."""

from typing import Annotated, Literal

from msgspec import Meta

from kgplugin.kernels.edges import Aggregation
from kgplugin.options import Options


class GnnQeSettings(Options):
    relations: int
    projection: Literal["nbfnet", "compgcn"] = "nbfnet"
    aggregation: Aggregation = "pna"  # of the NBFNet projection
    width: Annotated[int, Meta(ge=2, le=512)] = 32
    layers: Annotated[int, Meta(ge=1, le=12)] = 4
    neighborhood: Annotated[int, Meta(ge=2, le=2**20)] = 2048  # the entities that one projection looks at
    fan_in: Annotated[int, Meta(ge=1, le=1024)] = 16  # the most edges that one of them receives from
    traversal_dropout: Annotated[float, Meta(ge=0, lt=1)] = 0.25  # each hop draws its rate below this
    batch_size: Annotated[int, Meta(ge=1, le=256)] = 16
    learning_rate: Annotated[float, Meta(gt=0, le=1)] = 5e-3
