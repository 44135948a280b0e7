"""Several methods as one: a weighted sum of their scores and of a few plain facts about each target.

The weights belong to the relation. An entity that a member has never seen is scored by the members that can.
"""

from collections.abc import Mapping, Sequence
from functools import cached_property, lru_cache

import numpy as np
import torch
from torch import Tensor

from kgplugin.graph.arrays import Floats, Ints
from kgplugin.graph.graph import Graph
from kgplugin.graph.qualifiers import QualifierSet
from kgplugin.graph.statistics.targets import PAIR_FEATURES, TARGET_FEATURES, pair_features, target_features
from kgplugin.inference.columns import Cells, Columns
from kgplugin.logic.projector import Projector
from kgplugin.models.protocol import Predictor

# The columns of a blend's weights: these for each member, then the target's and the pair's.
MEMBER_FEATURES = "score less the best unstored one", "the part of it near the top"
_FLOOR, _TOP = -20.0, 3.0
_CACHED_VALUES = 2**25


def equal_weights(num_members: int, num_relations: int) -> Floats:
    """float32 [relations + 1, features]: the members' mean. The last row is for relations that are new."""
    width = len(MEMBER_FEATURES)
    weights = np.zeros((num_relations + 1, num_members * width + len(TARGET_FEATURES + PAIR_FEATURES)), np.float32)
    weights[:, : num_members * width : width] = 1 / num_members
    return weights


def stored_cells(
    graph: Graph, sources: Ints, relations: Ints, qualifiers: Sequence[QualifierSet] | None = None
) -> Cells:
    """The stored edges of each row, as (row, target).

    A stored triple may still be missing under other qualifiers, so a row with qualifiers has none.
    """
    rows, edges = graph.stored.edges_from(sources, relations)
    if qualifiers:
        plain = np.array([not given for given in qualifiers])[rows]
        rows, edges = rows[plain], edges[plain]
    return rows, graph.stored.target[edges]


def relative_scores(scores: Tensor, stored: tuple[Tensor, Tensor], columns: Columns) -> Tensor:
    """Each row less its best unstored score, and no lower than a floor. A silent row becomes zeros."""
    best = columns.best(scores, stored)[:, None]
    return (scores - best).clamp_(_FLOOR, -_FLOOR).index_fill_(0, best[:, 0].isinf().nonzero()[:, 0], 0.0)


def near_top(relative: Tensor) -> Tensor:
    return relative.clamp(min=-_TOP)


class BlendPredictor(Predictor):
    def __init__(
        self,
        members: Mapping[str, Predictor],
        blended: Sequence[str],
        weights: Floats | None = None,
        fallback: Predictor | None = None,
    ) -> None:
        """weights: [relations, features], for the members named in `blended`; None for one member as it is.

        `fallback` scores what they cannot.
        """
        self._members = [members[method] for method in blended]
        self._all_members = list(members.values())
        self.graph, self.device = self._members[0].graph, self._members[0].device
        self.uses_qualifiers = any(member.uses_qualifiers for member in self._members)
        self.has_absolute_scores = weights is None and self._members[0].has_absolute_scores
        self.blank = self._members[0].blank if weights is None else None
        self._fallback, self._weights = fallback, weights
        self._blendable = np.logical_and.reduce([member.scorable for member in self._members])
        self.scorable = self._blendable | fallback.scorable if fallback else self._blendable
        self._newcomers = self.scorable & ~self._blendable
        self._has_newcomers, self._knows_all = bool(self._newcomers.any()), bool(self.scorable.all())
        graph = self.graph  # the cache must not keep `self` alive

        @lru_cache(maxsize=max(_CACHED_VALUES // max(graph.num_entities, 1), 2))
        def prior(relation: int) -> Floats:
            assert weights is not None
            return weights[relation, -len(TARGET_FEATURES + PAIR_FEATURES) : -len(PAIR_FEATURES)] @ target_features(
                graph, relation
            )

        self._prior = prior

    @property
    def projector(self) -> Projector | None:
        return next(filter(None, (member.projector for member in self._members)), None)

    def members(self) -> Sequence[Predictor]:
        return self._all_members

    def scoring_members(self) -> Sequence[Predictor]:
        """Those that have a part in the scores, or in those of the graph's new nodes."""
        fallback = self._fallback
        spare = fallback.scoring_members() if isinstance(fallback, BlendPredictor) else filter(None, [fallback])
        return list(dict.fromkeys([*self._members, *spare, *self._for_new_nodes]))

    @cached_property
    def _for_new_nodes(self) -> list[Predictor]:
        return [member for member in self._all_members if (reader := member.property_reader) and reader.new.any()]

    def unknown_qualifiers(self, qualifiers: QualifierSet) -> QualifierSet:
        return tuple(sorted({pair for member in self._members for pair in member.unknown_qualifiers(qualifiers)}))

    @property
    def rule_member(self) -> Predictor | None:
        """The member whose rules have a part in the scores."""
        members = self._members if self._weights is None else self.scoring_members()
        return next((member for member in members if member.blank is not None), None)

    def contributions(
        self, sources: Ints, relations: Ints, targets: Ints, of_rules: Floats, best: Floats
    ) -> tuple[Floats, Floats]:
        """What the rules' score adds to each link's, where `best` leads its row, and what another edge there would."""
        rules, added = self.rule_member, np.zeros(len(sources))
        if self._weights is None:
            return of_rules, added
        weights, blended = self._weights[relations], self._blendable[sources] & self._blendable[targets]
        if rules in self._members:
            of_all, of_top = weights.T[2 * self._members.index(rules) :][:2]
            added = of_all * np.maximum(of_rules - best, _FLOOR) + of_top * np.maximum(of_rules - best, -_TOP)
        by_edge = weights[:, PAIR_FEATURES.index("is linked to the source") - len(PAIR_FEATURES)]
        if isinstance(self._fallback, BlendPredictor) and not blended.all():
            later = self._fallback.contributions(sources, relations, targets, of_rules, best)
            return np.where(blended, added, later[0]), np.where(blended, by_edge, later[1])
        return np.where(blended, added, of_rules * (rules is self._fallback)), by_edge * blended

    def property_slopes(self, sources: Ints, relations: Ints, targets: Ints, rises: Floats) -> Floats:
        """How much of each link's rise in the score of the member that reads properties is in the blend's."""
        slopes, readers = (
            np.zeros(len(sources)),
            [n for n, member in enumerate(self._members) if member.property_reader],
        )
        if self._weights is None:
            return slopes + bool(readers)
        for number in readers:
            of_all, of_top = self._weights[relations].T[2 * number :][:2]
            slopes += of_all + of_top * _TOP / np.maximum(rises, _TOP)
        later: Floats | float = float(bool(self._fallback and self._fallback.property_reader))
        if isinstance(self._fallback, BlendPredictor):
            later = self._fallback.property_slopes(sources, relations, targets, rises)
        return np.where(self._blendable[sources] & self._blendable[targets], slopes, later).clip(min=0)

    def estimate_confidence(self, heads: Tensor, relations: Tensor, tails: Tensor) -> Tensor | None:
        estimates = (member.estimate_confidence(heads, relations, tails) for member in self._all_members)
        return next((estimate for estimate in estimates if estimate is not None), None)

    def score(self, sources: Tensor, relations: Tensor, qualifiers: Sequence[QualifierSet] | None = None) -> Tensor:
        return self.tables(sources.cpu().numpy(), relations.cpu().numpy(), qualifiers, Columns())[0]

    @torch.no_grad()
    def tables(
        self,
        sources: Ints,
        relations: Ints,
        qualifiers: Sequence[QualifierSet] | None,
        columns: Columns,
        rough: bool = False,
        known: Mapping[Predictor, Tensor] | None = None,
    ) -> tuple[Tensor, Tensor | None]:
        """The blended scores, and the rules' own, which mean the same in every row. Both are float32 [rows, width].

        `known` are the scores of members that were asked already.
        """
        asked = self._tensor(sources).long(), self._tensor(relations).long(), qualifiers, rough
        known = dict(known or {})
        known |= {member: columns.score(member, *asked) for member in self._members if member not in known}
        tables = [known[member] for member in self._members]
        of_rules = next(
            (table for member, table in zip(self._members, tables, strict=True) if member.blank is not None), None
        )
        if self._weights is None:
            return tables[0], of_rules
        stored = columns.cells(*stored_cells(self.graph, sources, relations), self.device)
        priors = [columns.spread(self._prior(relation), row) for row, relation in enumerate(relations.tolist())]
        scores, weights = self._tensor(np.stack(priors)), self._tensor(self._weights[relations])
        silent = torch.ones(len(sources), dtype=torch.bool, device=self.device)
        for number, table in enumerate(tables):
            silent &= table.amax(1).isinf()
            relative, (of_all, of_top) = (
                relative_scores(table, stored, columns),
                weights.T[2 * number : 2 * number + 2, :, None],
            )
            scores.addcmul_(relative, of_all).addcmul_(relative.clamp_(min=-_TOP), of_top)
        for number, places in enumerate(pair_features(self.graph, sources, relations), -len(PAIR_FEATURES)):
            rows, at = columns.cells(*places, self.device)
            scores[rows, at] += weights[rows, number]
        if not self._knows_all:
            scores.masked_fill_(self._tensor(columns.spread(~self.scorable)), -torch.inf)
        unanswered = (silent | self._tensor(~self._blendable[sources])).nonzero()[:, 0]
        if not self._fallback or not (self._has_newcomers or len(unanswered)):
            return scores.index_fill_(0, unanswered, -torch.inf), of_rules
        # A newcomer takes the share of the softmax that the fallback gives it.
        if isinstance(self._fallback, BlendPredictor):
            spare = self._fallback.tables(sources, relations, qualifiers, columns, rough, known)[0]
        else:
            spare = known[self._fallback].clone() if self._fallback in known else columns.score(self._fallback, *asked)
        newcomers = self._tensor(columns.spread(self._newcomers))
        scores.masked_fill_(newcomers, -torch.inf)
        for table in scores, spare:
            table -= columns.competing(table, stored).logsumexp(1, keepdim=True).nan_to_num(0, 0, 0)
        scores = torch.where(newcomers, spare, scores)
        scores[unanswered] = spare[unanswered]
        return scores, of_rules

    def _tensor(self, array: np.ndarray) -> Tensor:
        return torch.as_tensor(array, device=self.device)
