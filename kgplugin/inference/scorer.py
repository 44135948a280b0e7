"""A model bound to a graph: the probability of any link, and the likeliest links from one end.

Scoring a whole row is cheap and depends on the direction, so it only proposes. Every number that a user sees comes
from `score`.
"""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
from scipy.special import logit
from torch import Tensor

from kgplugin.graph.arrays import Floats, Ints, Mask
from kgplugin.graph.graph import Graph
from kgplugin.graph.qualifiers import QualifierSet
from kgplugin.graph.relations import is_backwards, oriented, type_of
from kgplugin.graph.statistics.implications import IMPLIED
from kgplugin.graph.statistics.roles import roles_of
from kgplugin.inference.blend import BlendPredictor
from kgplugin.inference.candidates import Candidates
from kgplugin.inference.features import LinkDescriber, Links, RowMemo, SeenEnds
from kgplugin.inference.pair_scorer import Basis, PairScorer
from kgplugin.inference.rows import END_FEATURES, Rows

Proposals = tuple[Ints, Ints, Floats]  # row, target, probability
Described = tuple[Ints, Ints, Floats, Floats]  # and [links, FEATURES]

ROUGH_SLACK = 6  # a link is scored if its rough probability is within this factor of what is wanted
_LOWEST_AFFINITY = -3.5
_FEW_SOURCES = 500  # so few that all can be tried


def shortlist_size(wanted: int) -> int:
    """How many links to score in order to find the `wanted` best."""
    return wanted + max(wanted // 2, 6) if wanted else 0


def is_qualified(qualifiers: Sequence[QualifierSet] | None) -> Mask | None:
    return np.array([*map(bool, qualifiers)]) if qualifiers else None


class LinkScorer:
    """All ids are the graph's. Several threads may call it at once."""

    def __init__(
        self, forward: BlendPredictor, backward: BlendPredictor, pair_scorer: PairScorer, graph: Graph | None = None
    ) -> None:
        """`graph` is for calibration: the predictors' own, with the held-out edges."""
        self.predictor, self.pair_scorer, self.graph = forward, pair_scorer, graph or forward.graph
        self.describer = LinkDescriber(forward, backward, self.graph, pair_scorer.implications)
        self.scorable = forward.scorable
        self.new = np.zeros(self.graph.num_entities, bool)  # the entities that are scored by their properties alone

    def score(
        self,
        sources: Ints,
        relations: Ints,
        targets: Ints,
        qualifiers: Sequence[QualifierSet] | None = None,
        memo: RowMemo | None = None,
    ) -> Floats:
        """The probability of each unstored link, if it may be guessed at all. It is 0 where there is no evidence."""
        return self._scored(sources, relations, targets, qualifiers, memo or RowMemo())[0]

    def _scored(
        self,
        sources: Ints,
        relations: Ints,
        targets: Ints,
        qualifiers: Sequence[QualifierSet] | None,
        memo: RowMemo,
        seen: SeenEnds | None = None,
    ) -> tuple[Floats, Floats]:
        (heads, tails), qualifiers = oriented(relations, sources, targets), self.usable_qualifiers(qualifiers)
        links = Links(heads, type_of(relations), tails)
        features, guessable = self.describer.describe(links, qualifiers, memo, seen=seen)
        return self.pair_scorer.probabilities(features, links.types, is_qualified(qualifiers)) * guessable, features

    def uncertainty(self, probabilities: Floats, relations: Ints) -> tuple[Floats, Floats, list[Basis]]:
        """The ends of each link's 90% interval, and what its probability rests on."""
        types = type_of(relations)
        return *self.pair_scorer.intervals(probabilities, types), self.pair_scorer.bases(types)

    def rough_rows(
        self,
        sources: Ints,
        relations: Ints,
        candidates: Candidates | None,
        qualifiers: Sequence[QualifierSet] | None,
        memo: RowMemo,
        quick: bool = False,
    ) -> Iterator[tuple[Ints, Rows, Tensor]]:
        """Batches of rows, each with its positions and the rough logit of every link, [rows, width].

        A link that is stored, or not among the candidates, has -inf.
        """
        for positions, rows in self.describer.rows(sources, relations, self.usable_qualifiers(qualifiers), memo, quick):
            logits = rows.log_shares()
            slopes, offsets = map(logits.new_tensor, self.pair_scorer.rough_terms(rows.context(), rows.relations))
            logits = logits.mul_(slopes[:, None]).add_(offsets[:, None]).cpu()
            self._raise_implied(rows, logits.numpy())
            if candidates:
                _mask(rows, logits.numpy(), candidates)
            yield positions, rows, logits

    def propose(
        self,
        sources: Ints,
        relations: Ints,
        top_k: int,
        candidates: Candidates | None = None,
        qualifiers: QualifierSet = (),
        least: float = 0.0,
        memo: RowMemo | None = None,
    ) -> Proposals:
        """The `top_k` likeliest unstored targets of each (source, directed relation), with a probability from `least`.

        Rows are in order, and each has its best target first.
        """
        return self.propose_described(sources, relations, top_k, candidates, qualifiers, least, memo)[:3]

    def propose_described(
        self,
        sources: Ints,
        relations: Ints,
        top_k: int,
        candidates: Candidates | None = None,
        qualifiers: QualifierSet = (),
        least: float = 0.0,
        memo: RowMemo | None = None,
    ) -> Described:
        """As `propose`, and the links' features, from which their reasons follow."""
        memo, candidates = memo or RowMemo(), candidates or Candidates(self.graph)
        # Without its network a blend is far quicker, and few of the rows will be needed with it.
        quick = least > 0 and len(sources) > 1 and self.describer.backward is not self.predictor
        nothing = np.empty(0, np.int64)
        found: list[tuple[Ints, Ints, Floats, Mask]] = [
            (nothing, nothing, np.empty((0, len(END_FEATURES) + 1)), np.empty(0, bool))
        ]
        for positions, rows, logits in self.rough_rows(
            sources, relations, candidates, [qualifiers] * len(sources) if qualifiers else None, memo, quick
        ):
            at, columns = _shortlists(logits, shortlist_size(top_k), least / ROUGH_SLACK)
            found.append((positions[at], rows.columns.entities(at, columns), *rows.describe(at, columns)))
        owners, targets, ends, guessable = map(np.concatenate, zip(*found, strict=True))
        seen = None if quick else SeenEnds(ends, guessable, is_backwards(relations[owners]))
        given = [qualifiers] * len(owners) if qualifiers else None
        scores, features = self._scored(sources[owners], relations[owners], targets, given, memo, seen)
        order = np.lexsort((targets, -scores, owners))
        place = np.arange(len(order)) - np.searchsorted(owners[order], owners[order])
        kept = order[(place < top_k) & (scores[order] >= least) & (scores[order] > 0)]
        return owners[kept], targets[kept], scores[kept], features[kept]

    def spread(
        self,
        sources: Ints,
        weights: Floats,
        relation: int,
        candidates: Candidates,
        qualifiers: QualifierSet,
        memo: RowMemo,
    ) -> Floats:
        """float32 [entities]: the rough probability that a guessed edge reaches each from sources of these weights."""
        log_absent = np.zeros(self.graph.num_entities, np.float32)
        given = [qualifiers] * len(sources) if qualifiers else None
        for positions, rows, logits in self.rough_rows(
            sources, np.full(len(sources), relation), candidates, given, memo
        ):
            scale = weights[positions] * self.pair_scorer.ceilings(type_of(rows.relations))
            terms = logits.sigmoid_().mul_(logits.new_tensor(-scale)[:, None]).log1p_().numpy()
            if rows.columns.targets is None:
                log_absent += terms.sum(0)
            else:
                np.add.at(log_absent, rows.columns.targets, terms)
        return 0 - np.expm1(log_absent)

    def propose_overall(
        self,
        sources: Ints,
        relations: Ints,
        weights: Floats,
        count: int,
        candidates: Candidates,
        qualifiers: QualifierSet,
        least: float,
        memo: RowMemo,
    ) -> Proposals:
        """As `propose`, but a shortlist for the `count` best links of all the rows, by probability times row weight."""
        size, found = shortlist_size(count), []
        quick = least > 0 and len(sources) > 1 and self.describer.backward is not self.predictor
        for positions, rows, logits in self.rough_rows(
            sources, relations, candidates, [qualifiers] * len(sources) if qualifiers else None, memo, quick
        ):
            at, columns = _shortlists(logits, size, least / ROUGH_SLACK)
            found.append((positions[at], rows.columns.entities(at, columns), logits[at, columns].sigmoid().numpy()))
        owners, targets, rough = map(np.concatenate, zip(*found, strict=True))
        best = np.argsort(-rough * weights[owners], kind="stable")[:size]
        owners, targets, given = owners[best], targets[best], [qualifiers] * len(best) if qualifiers else None
        scores = self.score(sources[owners], relations[owners], targets, given, memo)
        kept = (scores >= least) & (scores > 0)
        return owners[kept], targets[kept], scores[kept]

    def plausible_sources(self, relation: int) -> Ints:
        """The entities worth completing for a directed relation: like those that have it, or implied to have it."""
        allowed, roles = (
            Candidates(self.graph).sources(relation) & self.predictor.scorable,
            roles_of(self.graph.adjacency),
        )
        if np.count_nonzero(allowed) > _FEW_SOURCES:
            likely = roles.affinity(relation) > _LOWEST_AFFINITY
            for premise in self.pair_scorer.implications.premises_of(relation).tolist():
                likely |= roles.counts(premise) > 0
            allowed &= likely
        return np.flatnonzero(allowed)

    def usable_qualifiers(self, qualifiers: Sequence[QualifierSet] | None) -> Sequence[QualifierSet] | None:
        return qualifiers if qualifiers and self.predictor.uses_qualifiers and any(qualifiers) else None

    def _raise_implied(self, rows: Rows, logits: Floats) -> None:
        """A link that a stored edge implies is always worth scoring, whatever one end thinks of it."""
        at, targets, confidence = self.pair_scorer.implications.neighbours(
            self.predictor.graph.adjacency, rows.sources, rows.relations
        )
        columns = rows.columns.locate(at, targets)
        implied = (confidence >= IMPLIED) & (columns >= 0)
        at, columns = at[implied], columns[implied]
        logits[at, columns] = np.where(np.isfinite(own := logits[at, columns]), np.maximum(own, -1), own)


def _shortlists(logits: Tensor, size: int, least: float) -> tuple[Ints, Ints]:
    """The (row, column) of each row's `size` best links, of those whose rough probability is at least `least`."""
    floor = max(float(logit(least)), float(np.finfo(np.float32).min))
    rows = (logits.amax(1) >= floor).nonzero()[:, 0]
    best, columns = logits[rows].topk(min(size, logits.shape[1]))
    at, place = (best >= floor).numpy().nonzero()
    return rows.numpy()[at], columns.numpy()[at, place]


def _mask(rows: Rows, logits: Floats, candidates: Candidates) -> None:
    for relation in np.unique(rows.relations).tolist():
        own, barred = np.flatnonzero(rows.relations == relation), ~candidates.targets(relation)
        for row in own.tolist() if barred.any() else ():
            np.copyto(logits[row], -np.inf, where=rows.columns.spread(barred, row))
        logits[own[~candidates.sources(relation)[rows.sources[own]]]] = -np.inf
    at, columns = rows.columns.cells(*candidates.barred(rows.sources, rows.relations), torch.device("cpu"))
    logits[at.numpy(), columns.numpy()] = -np.inf
