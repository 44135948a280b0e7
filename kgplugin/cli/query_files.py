"""The part of `kgplugin evaluate` that judges answers to complex queries."""

from pathlib import Path

import msgspec

from kgplugin.cli.common import Invocation
from kgplugin.evaluation.queries.files import QueryFile

_PER_SHAPE = 50


def evaluate_queries(
    run: Invocation, model: str, queries: Path | None, test: bytes | None, per_shape: int | None
) -> None:
    """On a sample of a query file, or else on queries drawn from held-out edges."""
    per_shape = _PER_SHAPE if per_shape is None else per_shape
    packed = msgspec.msgpack.encode(QueryFile.read(queries, per_shape, seed=0)) if queries else None
    run.show(run.kg.call("query.evaluate", model, queries=packed, test=test, per_shape=per_shape))
