"""QUEST on NL27k and CN15k, its ablations and its spectral start, and the doubt score on CoDEx-S."""

import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import click
import numpy as np
from scipy.stats import mannwhitneyu
from xopen import xopen

from benchmarks.scratch import DATA, show
from kgplugin.clock import clock
from kgplugin.evaluation.ranking import Protocol, Questions, error_metrics, rank_questions
from kgplugin.graph.files import read_graph
from kgplugin.graph.graph import Graph
from kgplugin.graph.merging import graph_of_triples
from kgplugin.graph.splits import Split
from kgplugin.graph.statistics.confidence import type_means
from kgplugin.graph.vocabulary import Alignment
from kgplugin.models.quest import Quest
from kgplugin.progress import Progress
from kgplugin.training import api
from kgplugin.training.doubts import find_doubts

ABLATIONS: dict[str, dict[str, Any]] = {
    "every part on": {},
    "another seed": {"seed": 1},
    "no spectral start": {"spectral": False},
    "no smoothness": {"smoothness": 0},
    "smoothness left on": {"smoothnessUntil": 1},
    "no pseudo labels": {"pseudoLabels": False},
    "fixed task weights": {"taskWeights": False},
    "no distribution target": {"distribution": False},
    "published sigma": {"sigma": 0.6},
    "hinge loss": {"ranking": "hinge"},
    "no ranking head": {"ranking": "off"},
    "no evidence": {"evidence": False},
}
_NAME = click.argument("name", type=click.Choice(["nl27k", "cn15k"]))


def read_split(name: str) -> Split:
    """Every published row counts. The loaders would drop CN15k's exact repeats."""
    parts = []
    for part in "train", "val", "test":
        with xopen(DATA / name / f"{part}.tsv.gz", encoding="utf-8", threads=0) as lines:
            parts.append([line.rstrip("\n").split("\t") for line in lines])
    rows = [row for part in parts for row in part]
    graph = graph_of_triples([(head, type_, tail) for head, type_, tail, _ in rows])
    graph = replace(graph, confidence=np.array([row[3] for row in rows], np.float32))
    return Split.of_sizes(graph, len(parts[0]), len(parts[1]))


def scores(model: Quest, split: Split, held_out: Graph) -> dict[str, dict[str, float]]:
    """Tails only, filtered by all three parts: for all rows, and for those whose triple is not in the training part."""
    predictor = model.bind(split.train, Alignment.identity(split.train))
    questions = Questions.of(held_out, split.graph, Protocol(tails_only=True))
    ranks, stated, types = rank_questions(predictor, questions), questions.confidence, questions.relations // 2
    estimator = predictor.confidence_estimator
    assert estimator
    predicted, low, high = estimator.estimate(np.stack([questions.sources, types, questions.answers]), Progress())
    unseen = split.train.stored.find(questions.sources, questions.relations, questions.answers) < 0
    assert split.train.confidence is not None
    means = {
        "mseOfMean": np.full(len(types), split.train.confidence.mean()),
        "mseOfTypeMean": type_means(split.train)[types],
    }
    return {
        part: {"rows": int(rows.sum())}
        | error_metrics(predicted[rows], stated[rows])
        | {"wmrr": np.average(1 / ranks[rows], weights=stated[rows]), "hits1": (ranks[rows] <= 1).mean()}
        | {"covered": ((low <= stated) & (stated <= high))[rows].mean(), "width": (high - low)[rows].mean()}
        | {name: error_metrics(guess[rows], stated[rows])["mse"] for name, guess in means.items()}
        for part, rows in {"all": np.ones_like(unseen), "unseen": unseen}.items()
    }


def timed(work: Callable[[], Any]) -> tuple[Any, dict[str, float]]:
    wall, cpu = time.perf_counter(), time.process_time()
    return work(), {"seconds": time.perf_counter() - wall, "cpuSeconds": time.process_time() - cpu}


def spectral_start(graph: Graph) -> Quest:
    """A model with the default settings, trained until the solver has converged and one step beyond."""
    model = Quest.create(graph, 1800, {})
    trainer = model.trainer(graph, 0)
    while not model.started:
        trainer.step(0)
    return model


@click.group()
def main() -> None:
    pass


@main.command()
@_NAME
@click.option("--minutes", default=30.0)
@click.option("--cpu-time", is_flag=True, help="Count the minutes as CPU time, on a machine that is busy.")
def accuracy(name: str, minutes: float, cpu_time: bool) -> None:
    """Train as a user would, with one checkpoint chosen on validation, and score the test part."""
    split = read_split(name)
    if cpu_time:
        clock.source = time.process_time
    trained, times = timed(lambda: api.train(split, method="quest", minutes=minutes))
    [member] = trained.record.members
    show(**times, steps=member.steps, settings=member.settings, **scores(trained.members["quest"], split, split.test))


@main.command()
@_NAME
@click.option("--steps", default=100_000)
@click.option("--only", multiple=True, type=click.Choice(list(ABLATIONS)))
def ablations(name: str, steps: int, only: tuple[str, ...]) -> None:
    """The same number of steps for each row, scored on the validation part. Also times the spectral start."""
    split = read_split(name)
    start, times = timed(lambda: spectral_start(split.train))
    show(row="spectral start", width=start.entities.shape[1], **times)
    for row in only or ABLATIONS:
        settings = dict(ABLATIONS[row])
        seed = settings.pop("seed", 0)
        model = Quest.create(split.train, 1800, settings, seed)
        if model.settings.spectral:
            model.load_state_dict({"entities": start.entities, "started": start.started}, strict=False)
        trainer = model.trainer(split.train, seed)
        for step in range(steps):
            trainer.step(step / steps)
        show(row=row, **scores(model, split, split.valid)["all"])


@main.command()
@click.option("--minutes", default=1.0)
@click.option("--seed", default=0)
def doubts(minutes: float, seed: int) -> None:
    """Give 5% of the edges a wrong tail that their type has elsewhere, drawn evenly or as often as it occurs."""
    graph = read_graph([DATA / "codex-s" / f"{part}.txt" for part in ("train", "valid", "test")])
    for draw, pool in {"evenly": np.unique, "by frequency": np.asarray}.items():
        random, tail, wrong = np.random.default_rng(seed), graph.tail.copy(), np.zeros(graph.num_statements, bool)
        for statement in random.permutation(graph.num_statements):
            head, type_ = graph.head[statement], graph.type[statement]
            tails = pool(graph.tail[graph.type == type_])
            tails = tails[(graph.stored.find(np.full(len(tails), head), 2 * type_, tails) < 0) & (tails != head)]
            if len(tails):
                tail[statement], wrong[statement] = random.choice(tails), True
            if wrong.mean() >= 0.05:
                break
        spoiled = replace(graph, tail=tail)
        found, times = timed(lambda: find_doubts(spoiled, 60 * minutes, 0, Progress()))  # noqa: B023
        auroc = mannwhitneyu(found.doubt[wrong], found.doubt[~wrong]).statistic / wrong.sum() / (~wrong).sum()
        queue = wrong[np.argsort(-found.doubt)]
        top = {"wrongOfFirst100": queue[:100].mean(), "wrongOfFirst1000": queue[:1000].mean()}
        show(draw=draw, auroc=auroc, **top, meanDoubt=found.doubt.mean(), **times)


if __name__ == "__main__":
    main()
