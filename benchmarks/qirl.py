"""Rules on Kinship, UMLS, WN18RR and FB15k-237; the circuit beside other path finders; and Decagon."""

import copy
import resource
import time
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import click
import numpy as np
import torch

from benchmarks.auto import read_split
from benchmarks.scratch import DATA, show
from kgplugin.evaluation.ranking import Protocol, Questions, rank_questions
from kgplugin.evaluation.ranks import ranking_metrics
from kgplugin.graph.files import read_graph
from kgplugin.graph.splits import Split
from kgplugin.graph.vocabulary import Alignment
from kgplugin.models.protocol import Predictor
from kgplugin.models.qirl import Qirl
from kgplugin.models.qirl.agent import Agent
from kgplugin.models.qirl.candidates import CandidatePool
from kgplugin.models.qirl.counts import count
from kgplugin.models.qirl.edge_sampler import EdgeSampler, training_edges
from kgplugin.models.qirl.fitting import Fitter
from kgplugin.models.qirl.index import index_of
from kgplugin.models.qirl.policies import policy_of
from kgplugin.models.qirl.scoring import BEST, VOTE
from kgplugin.models.qirl.search import FoundPaths, all_paths
from kgplugin.progress import Progress
from kgplugin.training import api

_NAME = click.argument("name", type=click.Choice(["kinship", "umls", "wn18rr", "fb15k-237"]))
_SAMPLE = 3000  # test questions, where not all are ranked
_NEGATIVES = 10


def bind(model: Qirl, split: Split) -> Predictor:
    return model.bind(split.train, Alignment.identity(split.train))


def test_scores(model: Qirl, split: Split, questions: int | None = None) -> dict[str, float]:
    return ranking_metrics(rank_questions(bind(model, split), Questions.of(split.test, split.graph), questions))


def best_rule_only(model: Qirl) -> Qirl:
    """The same rules, with each target scored by nothing but the precision of its best one."""
    plain = copy.copy(model)
    plain.table = replace(model.table, values=model.table.values.copy(), weights=np.zeros_like(model.table.weights))
    plain.table.values[:, VOTE], plain.table.weights[:, 0, BEST] = 0, 1
    return plain


def paper_measures(model: Qirl, split: Split) -> dict[str, float]:
    """Tails only. Each (head, relation) ranks its test tails among ten false tails each, from the relation's range."""
    predictor, known, random = bind(model, split), split.graph.adjacency, np.random.default_rng(0)
    questions = Questions.of(split.test, split.graph, Protocol(tails_only=True))
    asked = list(dict.fromkeys(zip(questions.sources.tolist(), questions.relations.tolist(), strict=True)))[:_SAMPLE]
    ranges = {relation: np.unique(known.target[known.relation == relation]) for relation in {r for _, r in asked}}
    precisions, wins = [], []
    for source, relation in asked:
        right = questions.answers[(questions.sources == source) & (questions.relations == relation)]
        wrong = np.setdiff1d(ranges[relation], known.target[known.edges_from(np.array([source]), relation)[1]])
        wrong = random.permutation(wrong)[: _NEGATIVES * len(right)]
        if len(wrong):
            scores = predictor.score(torch.tensor([source]), torch.tensor([relation]))[0].numpy()
            above = (scores[wrong] >= np.sort(scores[right])[::-1, None]).sum(1)  # a tie counts against the true tail
            places = np.arange(1, len(right) + 1)
            precisions.append(np.mean(places / (places + above)))
            wins += (above == 0).tolist()
    return {"map": float(np.mean(precisions)), "accuracy": float(np.mean(wins))}


@click.group()
def main() -> None:
    pass


@main.command()
@_NAME
@click.option("--minutes", default=10.0)
@click.option("--circuit-only", is_flag=True, help="Leave out the rules of the search.")
def accuracy(name: str, minutes: float, circuit_only: bool) -> None:
    """Train as kg.train does, and rank every test statement in both directions."""
    split, progress, began = read_split(name), Progress(), time.process_time()
    settings = {"search": not circuit_only}
    trained = api.train(split, method="qirl", minutes=minutes, settings=settings, progress=progress)
    model, spent = trained.members["qirl"], time.process_time() - began
    assert isinstance(model, Qirl)
    show(validation=[(entry["seconds"], round(entry["mrr"], 3)) for entry in progress.log if "mrr" in entry])
    sizes = {
        "rules": len(model.table.keys),
        "parameters": sum(map(torch.numel, policy_of(model.settings).parameters())),
    }
    show(name=name, seconds=trained.record.seconds, cpuSeconds=spent, **sizes, **test_scores(model, split))
    show(bestRuleOnly=test_scores(best_rule_only(model), split, _SAMPLE)["mrr"], **paper_measures(model, split))


def _batches(finder: str, split: Split, sampler: EdgeSampler) -> Iterator[tuple[int, int, FoundPaths | None]]:
    """The episodes and successes so far, and the newest paths."""
    adjacency = split.train.adjacency
    settings = Qirl.create(split.train, 0, {} if finder == "search" else {"policy": finder}).settings
    if finder == "search":
        while len(relations := np.repeat(np.arange(len(sampler.sizes)), sampler.quotas(512, passes=1))):
            yield 0, 0, all_paths(index_of(adjacency), sampler.take(relations), relations, settings.max_length, 0)
        return
    agent = Agent(settings, adjacency, sampler, 0)
    for found in agent.batches():
        yield agent.episodes, agent.successes, found


@main.command()
@_NAME
@click.option("--episodes", default=65_536)
def policies(name: str, episodes: int) -> None:
    """Each finder after equal episodes, and after the CPU time that the circuit took. All rules are fitted alike."""
    split, random = read_split(name), np.random.default_rng(0)
    adjacency = split.train.adjacency
    edges = training_edges(split.valid, adjacency, random)

    def new_sampler() -> EdgeSampler:
        return EdgeSampler(index_of(adjacency), edges, np.random.default_rng(0))

    def describe(pool: CandidatePool) -> dict[str, Any]:
        model, sampler = Qirl.create(split.train, 0, {}), new_sampler()
        model.table = model.table.with_rules(pool.best(60, model.table.keys))
        fitter = Fitter(adjacency, sampler, np.random.default_rng(0))
        for step in fitter.plan(sampler.quotas(12_000, passes=1)):
            fitter.learn(model.table, step)
        return {"rules": len(model.table.keys), "mrr": test_scores(model, split, _SAMPLE)["mrr"]}

    next(done for done, _, _ in _batches("circuit", split, new_sampler()) if done)  # loads the kernels
    circuit_seconds = np.inf
    for finder in "circuit", "mlp", "uniform", "search":
        pool, seconds, began = CandidatePool(Qirl.create(split.train, 0, {}).table.format), 0.0, time.process_time()
        marks = {"circuit": {"episodes"}, "search": {"time"}}.get(finder, {"episodes", "time"})
        for done, successes, found in _batches(finder, split, new_sampler()):
            if found:
                pool.add_paths(found, finder)
            seconds += time.process_time() - began
            for mark in marks & {"episodes" * (done >= episodes), "time" * (seconds >= circuit_seconds)}:
                marks.remove(mark)
                success = successes / max(done, 1)
                show(finder=finder, equal=mark, episodes=done, cpuSeconds=seconds, success=success, **describe(pool))
            if not marks:
                break
            began = time.process_time()
        else:
            show(finder=finder, equal="ran out of edges", cpuSeconds=seconds, **describe(pool))
        circuit_seconds = seconds if finder == "circuit" else circuit_seconds


@main.command()
@click.option("--minutes", default=10.0)
def decagon(minutes: float) -> None:
    """Time and memory on a dense graph: training, then counting the best rule of each of 100 types."""
    graph = read_graph(DATA / "decagon" / "edges.tsv.gz")
    began = time.process_time()
    trained = api.train(graph, method="qirl", minutes=minutes)
    scores = {name: value for name, value in trained.record.report.items() if isinstance(value, int | float)}
    show(seconds=trained.record.seconds, cpuSeconds=time.process_time() - began, **scores)
    predictor = trained.members["qirl"].bind(graph, Alignment.identity(graph))
    best = [rule for type_ in range(0, len(graph.types), 13)[:100] for rule, *_ in predictor.rules(type_)[:1]]
    count(predictor.index, best[0], effort=1)  # loads the kernels
    began = time.process_time()
    counts = [count(predictor.index, rule) for rule in best]
    sampled, peak = sum(c.body_is_sampled for c in counts), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    show(counted=len(counts), sampled=sampled, cpuSeconds=time.process_time() - began, peakGigabytes=peak)


if __name__ == "__main__":
    main()
