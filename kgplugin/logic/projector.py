"""All that the executor asks of a model."""

from collections.abc import Sequence
from typing import Protocol

from torch import Tensor

from kgplugin.graph.qualifiers import QualifierSet


class Projector(Protocol):
    def project(self, sets: Tensor, relations: Tensor, qualifiers: Sequence[QualifierSet] | None = None) -> Tensor:
        """Follow one directed relation from each fuzzy set.

        sets: float32 [batch, entities] in [0, 1]. relations: int64 [batch]. Returns float32 [batch, entities].
        """
        ...
