"""Several methods as one: a weighted sum of their scores and of a few plain facts about each target.

The weights belong to the relation. An entity that a member has never seen is scored by one that needs no keys.
"""

from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

from kgplugin.graph.arrays import Floats, Ints, expand_ranges
from kgplugin.graph.graph import Graph
from kgplugin.graph.qualifiers import QualifierSet
from kgplugin.graph.relations import inverse
from kgplugin.graph.statistics.roles import roles_of
from kgplugin.inference.rows import stored_positions
from kgplugin.logic.projector import Projector
from kgplugin.models.protocol import Evidence, Predictor

# The columns of a blend's weights: these for each member, then the target's and the pair's.
MEMBER_FEATURES = "score less the best unstored one", "the part of it near the top"
TARGET_FEATURES = "log count of such edges into it", "has none", "affinity for the relation", "log degree"
PAIR_FEATURES = "is the source", "is linked to the source", "the edge is stored"
_FLOOR, _TOP = -20.0, 3.0
_CACHED_VALUES = 2**25


def equal_weights(num_members: int, num_relations: int) -> Floats:
    """float32 [relations + 1, features]: the members' mean. The last row is for relations that are new."""
    width = len(MEMBER_FEATURES)
    weights = np.zeros((num_relations + 1, num_members * width + len(TARGET_FEATURES + PAIR_FEATURES)), np.float32)
    weights[:, : num_members * width : width] = 1 / num_members
    return weights


def relative_scores(scores: Tensor, stored: tuple[Tensor, Tensor]) -> Tensor:
    """In place, each row less its best unstored score and no lower than a floor. A silent row becomes zeros."""
    stored_scores = scores[stored]
    scores[stored] = -torch.inf
    best = scores.amax(1, keepdim=True)
    scores[stored] = stored_scores
    silent = best[:, 0].isinf().nonzero()[:, 0]
    return scores.sub_(best).clamp_(_FLOOR, -_FLOOR).index_fill_(0, silent, 0.0)


def near_top(relative: Tensor) -> Tensor:
    return relative.clamp(min=-_TOP)


def target_features(graph: Graph, relation: int, targets: Ints | slice = slice(None)) -> Floats:
    """float32 [TARGET_FEATURES, targets]"""
    roles = roles_of(graph.adjacency)
    counts, degree = roles.counts(inverse(relation))[targets], graph.adjacency.degree[targets].astype(np.float32)
    return np.stack(
        [np.log1p(counts), counts == 0, roles.affinity(inverse(relation))[targets], np.log1p(degree)], dtype=np.float32
    )


def pair_features(graph: Graph, sources: Ints, relations: Ints) -> Iterator[tuple[Ints, Ints]]:
    """For each of PAIR_FEATURES, where it holds, as (row, target). A place may be listed twice."""
    adjacency = graph.adjacency
    rows, edges = expand_ranges(adjacency.offsets[sources], adjacency.offsets[sources + 1])
    same = adjacency.relation[edges] == relations[rows]
    yield np.arange(len(sources)), sources
    yield rows[~same], adjacency.target[edges[~same]]
    yield rows[same], adjacency.target[edges[same]]


class BlendPredictor(Predictor):
    has_absolute_scores = False

    def __init__(
        self,
        members: Mapping[str, Predictor],
        blended: Sequence[str],
        weights: Floats,
        fallback: Predictor | None = None,
    ) -> None:
        """weights: [relations, features], for the members named in `blended`. `fallback` scores what they cannot."""
        self._members = [members[method] for method in blended]
        self._all_members = list(members.values())
        self.graph, self.device = self._members[0].graph, self._members[0].device
        self.uses_qualifiers = any(member.uses_qualifiers for member in self._members)
        self._fallback = fallback
        blendable = np.logical_and.reduce([member.scorable for member in self._members])
        self.scorable = blendable | fallback.scorable if fallback else blendable
        self._outside = torch.as_tensor(~blendable, device=self.device)
        self._unscorable = torch.as_tensor(np.flatnonzero(~self.scorable), device=self.device)
        self._newcomers = torch.as_tensor(np.flatnonzero(self.scorable & ~blendable), device=self.device)

        of_members, of_targets, of_pairs = np.split(
            weights, [-len(TARGET_FEATURES + PAIR_FEATURES), -len(PAIR_FEATURES)], 1
        )
        self._member_weights = torch.tensor(of_members, device=self.device)
        self._pair_weights = torch.tensor(of_pairs, device=self.device)
        graph, device = self.graph, self.device  # the cache must not keep `self` alive

        @lru_cache(maxsize=max(_CACHED_VALUES // max(graph.num_entities, 1), 2))
        def prior(relation: int) -> Tensor:
            return torch.as_tensor(of_targets[relation] @ target_features(graph, relation), device=device)

        self._prior = prior

    @property
    def projector(self) -> Projector | None:
        return next(filter(None, (member.projector for member in self._members)), None)

    def members(self) -> Sequence[Predictor]:
        return self._all_members

    def unknown_qualifiers(self, qualifiers: QualifierSet) -> QualifierSet:
        return tuple(sorted({pair for member in self._members for pair in member.unknown_qualifiers(qualifiers)}))

    def evidence(self, sources: Ints, relations: Ints, targets: Ints) -> list[Evidence | None]:
        by_member = [member.evidence(sources, relations, targets) for member in self._all_members]
        return [next(filter(None, found), None) for found in zip(*by_member, strict=True)]

    def routes(self, relation: int) -> list[tuple[int, ...]]:
        return [route for member in self._all_members for route in member.routes(relation)]

    def estimate_confidence(self, heads: Tensor, relations: Tensor, tails: Tensor) -> Tensor | None:
        estimates = (member.estimate_confidence(heads, relations, tails) for member in self._all_members)
        return next((estimate for estimate in estimates if estimate is not None), None)

    @torch.no_grad()
    def score(self, sources: Tensor, relations: Tensor, qualifiers: Sequence[QualifierSet] | None = None) -> Tensor:
        stored = stored_positions(self.graph, sources, relations)
        scores = torch.stack([self._prior(relation) for relation in relations.tolist()])
        weights = self._member_weights[relations].unflatten(1, (-1, len(MEMBER_FEATURES)))
        silent = torch.ones_like(sources, dtype=torch.bool)
        for number, member in enumerate(self._members):
            own = member.rough_score(sources, relations, qualifiers if member.uses_qualifiers else None)
            silent &= own.amax(1).isinf()
            own = relative_scores(own, stored)
            scores.addcmul_(own, weights[:, number, :1]).addcmul_(near_top(own), weights[:, number, 1:])
        for number, places in enumerate(pair_features(self.graph, sources.cpu().numpy(), relations.cpu().numpy())):
            rows, targets = map(sources.new_tensor, places)
            scores[rows, targets] += self._pair_weights[relations[rows], number]
        scores.index_fill_(1, self._unscorable, -torch.inf)
        unanswered = (silent | self._outside[sources]).nonzero()[:, 0]
        if self._fallback and (len(self._newcomers) or len(unanswered)):
            return self._with_fallback(scores, self._fallback.score(sources, relations), stored, unanswered)
        return scores.index_fill_(0, unanswered, -torch.inf)

    def _with_fallback(self, scores: Tensor, spare: Tensor, stored: tuple[Tensor, Tensor], rows: Tensor) -> Tensor:
        """A newcomer takes the share of the softmax that the fallback gives it."""
        scores.index_fill_(1, self._newcomers, -torch.inf)
        for table in scores, spare:
            table -= (
                table.index_put(stored, table.new_tensor(-torch.inf)).logsumexp(1, keepdim=True).nan_to_num(0, 0, 0)
            )
        scores[:, self._newcomers] = spare[:, self._newcomers]
        scores[rows] = spare[rows]
        return scores
