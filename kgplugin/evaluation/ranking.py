"""The one ranking protocol: filtered, in both directions, with ties at their mean rank."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from kgplugin.clock import clock
from kgplugin.graph.adjacency import Adjacency
from kgplugin.graph.arrays import Floats, Ints, Mask
from kgplugin.graph.graph import Graph
from kgplugin.graph.qualifiers import QualifierSet
from kgplugin.graph.statistics.roles import roles_of
from kgplugin.inference.beam import BeamPredictor
from kgplugin.inference.guesses import batch_size
from kgplugin.models.protocol import Predictor
from kgplugin.options import Options
from kgplugin.progress import Progress

_BATCH_SECONDS = 0.2


class Protocol(Options):
    """Departures from the usual protocol that some benchmarks make."""

    tails_only: bool = False
    filter_by_qualifiers: bool = False  # another answer is removed only if it holds under the same qualifiers
    linked_candidates_only: bool = False  # entities that occur only as qualifier values do not compete


@dataclass(frozen=True, eq=False)
class Questions:
    """For each held-out statement and direction: (source, relation, ?), its answer, and the rivals to leave out."""

    sources: Ints  # int64 [questions]
    relations: Ints  # int64 [questions], directed
    answers: Ints  # int64 [questions]
    confidence: Floats  # [questions]; NaN is unknown
    qualifiers: Sequence[QualifierSet] | None
    known: Adjacency
    known_relations: Ints  # [questions]: the question's relation in `known`
    excluded: Ints  # entities that never compete

    def __len__(self) -> int:
        return len(self.sources)

    @classmethod
    def of(cls, held_out: Graph, known: Graph, protocol: Protocol | None = None, seed: int = 0) -> "Questions":
        """`known` holds every true statement, in the same numbering. The order is random, so any start is a sample."""
        protocol = protocol or Protocol()
        statements = np.random.default_rng(seed).permutation(np.flatnonzero(held_out.positive))
        directions = 1 if protocol.tails_only else 2
        backwards, statements = np.tile(np.arange(directions), len(statements)), np.repeat(statements, directions)
        head, type_, tail = (ids[statements].astype(np.int64) for ids in (held_out.head, held_out.type, held_out.tail))
        sets = qualifier_sets(held_out) if len(held_out.qualifiers) else None
        adjacency, filter_type = known.adjacency, type_
        if protocol.filter_by_qualifiers:
            adjacency, filter_types = _by_qualifiers(held_out, known.select(np.flatnonzero(known.positive)))
            filter_type = filter_types[statements]
        return cls(
            np.where(backwards, tail, head),
            2 * type_ + backwards,
            np.where(backwards, head, tail),
            np.full(len(head), np.nan) if held_out.confidence is None else held_out.confidence[statements],
            [sets[statement] for statement in statements.tolist()] if sets else None,
            adjacency,
            2 * filter_type + backwards,
            np.flatnonzero((adjacency.degree == 0) & protocol.linked_candidates_only),
        )

    def scores(self, predictor: Predictor, part: slice) -> Tensor:
        sources, relations = (
            torch.as_tensor(ids[part], device=predictor.device) for ids in (self.sources, self.relations)
        )
        qualifiers = self.qualifiers[part] if self.qualifiers and predictor.uses_qualifiers else None
        with torch.no_grad():
            return predictor.score(sources, relations, qualifiers).cpu()

    def rivals(self, part: slice) -> Mask:
        """bool [part, entities]: the entities that each answer is ranked against."""
        rows, edges = self.known.edges_from(self.sources[part], self.known_relations[part])
        answers = self.answers[part]
        rivals = np.ones((len(answers), self.known.num_entities), bool)
        rivals[rows, self.known.target[edges]] = rivals[np.arange(len(answers)), answers] = False
        rivals[:, self.excluded] = False
        return rivals


def qualifier_sets(graph: Graph) -> list[QualifierSet]:
    """Each statement's qualifiers, sorted."""
    pairs: list[list[tuple[int, int]]] = [[] for _ in range(graph.num_statements)]
    entries = graph.qualifiers
    for statement, name, value in zip(
        entries.statement.tolist(), entries.name.tolist(), entries.value.tolist(), strict=True
    ):
        pairs[statement].append((name, value))
    return [tuple(sorted(of_statement)) for of_statement in pairs]


def _by_qualifiers(held_out: Graph, known: Graph) -> tuple[Adjacency, Ints]:
    """The known triples with (type, qualifiers) for their type, and that type for each held-out statement."""
    numbers: dict[tuple[int, QualifierSet], int] = {}
    held_out_types, known_types = (
        np.array(
            [
                numbers.setdefault(key, len(numbers))
                for key in zip(graph.type.tolist(), qualifier_sets(graph), strict=True)
            ],
            np.int64,
        )
        for graph in (held_out, known)
    )
    return Adjacency.build(known.num_entities, len(numbers), known.head, known_types, known.tail), held_out_types


class Batches:
    """Slices of range(count) that each take a fraction of a second, until all are done or the time is up."""

    def __init__(
        self, count: int, largest: int, seconds: float = np.inf, progress: Progress | None = None, first: int = 2
    ) -> None:
        self._count, self._largest, self._progress = count, largest, progress
        self._began = clock.now()
        self._deadline = self._began + seconds
        self._size, self.done = first, 0

    def __iter__(self) -> "Batches":
        return self

    def __next__(self) -> slice:
        now = clock.now()
        if self._progress:
            self._progress.check()
        if self.done == self._count or (self.done and now > self._deadline):
            raise StopIteration
        if self.done and now - self._began < _BATCH_SECONDS / 2:
            self._size = min(4 * self._size, self._largest)
        start, self.done, self._began = self.done, min(self.done + self._size, self._count), now
        return slice(start, self.done)


def rank(
    predictor: Predictor,
    questions: Questions,
    count: int | None = None,
    seconds: float = np.inf,
    progress: Progress | None = None,
) -> Floats:
    """The rank of each answer, for the first `count` questions or as many as the time allows."""
    count = len(questions) if count is None else min(count, len(questions))
    ranks: list[float] = []
    for part in Batches(count, batch_size(predictor), seconds, progress):
        ranks += filtered_ranks(
            questions.scores(predictor, part).numpy(), questions.rivals(part), questions.answers[part]
        )
    return np.array(ranks)


def filtered_ranks(scores: Floats, rivals: Mask, answers: Ints) -> list[float]:
    """scores, rivals: [batch, entities]. A NaN counts against the answer."""
    ranks = []
    for row, competes, answer in zip(scores, rivals, answers.tolist(), strict=True):
        below, level = (np.count_nonzero(competes & test) for test in (row < row[answer], row == row[answer]))
        ranks.append(float(1 + np.count_nonzero(competes) - below - level / 2))
    return ranks


def ranking_metrics(ranks: Floats) -> dict[str, Any]:
    return {"mrr": float((1 / ranks).mean())} | {f"hits{k}": float((ranks <= k).mean()) for k in (1, 3, 10)}


def confidence_metrics(predictor: Predictor, questions: Questions, ranks: Floats) -> dict[str, Any]:
    """Over the ranked tails of known confidence: weighted MRR, and the model's error if it estimates them."""
    rated = np.flatnonzero(~np.isnan(questions.confidence[: len(ranks)]) & (questions.relations[: len(ranks)] % 2 == 0))
    if not len(rated):
        return {}
    stated = questions.confidence[rated]
    metrics = {"wmrr": float(np.average(1 / ranks[rated], weights=stated))}
    columns = questions.sources, questions.relations, questions.answers
    heads, relations, tails = (torch.as_tensor(ids[rated], device=predictor.device) for ids in columns)
    with torch.no_grad():
        estimated = predictor.estimate_confidence(heads, relations, tails)
    return metrics if estimated is None else metrics | error_metrics(estimated.cpu().numpy(), stated)


def error_metrics(estimated: Floats, stated: Floats) -> dict[str, Any]:
    return {"mse": float(np.square(estimated - stated).mean()), "mae": float(np.abs(estimated - stated).mean())}


class Popularity(BeamPredictor):
    """The baseline: a target scores by how often the relation leads to it, whatever the source."""

    def __init__(self, graph: Graph) -> None:
        self.graph, self.device, self.scorable = graph, torch.device("cpu"), np.ones(graph.num_entities, bool)

    def score(self, sources: Tensor, relations: Tensor, qualifiers: Sequence[QualifierSet] | None = None) -> Tensor:
        roles = roles_of(self.graph.adjacency)
        return torch.from_numpy(np.stack([roles.counts(relation ^ 1) for relation in relations.tolist()])).log1p_()
