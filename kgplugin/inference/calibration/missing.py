"""How many facts of each type a graph lacks, as a function of a few parameters that the fit estimates.

Single facts go missing at a rate for each type. Whole rows go missing too: at a rate that types tend to share, and as
far as there are nodes with no edge of the type that resemble those that have one.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

from kgplugin.graph.arrays import Floats
from kgplugin.graph.graph import Graph
from kgplugin.graph.relations import directed
from kgplugin.graph.statistics.roles import roles_of
from kgplugin.inference.calibration.optimize import Parameters
from kgplugin.inference.candidates import Candidates

_MOST_ROW_ODDS = 1.5  # missing rows for each stored one, among nodes that are alike
_LIKENESS_BINS = 4  # to a unit of log likeness


@dataclass(frozen=True, eq=False)
class Census:
    """Counts for each type. Two columns are for its heads and its tails."""

    facts: Floats  # [types]
    lone: Floats  # [types, 2]: nodes that have just one such edge
    holders: Floats  # [types, 2]: nodes that have any
    lacking: Floats  # [types, 2]: nodes that have none, but are like the holders

    @classmethod
    def of(cls, graph: Graph) -> Self:
        roles, candidates = roles_of(graph.adjacency), Candidates(graph)
        facts, (lone, holders, lacking) = np.zeros(len(graph.types)), np.zeros((3, len(graph.types), 2))
        for type_, end in np.ndindex(lone.shape):
            relation = directed(type_, end)
            allowed = np.flatnonzero(candidates.sources(relation))
            counts = roles.counts(relation)[allowed]
            facts[type_], lone[type_, end], holders[type_, end] = counts.sum(), np.sum(counts == 1), np.sum(counts > 0)
            peers = (-_LIKENESS_BINS * roles.likeness(relation)[allowed]).astype(np.int64)
            having, all_ = np.bincount(peers, counts > 0), np.bincount(peers)
            lacking[type_, end] = np.minimum(all_ - having, _MOST_ROW_ODDS * having).sum()
        return cls(facts, lone, holders, lacking)

    def in_empty_rows(self, odds: Floats) -> Floats:
        """[types, 2]: the most facts that empty rows can lack, beyond what single losses at these odds explain."""
        rows = np.maximum(self.lacking - odds[:, None] * self.lone, 0.05 * self.lacking) + 0.05
        return rows * self.facts[:, None] / np.maximum(self.holders, 1)


def missing_odds(parameters: Parameters) -> Tensor:
    """[types]: missing single facts for each stored one."""
    return (parameters["odds"] + parameters["type odds"]).exp()


def missing_in_rows(parameters: Parameters, most: Floats) -> Tensor:
    """[types, 2]: the facts that are missing with their whole row."""
    return torch.as_tensor(most) * parameters["type rows"].sigmoid()
