"""What a StarE model is made of, and how it is trained."""

from typing import Annotated, Literal

from msgspec import Meta

from kgplugin.options import Options

Normalization = Literal["mean", "textbook", "paper"]


class StarESettings(Options):
    entities: int
    literals: int
    relations: int
    qualifier_names: int
    width: Annotated[int, Meta(ge=64, le=1024, multiple_of=64)]
    batch_size: Annotated[int, Meta(ge=1, le=8192)]  # statements
    qualifiers: bool = True
    encoder: bool = True
    pointers: bool = True
    encoder_layers: Annotated[int, Meta(ge=1, le=4)] = 1
    decoder_layers: Annotated[int, Meta(ge=1, le=8)] = 1
    normalization: Normalization = "mean"
    dropout: Annotated[float, Meta(ge=0, le=0.9)] = 0.2
    learning_rate: Annotated[float, Meta(gt=0, le=1)] = 0.0025
    passes: Annotated[int, Meta(ge=1)] = 20  # over the statements, at most

    @property
    def values(self) -> int:
        """The entities, then the literals."""
        return self.entities + self.literals

    @property
    def roles(self) -> int:
        """The directed relations, then the qualifier names."""
        return self.relations + self.qualifier_names
