"""Counts, missing edges and the sampled rows of large graphs, for a model saved by `benchmarks.auto`.

`python -m benchmarks.query_quality nell995-betae MODEL_FILE`
"""

from pathlib import Path
from statistics import fmean
from unittest.mock import patch

import click

from benchmarks.auto import read_split
from benchmarks.query_sets import QUERY_SETS, read_query_set, show_shapes
from kgplugin.evaluation.queries.metrics import as_users_ask, rank_answers, summarize, summarize_by_missing_edges
from kgplugin.inference import columns
from kgplugin.logic.sampler import QuerySampler
from kgplugin.training import api


@click.command()
@click.argument("name")
@click.argument("file", type=click.Path(exists=True, path_type=Path))
@click.option("--per-shape", default=100)
@click.option("--shape", "shapes", multiple=True, default=["1p"], help="To sample, where there is no query file.")
@click.option("--sampled/--no-sampled", default=True, help="Also answer with rows sampled, as on a large graph.")
def main(name: str, file: Path, per_shape: int, shapes: tuple[str, ...], sampled: bool) -> None:
    split, model = read_split(name), api.load(file, "cpu")
    graph = split.train
    if name in QUERY_SETS:
        queries = read_query_set(name).test_queries(per_shape)
    else:
        queries = QuerySampler(split.graph.stored, 0).held_out(split.train_and_valid.stored, per_shape, shapes)
    scorer = model.bind(graph)
    outcomes = rank_answers(as_users_ask(scorer, graph), queries)
    rows, stored = summarize(outcomes), summarize(rank_answers(as_users_ask(None, graph), queries))
    by_missing = summarize_by_missing_edges(outcomes, graph.stored, split.graph.stored)
    click.echo("shape     MRR    MAPE  stored  Spearman  stored   MRR by missing edges")
    for shape, row in rows.items():
        lacking = "  ".join(f"{count}: {part['mrr']:.3f}" for (of, count), part in by_missing.items() if of == shape)
        click.echo(
            f"{shape:6}{row['mrr']:7.3f}{row['mape']:8.1%}{stored[shape]['mape']:8.1%}"
            f"{row['spearman'] or 0:10.3f}{stored[shape]['spearman'] or 0:8.3f}   {lacking}"
        )
    asked = {query.shape for query in queries}
    error, baseline = (fmean(table[shape]["mape"] for shape in asked) for table in (rows, stored))
    click.echo(f"MAPE over {len(asked)} shapes {error:.1%}, stored {baseline:.1%}: {error / baseline:.2f}x")
    if sampled:
        click.echo("With rows sampled:")
        if scorer.predictor.projector:
            click.echo("A graph network scores every entity, so the rows that it has a part in are not sampled.")
        with patch.object(columns, "MAX_DENSE", 0):
            show_shapes(summarize(rank_answers(as_users_ask(model.bind(graph), graph), queries)))


if __name__ == "__main__":
    main()
