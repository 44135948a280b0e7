"""The examples that the pair scorer is fitted on: held-out facts, and a weighted sample of all other unstored links.

Scores come from a model that has seen no held-out fact. Everything else is as it will be when those are stored again:
each held-out fact is described as if only it, or only its row, were missing.
"""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Self

import numpy as np

from kgplugin.budget import Allowance
from kgplugin.graph.arrays import Floats, Ints, Mask
from kgplugin.graph.graph import Graph
from kgplugin.graph.relations import directed, inverse, is_forwards, oriented, type_of
from kgplugin.graph.statistics.roles import roles_of
from kgplugin.inference.candidates import Candidates
from kgplugin.inference.features import FEATURES, HEAD, TAIL, Links, RowMemo
from kgplugin.inference.rows import DEGREE
from kgplugin.inference.scorer import LinkScorer

_MOST_FACTS, _MOST_ROWS, _ROWS_A_FACT, _FEWEST_ROWS = 12_000, 12_000, 4, 2000
_MOST_LISTED = 1_000_000  # rows, among which those are drawn
_LINKS_A_STORED_EDGE, _MOST_LINKS, _TAIL_LINKS = 3, 32, 1  # expected, in the sample of one row
_FACTS_SHARE = 0.25  # of the time
_CHUNK = 2048


@dataclass(frozen=True, eq=False)
class Sample:
    features: Floats  # [links, FEATURES]
    types: Ints
    held_out: Mask
    whole_row: Mask  # held out with all its row's edges
    weights: Floats  # how many of the graph's unstored links each stands for; 1 for a held-out fact

    def select(self, chosen: Mask) -> Self:
        return type(self)(*(getattr(self, field.name)[chosen] for field in fields(self)))

    @classmethod
    def of_folds(cls, folds: Sequence["Sample"]) -> Self:
        """Each fold holds out other facts, but all see the same unstored links."""
        features, types, held_out, whole_row, weights = (
            np.concatenate([getattr(fold, f.name) for fold in folds]) for f in fields(cls)
        )
        return cls(features, types, held_out, whole_row, np.where(held_out, 1, weights / len(folds)))


def draw_sample(scorer: LinkScorer, held_out: Graph, allowance: Allowance, seed: int = 0) -> Sample:
    """`scorer` has not seen `held_out`, though its graph stores them."""
    random, memo = np.random.default_rng(seed), RowMemo(allowance.budget.progress)
    facts, types, whole_row = _facts(scorer, held_out, allowance.share(_FACTS_SHARE), random, memo)
    most_rows = int(np.clip(_ROWS_A_FACT * len(types), _FEWEST_ROWS, _MOST_ROWS))
    others, other_types, weights = _unstored(scorer, np.unique(types), most_rows, allowance.share(1), random, memo)
    is_fact = np.arange(len(facts) + len(others)) < len(facts)
    whole_row, weights = np.pad(whole_row, (0, len(others))), np.append(np.ones(len(facts)), weights)
    return Sample(np.concatenate([facts, others]), np.append(types, other_types), is_fact, whole_row, weights)


def _facts(
    scorer: LinkScorer, held_out: Graph, allowance: Allowance, random: np.random.Generator, memo: RowMemo
) -> tuple[Floats, Ints, Mask]:
    edges, seen, stored = held_out.adjacency, scorer.predictor.graph.stored, scorer.graph.adjacency
    new = is_forwards(edges.relation) & (seen.find(edges.source, edges.relation, edges.target) < 0)
    chosen = random.permutation(np.flatnonzero(new))[:_MOST_FACTS]
    heads, relations, tails = (ids[chosen].astype(np.int64) for ids in (edges.source, edges.relation, edges.target))
    hidden = np.ones((2, len(chosen)), np.int64)
    for own, row in zip(hidden, ((heads, relations), (tails, inverse(relations))), strict=True):
        left, count = (np.subtract(*adjacency.spans(*row)[::-1]) for adjacency in (seen, stored))
        own[left == 0] = count[left == 0]
    links = Links(heads, type_of(relations), tails)
    described: list[Floats] = [np.empty((0, FEATURES))]
    for part in allowance.batches(len(chosen), _CHUNK, 32):
        described.append(
            scorer.describer.describe(Links(*(ids[part] for ids in links)), None, memo, hidden[:, part])[0]
        )
    features = np.concatenate(described)
    # A twin that was held out with a fact is missing from the degrees too.
    pairs = edges.source.astype(np.int64) * edges.num_entities + edges.target
    _, pair, copies = np.unique(pairs, return_inverse=True, return_counts=True)
    twins, degrees = ((copies[pair[chosen]] - 1) * hidden).T[: len(features)], [HEAD + DEGREE, TAIL + DEGREE]
    features[:, degrees] = np.log1p(np.maximum(np.expm1(features[:, degrees]) - twins, 0))
    return features, links.types[: len(features)], hidden.max(0)[: len(features)] > 1


def _unstored(
    scorer: LinkScorer, types: Ints, most_rows: int, allowance: Allowance, random: np.random.Generator, memo: RowMemo
) -> tuple[Floats, Ints, Floats]:
    """By priority sampling of rows (Duffield et al., 2007), and in each row Poisson sampling by share."""
    sources, relations, importance, stands_for = _rows(scorer, types, random)
    priority = random.random(len(sources)) / importance
    order, candidates = np.argsort(priority), Candidates(scorer.graph)
    parts: list[tuple[Floats, Ints, Floats]] = [(np.empty((0, FEATURES)), np.empty(0, np.int64), np.empty(0))]
    done = 0
    for part in allowance.batches(min(len(order), most_rows), _CHUNK, 32):
        chosen, done = order[part], part.stop
        owners, targets, chances = _draw_links(scorer, sources[chosen], relations[chosen], candidates, random, memo)
        owners = chosen[owners]
        heads, tails = oriented(relations[owners], sources[owners], targets)
        features, _ = scorer.describer.describe(Links(heads, type_of(relations[owners]), tails), None, memo)
        parts.append((features, owners, chances))
    features, owners, chances = map(np.concatenate, zip(*parts, strict=True))
    threshold = priority[order[done]] if done < len(order) else np.inf
    return (
        features,
        type_of(relations[owners]),
        stands_for[owners] / (chances * np.minimum(importance[owners] * threshold, 1)),
    )


def _rows(scorer: LinkScorer, types: Ints, random: np.random.Generator) -> tuple[Ints, Ints, Floats, Floats]:
    """Each type's rows from the end that has more nodes, with how much each matters and how many it stands for."""
    roles, most = roles_of(scorer.graph.adjacency), _MOST_LISTED // max(len(types), 1)
    listed: list[tuple[Ints, Ints, Floats, Floats]] = [
        (np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0), np.empty(0))
    ]
    for type_ in types.tolist():
        holders = [np.count_nonzero(roles.counts(directed(type_, backwards))) for backwards in (False, True)]
        relation = directed(type_, holders[1] > holders[0] and not scorer.describer.one_way)
        sources = scorer.plausible_sources(relation)
        counts = roles.counts(relation)[sources]
        importance = np.where(counts > 0, np.sqrt(counts), np.exp(roles.affinity(relation)[sources]) / 2 + 0.01)
        importance /= np.sqrt(max(importance.sum(), 1))  # rare types get more than their share
        kept = random.permutation(len(sources))[:most]
        listed.append(
            (
                sources[kept],
                np.full(len(kept), relation),
                importance[kept],
                np.full(len(kept), len(sources) / max(len(kept), 1)),
            )
        )
    sources, relations, importance, stands_for = map(np.concatenate, zip(*listed, strict=True))
    return sources, relations, importance, stands_for


def _draw_links(
    scorer: LinkScorer,
    sources: Ints,
    relations: Ints,
    candidates: Candidates,
    random: np.random.Generator,
    memo: RowMemo,
) -> tuple[Ints, Ints, Floats]:
    """Unstored links as (row, target, the chance that it had to be drawn)."""
    found = []
    for positions, rows, logits in scorer.rough_rows(sources, relations, candidates, None, memo):
        start, stop = scorer.graph.adjacency.spans(rows.sources, rows.relations)
        shares = logits.softmax(1).nan_to_num_()
        roots = shares.sqrt()
        expected = logits.new_tensor(np.minimum(_LINKS_A_STORED_EDGE * (1 + stop - start), _MOST_LINKS))
        chances = (
            roots.mul_(_TAIL_LINKS / roots.sum(1, keepdim=True).clamp(min=1e-9))
            .addcmul_(shares, expected[:, None])
            .clamp_(max=1)
            .numpy()
        )
        at, columns = (random.random(chances.shape, np.float32) < chances).nonzero()
        found.append((positions[at], rows.columns.entities(at, columns), chances[at, columns]))
    owners, targets, chances = map(np.concatenate, zip(*found, strict=True))
    return owners, targets, chances
