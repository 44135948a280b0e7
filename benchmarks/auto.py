"""`auto` on a benchmark's own split: `python -m benchmarks.auto nell995-betae --minutes 5`."""

import time
from pathlib import Path

import click
import numpy as np

from benchmarks.query_sets import DATA, QUERY_SETS, read_query_set, show_shapes
from kgplugin.budget import Allowance
from kgplugin.clock import clock
from kgplugin.evaluation.link_ranking import rank_links
from kgplugin.evaluation.queries.metrics import as_users_ask, rank_answers, summarize
from kgplugin.evaluation.ranking import Questions
from kgplugin.evaluation.ranks import ranking_metrics
from kgplugin.graph.files import read_graph, read_graphs
from kgplugin.graph.graph import Graph
from kgplugin.graph.merging import concatenate, supplied_split
from kgplugin.graph.relations import directed
from kgplugin.graph.splits import Split
from kgplugin.inference.scorer import LinkScorer
from kgplugin.training import api


def read_split(name: str) -> Split:
    if name in QUERY_SETS:
        data = read_query_set(name)
        return Split.of_sizes(data.whole, data.train.num_statements, data.valid.num_statements)
    return supplied_split(
        *read_graphs([next((DATA / name).glob(f"{part}.txt*")) for part in ("train", "valid", "test")])
    )


def hard_negative_accuracy(scorer: LinkScorer, split: Split, folder: Path) -> float:
    """CoDEx's triple classification: a threshold for each type is chosen on validation."""

    def scored(true: Graph, part: str) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        both = concatenate([true, read_graph(folder / f"{part}_negatives.txt")])
        scores = np.log(scorer.score(both.head, directed(both.type), both.tail).clip(min=1e-20))
        return scores, both.type, np.arange(len(scores)) < true.num_statements

    def best_threshold(scores: np.ndarray, true: np.ndarray) -> float:
        cuts = np.concatenate([[-np.inf], np.convolve(np.sort(scores), [0.5, 0.5], "valid"), [np.inf]])
        return cuts[((scores > cuts[:, None]) == true).sum(1).argmax()]

    scores, types, true = scored(split.valid, "valid")
    thresholds = np.full(len(split.graph.types), best_threshold(scores, true))
    for type_ in np.unique(types):
        thresholds[type_] = best_threshold(scores[types == type_], true[types == type_])
    scores, types, true = scored(split.test, "test")
    return float(((scores > thresholds[types]) == true).mean())


@click.command()
@click.argument("name")
@click.option("--method", default="auto")
@click.option("--minutes", default=5.0, help="Of CPU time, over all threads.")
@click.option("--model", "file", type=click.Path(path_type=Path), help="Use the model in this file, or save it there.")
@click.option("--per-shape", default=500, help="Test queries, where the benchmark has them.")
@click.option("--link-seconds", default=np.inf, help="Rank a sample of the test edges, within this time.")
def main(name: str, method: str, minutes: float, file: Path | None, per_shape: int, link_seconds: float) -> None:
    split = read_split(name)
    clock.source = time.process_time
    if file and file.exists():
        model = api.load(file)
    else:
        model = api.train(split, method=method, minutes=minutes, checkpoint=file and file.with_suffix(".checkpoint"))
        if file:
            model.save(file)
    record = model.record
    click.echo(f"{record.seconds:.0f} s of CPU: " + ", ".join(f"{m.method} {m.seconds:.0f} s" for m in record.members))
    click.echo("\n".join(record.notes))
    if record.reliability:
        click.echo(
            f"Calibration error {record.reliability.error():.3f}, completeness {record.reliability.completeness:.2f}"
        )

    scorer = model.bind(split.train)
    if link_seconds:
        ranks = rank_links(scorer, Questions.of(split.test, split.graph), Allowance(link_seconds))
        line = "Test MRR {mrr:.4f}, Hits@1 {hits1:.4f}, Hits@10 {hits10:.4f}, {rankings} rankings"
        click.echo(line.format(rankings=len(ranks), **ranking_metrics(ranks)))
    if (DATA / name / "test_negatives.txt").exists():
        click.echo(f"Accuracy on hard negatives {hard_negative_accuracy(scorer, split, DATA / name):.4f}")
    if name in QUERY_SETS and per_shape:
        queries = read_query_set(name).test_queries(per_shape)
        show_shapes(summarize(rank_answers(as_users_ask(scorer, split.train), queries)))


if __name__ == "__main__":
    main()
