"""A view is one way to compare nodes: some of their properties in one encoding. It names no value."""

from typing import Annotated

import msgspec
import numpy as np
from msgspec import Meta
from scipy import sparse

from kgplugin.graph.derived import derived
from kgplugin.graph.graph import Graph
from kgplugin.graph.names import index_in
from kgplugin.graph.properties.features import Encoding, Features, encode
from kgplugin.graph.properties.sentences import sentence_vectors
from kgplugin.graph.properties.table import LABELS, Column, Kind
from kgplugin.graph.properties.values import label_column
from kgplugin.options import Options

MOST_VIEWS, MOST_MATCHES = 8, 6


class View(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    properties: tuple[str, ...]  # one, or the texts that an encoder reads together
    kind: Kind
    encoding: Encoding
    weight: float = 0.0  # in the likeness by which a node's nearest neighbours are found

    @property
    def title(self) -> str:
        return " + ".join(self.properties)

    @property
    def is_encoded(self) -> bool:
        return self.kind == Kind.TEXT and self.encoding == Encoding.VECTOR


class PropertySettings(Options):
    relations: int
    views: Annotated[list[View], Meta(max_length=MOST_VIEWS)]
    # Pairs of views: the source's terms under the first are looked for among the target's under the second.
    matches: Annotated[list[tuple[int, int]], Meta(max_length=MOST_MATCHES)]
    examples: Annotated[int, Meta(ge=1, le=10**5)]
    encoder: str | None = None


def columns_of(graph: Graph, view: View) -> list[Column]:
    """Those that the graph has: a caller may not be allowed to read them."""
    found = (_labels(graph) if name == LABELS else graph.properties.find(name, view.kind) for name in view.properties)
    return [column for column in found if column]


def features_of(graph: Graph, view: View, encoder: str | None) -> Features | None:
    if not (columns := columns_of(graph, view)):
        return None
    return encode(sentence_vectors(columns, encoder or "") if view.is_encoded else columns[0], view.encoding)


@derived
def _labels(graph: Graph) -> Column:
    return label_column(graph.labels)


def in_terms_of(source: Features, target: Features) -> Features:
    """The source's rows over the target's features, less the terms that the target lacks."""
    places = index_in(source.terms, target.terms)
    shared = np.flatnonzero(places >= 0)
    shape = len(places), target.rows.shape[1]
    mapping = sparse.csr_array((np.ones(len(shared), np.float32), (shared, places[shared])), shape=shape)
    return Features(source.holders, source.rows @ mapping, target.terms)
