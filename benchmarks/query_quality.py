"""Counts, missing edges and bounding, for a model saved by `benchmarks.auto`.

`python -m benchmarks.query_quality nell995-betae MODEL_FILE`
"""

from pathlib import Path

import click

from benchmarks.auto import QUERY_SETS, read_split
from benchmarks.query_sets import read_query_set
from kgplugin.evaluation.queries.metrics import rank_answers, summarize, summarize_by_missing_edges
from kgplugin.inference.bounded import BoundedModel
from kgplugin.logic.sampler import QuerySampler
from kgplugin.query.guided import GuidedSets
from kgplugin.training import api


@click.command()
@click.argument("name")
@click.argument("file", type=click.Path(exists=True, path_type=Path))
@click.option("--per-shape", default=100)
@click.option("--shape", "shapes", multiple=True, default=["1p"], help="To sample, where there is no query file.")
def main(name: str, file: Path, per_shape: int, shapes: tuple[str, ...]) -> None:
    split, model = read_split(name), api.load(file, "cpu")
    graph = split.train
    if name in QUERY_SETS:
        queries = read_query_set(name).test_queries(per_shape)
    else:
        queries = QuerySampler(split.graph.stored, 0).held_out(split.train_and_valid.stored, per_shape, shapes)
    outcomes = rank_answers(GuidedSets(model.bind(graph), graph).execute, queries)
    bounded, stored = (
        summarize(rank_answers(GuidedSets(projector, graph).execute, queries))
        for projector in (BoundedModel.of(model, model.bind(graph)), None)
    )
    by_missing = summarize_by_missing_edges(outcomes, graph.stored, split.graph.stored)
    click.echo("shape     MRR bounded    MAPE  stored  Spearman  stored   MRR by missing edges")
    for shape, row in summarize(outcomes).items():
        lacking = "  ".join(f"{count}: {part['mrr']:.3f}" for (of, count), part in by_missing.items() if of == shape)
        click.echo(
            f"{shape:6}{row['mrr']:7.3f}{bounded[shape]['mrr']:8.3f}{row['mape']:8.1%}{stored[shape]['mape']:8.1%}"
            f"{row['spearman'] or 0:10.3f}{stored[shape]['spearman'] or 0:8.3f}   {lacking}"
        )


if __name__ == "__main__":
    main()
