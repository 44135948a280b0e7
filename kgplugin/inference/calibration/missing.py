"""How many facts of each type a graph lacks, as a function of a few parameters that the fit estimates.

Single facts go missing at a rate for each type. Whole rows go missing too: at a rate that types tend to share, and as
far as there are nodes with no edge of the type that resemble those that have one.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from kgplugin.graph.arrays import Floats, Ints
from kgplugin.graph.graph import Graph
from kgplugin.graph.relations import directed
from kgplugin.graph.statistics.roles import roles_of
from kgplugin.inference.calibration.optimize import Parameters
from kgplugin.inference.candidates import Candidates

USUAL_ODDS = 0.25  # a graph is assumed to lack one fact in five, until its edges say otherwise
_SURE, _TOP = 0.95, 0.8  # a level is too high if it makes the links above this quantile of the facts surer than this
_MOST_ROW_ODDS = 1.5  # missing rows for each stored one, among nodes that are alike
_LIKENESS_BINS = 4  # to a unit of log likeness


@dataclass(frozen=True, eq=False)
class Census:
    """Counts for each type. Two columns are for its heads and its tails."""

    facts: Floats  # [types]
    lone: Floats  # [types, 2]: nodes that have just one such edge
    holders: Floats  # [types, 2]: nodes that have any
    lacking: Floats  # [types, 2]: nodes that have none, but are like the holders
    whole_rows: bool  # whether those can be missing

    @classmethod
    def of(cls, graph: Graph, whole_rows: bool = True) -> Self:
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
        return cls(facts, lone, holders, lacking, whole_rows)

    @property
    def log_sizes(self) -> Floats:
        """[types, 2]: of the mean number of edges of a node that has any."""
        return np.log(np.maximum(self.facts[:, None], 1) / np.maximum(self.holders, 1))

    def in_empty_rows(self, odds: Floats) -> Floats:
        """[types, 2]: the most facts that empty rows can lack, beyond what single losses at these odds explain."""
        rows = np.maximum(self.lacking - odds[:, None] * self.lone, 0.05 * self.lacking) + 0.05
        rows *= 1 if self.whole_rows else 1e-6
        return rows * self.facts[:, None] / np.maximum(self.holders, 1)


def missing_odds(parameters: Parameters) -> Tensor:
    """[types]: missing single facts for each stored one."""
    return (parameters["odds"] + parameters["type odds"]).exp()


def missing_in_rows(parameters: Parameters, most: Floats) -> Tensor:
    """[types, 2]: the facts that are missing with their whole row."""
    return torch.as_tensor(most) * parameters["type rows"].sigmoid()


def log_levels(parameters: Parameters, census: Census, most: Floats) -> Tensor:
    """[types, 3]: the log of missing over stored facts: singly, in empty rows of heads, and in those of tails."""
    odds = missing_odds(parameters)
    in_empty = odds[:, None] * torch.from_numpy(census.lone) + missing_in_rows(parameters, most)
    return torch.column_stack([odds, in_empty / torch.from_numpy(census.facts + 1e-9)[:, None] + 1e-9]).log()


def lowest_levels(levels: Floats, census: Census, cells: Ints, claimed: Floats) -> Floats:
    """The usual levels, as far as the held-out facts allow. `cells` place them in `levels`; they got `claimed`.

    They show that few facts are missing only if more would make some links surer than sure. The likelihood can lean
    that way for the curve's shape too, which says nothing about completeness. But where most facts lie on a plateau,
    its links may well be sure, and the level moves toward that as far as the prior finds it plausible.
    """
    by_cell = pd.Series(claimed + 1e-9).groupby(cells)
    middle, top = (by_cell.quantile(q).reindex(range(levels.size)).to_numpy().reshape(-1, 3) for q in (0.4, _TOP))
    highest = levels + np.log(_SURE / top)
    shown = np.append(levels[top[:, 0] >= _SURE, 0], np.log(USUAL_ODDS)).mean()
    odds, facts = np.exp(levels[:, 0]), census.facts[:, None] + 1e-9
    in_rows = np.minimum(0.9 * census.in_empty_rows(odds), USUAL_ODDS * facts)
    in_empty = np.minimum(odds[:, None] * census.lone, census.lacking) + in_rows
    usual = np.column_stack([np.full(len(levels), shown), np.log(in_empty / facts + 1e-9)])
    beyond, flat = np.maximum(highest[:, 0] - shown, 0), np.clip(4 * middle[:, 0] / top[:, 0] - 2, 0, 1)
    usual[:, 0] += flat * beyond * np.exp(-np.square(beyond) / 2)
    return np.nan_to_num(np.minimum(highest, usual), nan=-np.inf)
