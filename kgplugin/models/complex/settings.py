"""ComplEx's settings."""

from typing import Annotated

from msgspec import Meta

from kgplugin.options import Options


class ComplExSettings(Options):
    entities: int
    relations: int
    rank: Annotated[int, Meta(ge=1, le=4096)]  # complex numbers a vector
    batch_size: Annotated[int, Meta(ge=1, le=16384)]
    negatives: Annotated[int, Meta(ge=1, le=16384)] = 1024
    learning_rate: Annotated[float, Meta(gt=0, le=10)] = 0.2
    regularization: Annotated[float, Meta(ge=0, le=10)] = 0.05
    relation_prediction: Annotated[float, Meta(ge=0, le=100)] = 0.0
