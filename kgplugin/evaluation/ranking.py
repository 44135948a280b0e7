"""The one ranking protocol: filtered, in both directions, with ties at their mean rank."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from kgplugin.budget import Allowance
from kgplugin.evaluation.ranks import mean_ranks
from kgplugin.graph.adjacency import Adjacency
from kgplugin.graph.arrays import Floats, Ints, Mask
from kgplugin.graph.graph import Graph
from kgplugin.graph.qualifiers import QualifierSet
from kgplugin.graph.relations import directed, inverse, is_forwards, oriented
from kgplugin.graph.statistics.roles import roles_of
from kgplugin.inference.rows import batch_size
from kgplugin.models.protocol import Predictor
from kgplugin.options import Options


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
        relations = directed(type_, backwards)
        sources, answers = oriented(relations, head, tail)
        return cls(
            sources,
            relations,
            answers,
            np.full(len(head), np.nan) if held_out.confidence is None else held_out.confidence[statements],
            [sets[statement] for statement in statements.tolist()] if sets else None,
            adjacency,
            directed(filter_type, backwards),
            np.flatnonzero((adjacency.degree == 0) & protocol.linked_candidates_only),
        )

    def scores(self, predictor: Predictor, part: slice) -> Tensor:
        sources, relations = (
            torch.as_tensor(ids[part], device=predictor.device) for ids in (self.sources, self.relations)
        )
        qualifiers = self.qualifiers[part] if self.qualifiers and predictor.uses_qualifiers else None
        with torch.no_grad():
            return predictor.score(sources, relations, qualifiers).cpu()

    def ranks(self, scores: Floats, part: slice) -> Floats:
        """scores: [part, entities]"""
        return mean_ranks(scores[np.arange(len(scores)), self.answers[part]], scores, self.rivals(part))

    def rivals(self, part: slice | Ints) -> Mask:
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


def rank_questions(
    predictor: Predictor, questions: Questions, count: int | None = None, allowance: Allowance | None = None
) -> Floats:
    """The rank of each answer, for the first `count` questions or as many as the time allows."""
    count = len(questions) if count is None else min(count, len(questions))
    parts = (allowance or Allowance()).batches(count, batch_size(predictor))
    return np.concatenate([[], *(questions.ranks(questions.scores(predictor, part).numpy(), part) for part in parts)])


def confidence_metrics(predictor: Predictor, questions: Questions, ranks: Floats) -> dict[str, Any]:
    """Over the ranked tails of known confidence: weighted MRR, and the model's error if it estimates them."""
    rated = np.flatnonzero(
        ~np.isnan(questions.confidence[: len(ranks)]) & is_forwards(questions.relations[: len(ranks)])
    )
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


class Popularity(Predictor):
    """The baseline: a target scores by how often the relation leads to it, whatever the source."""

    def __init__(self, graph: Graph) -> None:
        self.graph, self.device, self.scorable = graph, torch.device("cpu"), np.ones(graph.num_entities, bool)

    def score(self, sources: Tensor, relations: Tensor, qualifiers: Sequence[QualifierSet] | None = None) -> Tensor:
        roles = roles_of(self.graph.adjacency)
        return torch.from_numpy(np.stack([roles.counts(inverse(relation)) for relation in relations.tolist()])).log1p_()
