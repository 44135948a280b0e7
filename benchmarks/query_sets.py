"""The complex-query benchmarks in the data folder: `nell995-betae` and `fb15k-237-queries`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import click
import numpy as np
import pyarrow as pa

from benchmarks.scratch import DATA
from kgplugin.evaluation.queries.files import read_edges, read_names, read_records
from kgplugin.graph.graph import Graph
from kgplugin.logic.shapes import Query

QUERY_SETS = "nell995-betae", "fb15k-237-queries"


@dataclass(frozen=True)
class QuerySet:
    """The graphs share the query files' numbering. Each holds its own split's statements only."""

    folder: Path
    train: Graph
    valid: Graph
    test: Graph
    train_and_valid: Graph
    whole: Graph

    def test_queries(self, per_shape: int | None = None, seed: int = 0) -> list[Query]:
        return [record.to_query() for record in read_records(self.folder / "test-queries.jsonl.gz", per_shape, seed)]


def read_query_set(name: str, data: Path = DATA) -> QuerySet:
    folder = data / name
    splits = [read_edges(folder, part) for part in ("train", "valid", "test")]
    head, relation, tail = np.concatenate(splits).T.copy()
    keys, relations = read_names(folder, "id2ent"), read_names(folder, "id2rel")
    whole = Graph(pa.array(keys), tuple(relations[::2]), head, relation // 2, tail)
    valid_start, test_start, end = np.cumsum([len(rows) for rows in splits])
    ranges = (0, valid_start), (valid_start, test_start), (test_start, end), (0, test_start)
    train, valid, test, train_and_valid = (whole.select(np.arange(*bounds)) for bounds in ranges)
    return QuerySet(folder, train, valid, test, train_and_valid, whole)


def show_shapes(rows: dict[str, dict[str, Any]]) -> None:
    for shape, row in rows.items():
        counts = f"count Spearman {row['spearman'] or 0:.3f}, MAPE {row['mape']:.3f}"
        click.echo(f"{shape:6} MRR {100 * row['mrr']:5.1f}   {counts}")
