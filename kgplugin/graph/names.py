"""Finds names in a list of names."""

from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from kgplugin.graph.arrays import Ints


def index_in(names: pa.Array | Sequence[str], known: pa.Array | Sequence[str]) -> Ints:
    """The position of each name among `known`, or -1. A null matches nothing."""
    names, known = (pa.array(side, pa.large_string()) for side in (names, known))
    return pc.index_in(names, value_set=known, skip_nulls=True).fill_null(-1).to_numpy()
