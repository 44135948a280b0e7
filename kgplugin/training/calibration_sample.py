"""The proposals that calibration is fitted on, described as they will be when the held-out edges are stored again.

One class is the links that completion would propose. The other is the held-out edges that it would propose, each if
it alone were missing. The scores of both come from a model that has seen no held-out edge.
"""

from collections.abc import Sequence
from functools import partial

import numpy as np
from torch import Tensor

from kgplugin.budget import Allowance
from kgplugin.graph.adjacency import Adjacency
from kgplugin.graph.arrays import Floats, Ints, find_sorted
from kgplugin.graph.graph import Graph
from kgplugin.graph.qualifiers import QualifierSet
from kgplugin.graph.splits import Split
from kgplugin.graph.statistics.roles import roles_of
from kgplugin.graph.vocabulary import Alignment
from kgplugin.inference.bounded import SOURCES_A_REGION, Binder, BoundedScorer, needs_bounds
from kgplugin.inference.calibration.sample import Sample
from kgplugin.inference.candidates import Candidates
from kgplugin.inference.proposals import plausible_sources, shortlist
from kgplugin.inference.rows import Within, batch_size
from kgplugin.models.protocol import Predictor
from kgplugin.progress import Progress

_TOP_K = 10
_MOST_ROWS = 15_000  # of each stratum
_MOST_RELATIONS = 512  # the commonest
_FEWEST_RELATIONS = 32  # of a large graph, however short the time


class _Restored(Predictor):
    """A predictor's scores, beside a graph that also stores the held-out edges."""

    def __init__(self, predictor: Predictor, graph: Graph) -> None:
        self.graph, self._predictor = graph, predictor
        self.device, self.scorable = predictor.device, predictor.scorable
        self.has_absolute_scores, self.blank = predictor.has_absolute_scores, predictor.blank

    def score(self, sources: Tensor, relations: Tensor, qualifiers: Sequence[QualifierSet] | None = None) -> Tensor:
        return self._predictor.score(sources, relations, qualifiers)


def draw_sample(bind: Binder, split: Split, allowance: Allowance) -> Sample | None:
    """The strata share the time, and are weighted back to their sizes."""
    whole, held_out, identity = split.known, split.valid.adjacency, Alignment.identity(split.train)
    if not len(held_out):
        return None
    predictor = bind(split.train, identity, None).predictor
    restored = _Restored(predictor, whole)
    counts = np.bincount(held_out.relation, minlength=whole.num_relations)
    relations = np.argsort(-counts, kind="stable")[:_MOST_RELATIONS]
    if needs_bounds(predictor):  # the rows of a region have one relation, so each has strata of its own
        describe = partial(_describe_in_regions, BoundedScorer(bind, identity, predictor), split)
        groups, first, largest = list(relations[:, None]), 64, SOURCES_A_REGION
    else:
        describe, groups, first, largest = (
            partial(_describe, restored, Candidates(whole), None),
            [relations],
            2,
            batch_size(predictor),
        )
    parts, progress = [], allowance.budget.progress
    for number, group in enumerate(groups):
        if number >= _FEWEST_RELATIONS and not allowance.has_time():
            break
        for stratum, (rows, size) in enumerate(_strata(predictor, held_out, restored, group, progress)):
            own = allowance.share(1 / (3 * (len(groups) - number) - stratum))
            tables = {part.stop: describe(rows[part]) for part in own.batches(len(rows), largest, first)}
            for table in tables.values():
                parts.append((table, np.full(len(table), stratum == 0), np.full(len(table), size / max(tables))))
    if not parts:
        return None
    table, is_held_out, weights = map(np.concatenate, zip(*parts, strict=True))
    if is_held_out.all() or not is_held_out.any():
        return None
    scale, share = float(weights[is_held_out].mean()), len(held_out) / len(whole.adjacency)
    return Sample(table[:, 1:], table[:, 0].astype(np.int64), is_held_out, weights / scale, scale, share).thinned()


def _describe(restored: Predictor, candidates: Candidates, within: Within | None, rows: Ints) -> Floats:
    """The relation and features of each proposal. rows: source, relation and perhaps the one target to list."""
    sources, relations, *hidden = np.ascontiguousarray(rows.T)
    best = shortlist(
        restored, sources, relations, _TOP_K, candidates, hidden=hidden[0] if hidden else None, within=within
    )
    listed = best.log_shares.isfinite().numpy()
    row, place = (listed & (best.targets.numpy() == rows[:, 2:]) if hidden else listed).nonzero()
    return np.column_stack([relations[row], best.log_shares.numpy()[row, place], best.context.numpy()[row]])


def _describe_in_regions(bounded: BoundedScorer, split: Split, rows: Ints) -> Floats:
    """As completion sees a large graph. The held-out edges are restored only after the region is chosen."""
    [(_, entities, scorer)] = bounded.in_regions(rows[:, 0], rows[:, 1])
    predictor = scorer.predictor
    ids = split.valid_ids if split.supplied else np.concatenate([split.valid_ids, split.test_ids])
    head, tail = find_sorted(entities, split.graph.head[ids]), find_sorted(entities, split.graph.tail[ids])
    inside, region = (head >= 0) & (tail >= 0), predictor.graph
    columns = (region.head, head[inside]), (region.type, split.graph.type[ids][inside]), (region.tail, tail[inside])
    head, type_, tail = map(np.concatenate, columns)
    local = rows.copy()
    local[:, ::2] = find_sorted(entities, rows[:, ::2].ravel()).reshape(len(rows), -1)
    restored = _Restored(predictor, Graph(region.keys, region.types, head, type_, tail))
    return _describe(restored, Candidates(split.known), (split.known.adjacency, entities), local)


def _strata(
    predictor: Predictor, held_out: Adjacency, restored: Predictor, relations: Ints, progress: Progress
) -> list[tuple[Ints, int]]:
    """Held-out edges, rows that have a stored edge, and rows that have none: a random part of each, and its size."""
    graph, random = restored.graph, np.random.default_rng(0)
    new = predictor.graph.stored.find(held_out.source, held_out.relation, held_out.target) < 0
    strata: list[list[Ints]] = [[], [], []]
    sizes = [0, 0, 0]
    keep = 100 * _MOST_ROWS / (len(relations) * graph.num_entities)  # bounds the memory
    for relation in relations.tolist():
        progress.check()
        edges = np.flatnonzero(new & (held_out.relation == relation))
        edges = edges[np.isin(held_out.source[edges], plausible_sources(predictor, relation))]
        sources = plausible_sources(restored, relation)
        rows = np.column_stack([sources, np.full(len(sources), relation)])
        has_stored = roles_of(graph.adjacency).counts(relation)[sources] > 0
        answered = np.column_stack([held_out.source[edges], held_out.relation[edges], held_out.target[edges]])
        for number, part in enumerate([answered, rows[has_stored], rows[~has_stored]]):
            sizes[number] += len(part)
            strata[number].append(part[random.random(len(part)) < keep] if number == 2 else part)
    joined = map(np.concatenate, strata)
    return [
        (rows[random.choice(len(rows), min(len(rows), _MOST_ROWS), replace=False)], size)
        for rows, size in zip(joined, sizes, strict=True)
    ]
