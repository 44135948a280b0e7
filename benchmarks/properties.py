"""Properties as evidence, new nodes and recommendations: `python -m benchmarks.properties cora`."""

import time
from dataclasses import replace
from pathlib import Path
from typing import Any

import click
import numpy as np
import pandas as pd
import pyarrow.compute as pc

from benchmarks.auto import read_split
from benchmarks.query_sets import DATA
from kgplugin.budget import Allowance
from kgplugin.clock import clock
from kgplugin.evaluation.link_ranking import rank_links
from kgplugin.evaluation.ranking import Popularity, Questions, rank_questions
from kgplugin.graph.files import read_graphs
from kgplugin.graph.graph import Graph
from kgplugin.graph.splits import Split
from kgplugin.graph.statistics.roles import roles_of
from kgplugin.inference.scorer import LinkScorer
from kgplugin.training import api

_TOP = 20
_BINS = 0.02, 0.1, 0.3, 0.5, 0.8, 1


def texts(file: str, name: str) -> pd.DataFrame:
    return pd.read_csv(DATA / file, sep="\t", names=["id", name], dtype=str, quoting=3, keep_default_na=False)


def nodes_of(name: str) -> pd.DataFrame:
    if name == "cora":
        return pd.read_csv(DATA / "cora/papers.csv.gz")[["id", "words"]]
    if name == "wn18rr":
        nodes = texts("wn18rr/entity_text.tsv.gz", "text")
        nodes[["name", "gloss"]] = nodes.pop("text").str.split(", ", n=1, expand=True)
        return nodes
    descriptions = texts("fb15k-237/entity_descriptions.tsv.gz", "description")
    return texts("fb15k-237/entity_labels.tsv", "name").merge(descriptions, how="left")


def described_split(name: str) -> Split:
    split = read_split(name)
    graph = api.with_properties(split.graph, nodes_of(name), "id")
    return Split(graph, split.train_ids, split.valid_ids, split.test_ids, supplied=True)


def trained(graph: Graph | Split, file: Path | None, **options: Any) -> api.TrainedModel:
    clock.source = time.process_time
    model = api.load(file) if file and file.exists() else api.train(graph, **options)
    if file:
        model.save(file)
    record = model.record
    click.echo(f"{record.seconds:.0f} s of CPU: " + ", ".join(f"{m.method} {m.seconds:.0f} s" for m in record.members))
    click.echo("\n".join(record.notes))
    return model


def ranked(scorer: LinkScorer, questions: Questions, seconds: float) -> np.ndarray:
    ranks = rank_links(scorer, questions, Allowance(seconds))
    popular = rank_questions(Popularity(scorer.graph), questions, len(ranks))
    error = np.std(1 / ranks) / np.sqrt(len(ranks) / 2)
    click.echo(
        f"MRR {np.mean(1 / ranks):.4f} ± {error:.4f}, Hits@10 {np.mean(ranks <= 10):.4f}, by popularity "
        f"{np.mean(1 / popular):.4f}; {len(ranks):,} of {len(questions):,} rankings"
    )
    return ranks


def recall(scorer: LinkScorer, users: np.ndarray, test: Graph) -> str:
    """Of the guesses that `kg.predict` gives, and of the most popular items."""
    stored, wanted = scorer.graph.adjacency, test.adjacency
    rows, items, _ = scorer.propose(users, 0 * users, _TOP)
    found = np.bincount(rows, wanted.find(users[rows], 0, items) >= 0, len(users)) / wanted.degree[users]
    popular = np.argsort(-roles_of(stored).counts(1))
    tops = [popular[stored.find(np.full(len(popular), user), 0, popular) < 0][:_TOP] for user in users]
    by_popularity = (wanted.find(np.repeat(users, _TOP), 0, np.concatenate(tops)) >= 0).reshape(-1, _TOP).sum(1)
    return (
        f"Recall@{_TOP} {found.mean():.4f} ± {found.std() / np.sqrt(len(users)):.4f}, "
        f"by popularity {np.mean(by_popularity / wanted.degree[users]):.4f}; {len(users):,} users"
    )


@click.group()
def main() -> None:
    """Times are CPU seconds, over all threads."""


def common(command: Any) -> Any:
    command = click.option("--minutes", default=3.0)(command)
    help_ = "Use the model in this file, or save it there."
    return main.command()(click.option("--model", "file", type=click.Path(path_type=Path), help=help_)(command))


@common
@click.argument("name", type=click.Choice(["cora", "wn18rr"]))
@click.option("--encoder")
@click.option("--features/--no-features", default=True)
@click.option("--link-seconds", default=np.inf, help="Rank a sample of the test edges, within this time.")
def links(name: str, file: Path | None, link_seconds: float, **options: Any) -> None:
    """On the benchmark's own split."""
    split = described_split(name)
    model = trained(split, file, **options)
    ranked(model.bind(split.train), Questions.of(split.test, split.graph), link_seconds)


@common
@click.option("--encoder")
@click.option("--link-seconds", default=60.0, help="Rank a sample of the hidden edges, within this time.")
def new_nodes(file: Path | None, link_seconds: float, **options: Any) -> None:
    """FB15k-237, with all edges of a tenth of its entities hidden. Every entity competes in every ranking."""
    whole, random = described_split("fb15k-237").graph, np.random.default_rng(0)
    new = random.random(whole.num_entities) < 0.1
    hidden = new[whole.head] | new[whole.tail]
    seen, test = (whole.select(np.flatnonzero(part)) for part in (~hidden, hidden))
    earlier = replace(seen, keys=pc.if_else(new, None, seen.keys))
    earlier = earlier.with_properties(seen.properties.moved(np.where(new, -1, np.arange(len(new)))))
    model = trained(earlier, file, **options)
    scorer, questions = model.bind(seen), Questions.of(test, whole)
    ranks = ranked(scorer, questions, link_seconds)
    from_new = new[questions.sources[: len(ranks)]]
    click.echo(f"From a new node {np.mean(1 / ranks[from_new]):.4f}, to one {np.mean(1 / ranks[~from_new]):.4f}")

    asked = [
        (r, np.intersect1d(scorer.plausible_sources(r), np.flatnonzero(new)[:40])) for r in range(seen.num_relations)
    ]
    sources = np.concatenate([own for _, own in asked])
    relations = np.concatenate([np.full(len(own), relation) for relation, own in asked])
    rows, targets, scores = scorer.propose(sources, relations, 10, least=_BINS[0])
    right, bins = whole.adjacency.find(sources[rows], relations[rows], targets) >= 0, np.digitize(scores, _BINS)
    for number in np.unique(bins):
        own = bins == number
        click.echo(
            f"From {_BINS[number - 1]}: {own.sum():,} links at {scores[own].mean():.3f}, {right[own].mean():.3f} right"
        )


@common
@click.option("--users", "count", default=1000, help="How many to ask for.")
@click.option("--later", is_flag=True, help="Those users join the graph after the training.")
def movielens(file: Path | None, count: int, later: bool, **options: Any) -> None:
    """MovieLens-1M, on UltraGCN's split."""
    graph, test = read_graphs([DATA / "ml-1m" / f"{part}.txt.gz" for part in ("train", "test")])
    users = np.random.default_rng(0).permutation(np.unique(test.head))[:count].astype(np.int64)
    before = graph.select(np.flatnonzero(~np.isin(graph.head, users))) if later else graph
    click.echo(recall(trained(before, file, **options).bind(graph), users, test))


if __name__ == "__main__":
    main()
