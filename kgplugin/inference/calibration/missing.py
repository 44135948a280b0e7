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
_PLATEAU = 0.7  # which most of a cell's facts claim, if its level shows
_FIRST_SPREAD, _LEEWAY = 0.5, 1.4  # of the types' log odds, and a factor above the usual level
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


def level_limits(levels: Floats, census: Census, cells: Ints, claimed: Floats) -> tuple[Floats, Floats]:
    """The lowest and highest that `levels` may be. `cells` place the held-out facts in them; those got `claimed`.

    The likelihood leans one way or the other for the curve's shape, which says nothing about completeness. So a level
    leaves the usual one only for a reason. It is lower where more missing facts would make links surer than sure, or
    would have left more nodes with no edge. It is higher where most facts lie on a plateau, whose links may be sure.
    """
    by_cell = pd.Series(claimed + 1e-9).groupby(cells)
    middle, top = (by_cell.quantile(q).reindex(range(levels.size)).to_numpy().reshape(-1, 3) for q in (0.4, _TOP))
    by_nodes = np.log((census.lacking + 1) / (census.lone + 1e-9)).min(1)
    saturating = levels + np.log(_SURE / top)
    saturating[:, 0] = np.minimum(saturating[:, 0], by_nodes)

    # The types whose odds show set what is usual in this graph.
    own = np.fmin(
        np.where(top[:, 0] >= _SURE, levels[:, 0], np.nan), np.where(by_nodes < np.log(USUAL_ODDS), by_nodes, np.nan)
    )
    shown = own[~np.isnan(own)]
    usual = np.append(shown, np.log(USUAL_ODDS)).mean()
    spread = np.sqrt(np.square(np.append(shown - usual, _FIRST_SPREAD)).mean())
    beyond, flat = np.maximum(saturating[:, 0] - usual, 0), np.clip(4 * middle[:, 0] / top[:, 0] - 2, 0, 1)
    singly = usual + flat * beyond * np.exp(-np.square(beyond) / 2)

    odds, facts = np.exp(levels[:, 0]), census.facts[:, None] + 1e-9
    in_rows = np.minimum(0.9 * census.in_empty_rows(odds), USUAL_ODDS * facts)
    in_empty = np.minimum(odds[:, None] * census.lone, census.lacking) + in_rows
    lowest = np.minimum(saturating, np.column_stack([singly, np.log(in_empty / facts + 1e-9)]))

    # Where nodes have one such edge or none, only empty rows tell the odds, and those may be rightly empty.
    counts, on_plateau = np.bincount(cells, minlength=levels.size).reshape(-1, 3), middle >= _PLATEAU
    one_each = counts[:, 0] < 0.2 * counts.sum(1)
    most = np.where(one_each, np.exp(usual + spread), _LEEWAY * np.fmax(odds, np.exp(singly)))
    highest = np.log(np.column_stack([most, (most[:, None] * census.lone + _LEEWAY * in_rows) / facts + 1e-9]))
    highest[on_plateau] = highest[on_plateau.any(1) | ~one_each, 0] = np.inf
    return np.minimum(np.nan_to_num(lowest, nan=-np.inf), highest), highest
