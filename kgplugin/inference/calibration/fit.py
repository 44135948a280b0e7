"""Fits the pair scorer to held-out facts, together with how many facts each type lacks.

A link that is not a held-out fact is not thereby false: it may be a fact that the graph lacks. If held-out facts are
like the missing ones, then among links of any description

    held-out facts / other links = (held-out facts / missing facts) * the share of those links that are true

and the last factor is the probability (Elkan and Noto, 2008). The first factor shows where the quotient stops rising
with the evidence, since such links are nearly all true. Where it never stops, a prior has to do.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import logsigmoid, softplus

from kgplugin.graph.arrays import Floats
from kgplugin.graph.graph import Graph
from kgplugin.graph.statistics.implications import Implications
from kgplugin.inference.calibration.mass import with_bounded_mass
from kgplugin.inference.calibration.missing import (
    USUAL_ODDS,
    Census,
    level_limits,
    log_levels,
    missing_in_rows,
    missing_odds,
)
from kgplugin.inference.calibration.optimize import Parameters, minimize
from kgplugin.inference.calibration.reliability import Reliability, TypeCompleteness, reliability_bins
from kgplugin.inference.calibration.rough import with_qualified_terms, with_rough_terms
from kgplugin.inference.calibration.sample import Sample
from kgplugin.inference.features import FEATURES, GAPS, HEAD, HEAD_HAS_NONE, TAIL, USED, gaps_of, with_row_sizes
from kgplugin.inference.pair_scorer import BASES, SHARES, PairScorer, TypeTable, prior_weights, ramp

# The standard deviations of the priors. That of the types' odds is then estimated.
_SPREADS = {
    **dict.fromkeys(("odds", "twins", "rows", "bend"), 1.0),
    **dict.fromkeys(("type odds", "type rows"), 0.7),
    **dict.fromkeys(("bias", "gap bias", "size"), 0.25),
    "weights": 0.4,
    "gap weights": 0.15,
    "slopes": 0.05,
    "gap constant": 2.0,
    "constant": 5.0,
}
_HEAVY_TAILED = "rows", "type rows", "twins"  # facts may not go missing in such a way at all
_STATED_SPREAD, _SHARE_SPREAD, _LIMIT_SPREAD = 0.02, 0.02, 0.05
_PASSES = 3
_SHARED_CHECKS = 8  # the held-out facts of other types count as this many of a type's own, at most
_MOST_EXAMPLES = 60_000


@dataclass(frozen=True)
class Known:
    """What is known of the graph's completeness beforehand."""

    stated: float | Mapping[str, float] | None = None
    earlier: Mapping[str, TypeCompleteness] = field(default_factory=dict)  # the estimates of the model's last training
    supplied: bool = False  # the user chose the held-out facts, which are then taken to show how facts go missing

    def is_stated(self, type_: str) -> bool:
        return type_ in self.stated if isinstance(self.stated, Mapping) else self.stated is not None

    @property
    def reviewed(self) -> set[str]:
        return {name for name, row in self.earlier.items() if row.correction != 1}

    def disagreement(self, missing: Tensor, facts: Tensor, types: tuple[str, ...]) -> Tensor:
        """The negative log prior of each type's lacking so many facts."""
        if isinstance(self.stated, float | int):
            return (((missing.sum() / facts.sum()).log() - _log_odds(self.stated)) / _STATED_SPREAD).square() / 2
        given = {
            name: (_log_odds(row.completeness) + np.log(row.correction), row.error)
            for name, row in self.earlier.items()
        }
        given |= {name: (_log_odds(share), _STATED_SPREAD) for name, share in (self.stated or {}).items()}
        means, errors = torch.tensor([given.get(name, (0, np.inf)) for name in types], dtype=torch.float64).T
        return (((missing / facts + 1e-9).log() - means) / errors).square().sum() / 2


def _log_odds(completeness: float) -> float:
    """Of missing to stored facts."""
    return float(np.log(max(1 / completeness - 1, 1e-4)))


def calibrate(sample: Sample, graph: Graph, known: Known | None = None) -> tuple[PairScorer, Reliability | None]:
    """`graph` stores the sample's held-out facts."""
    implications = Implications.of(graph.adjacency)
    if sample.held_out.all() or not sample.held_out.any():
        return PairScorer.unfitted(implications), None
    known = known or Known()
    fit = _Fit(_thinned(replace(sample, whole_row=sample.whole_row & (not known.supplied))), graph, known)
    for _ in range(_PASSES):
        fit.improve()
    return fit.result(implications)


def _thinned(sample: Sample) -> Sample:
    """Most links score below nearly every held-out fact, and a few of those can stand for the rest."""
    if len(sample.types) <= _MOST_EXAMPLES:
        return sample
    scores = sample.features @ prior_weights()
    facts = np.sort(scores[sample.held_out])
    importance = np.sqrt(np.searchsorted(facts, scores) / len(facts) + 0.01) * sample.weights**0.25
    chances = np.where(sample.held_out, 1, np.minimum(importance * _MOST_EXAMPLES / importance.sum(), 1))
    kept = np.random.default_rng(0).random(len(chances)) < chances
    return replace(sample, weights=sample.weights / chances).select(kept)


class _Fit:
    """A cell is a type and a kind of gap."""

    def __init__(self, sample: Sample, graph: Graph, known: Known) -> None:
        self._sample, self._names, self._known, self._census = (
            sample,
            graph.types,
            known,
            Census.of(graph, not known.supplied),
        )
        types, self._gaps, sizes = len(graph.types), gaps_of(sample.features), self._census.log_sizes
        cells, features = sample.types * GAPS + self._gaps, with_row_sizes(sample.features, sizes[sample.types])
        self._cells, self._types, self._gap_ids = map(torch.from_numpy, (cells, sample.types, self._gaps[:, None]))
        facts = features[sample.held_out]
        self._mean, self._scale = facts.mean(0), USED / (facts.std(0) + 0.3)
        self._x = torch.from_numpy((features - self._mean) * self._scale[self._gaps]).float()
        self._base = torch.from_numpy(features @ prior_weights()).float()
        self._signs = torch.from_numpy(np.where(sample.held_out, -1, 1)).float()
        self._sizes = torch.from_numpy(np.pad(sizes, ((0, 0), (HEAD_HAS_NONE, 0))))
        # The links of one empty row stand or fall together, and so tell less than their number.
        self._independence = _pick((-self._sizes / 2).exp(), self._cells)
        self._singles, self._in_rows = (
            np.bincount(cells, sample.held_out & (sample.whole_row == whole), types * GAPS).reshape(types, GAPS)
            for whole in (False, True)
        )
        self._rate = self._singles.sum(1) / np.maximum(self._census.facts, 1)  # at which single facts were held out
        # Where few rows were drawn, a drawn link tells as much as one link, however many it stands for.
        likely = ~sample.held_out & (sample.features[:, [HEAD, TAIL]].max(1) > -2)
        counts, sums = (np.bincount(sample.types[likely], values, types) for values in (None, sample.weights[likely]))
        self._drawn = np.minimum((counts + 1) / (sums + 1), 1)

        shapes = {
            **dict.fromkeys(("odds", "twins", "size", "constant", "bend"), ()),
            **{"type odds": (types,), "rows": (2,), "type rows": (types, 2)},
            **{"weights": (FEATURES,), "gap weights": (GAPS, FEATURES), "gap constant": (GAPS,)},
            **{"bias": (types, 1), "gap bias": (types, GAPS), "slopes": (types, len(SHARES))},
        }
        means = {"odds": np.log(USUAL_ODDS), "rows": np.log(USUAL_ODDS), "bend": -1}
        self._prior = {
            name: torch.full(shape, means.get(name, 0), dtype=torch.float64) for name, shape in shapes.items()
        }
        self._parameters, self._spreads = self._prior, dict(_SPREADS)
        self._limits = torch.tensor(-np.inf), torch.tensor(np.inf)

    def improve(self) -> None:
        """Fit for the present mix of the ways to go missing. Then see how much types differ, and what levels may be."""
        sample, odds = self._sample, missing_odds(self._parameters).numpy()
        self._most = self._census.in_empty_rows(odds)
        self._weights = torch.from_numpy(self._example_weights(odds)).float()
        facts = self._singles + self._in_rows
        by_type = facts.sum(1)
        counts: dict[str, Any] = {
            **{"type odds": by_type, "rows": 4 * len(by_type), "type rows": facts[:, HEAD_HAS_NONE:] / 4},
            **{"bias": by_type[:, None], "slopes": by_type[:, None], "gap bias": facts},
            **{"gap weights": facts.sum(0)[:, None], "gap constant": facts.sum(0)},
        }
        information = {name: counts.get(name, facts.sum()) / 4 + sd**-2 for name, sd in self._spreads.items()}
        self._parameters = minimize(self._loss, self._parameters, information)

        squares = (np.square(self._parameters["type odds"].numpy()) + self._variances()[0])[by_type > 0]
        self._spreads["type odds"] = float(np.sqrt(np.append(squares, _SPREADS["type odds"] ** 2).mean()))
        cells = 3 * sample.types + np.maximum(self._gaps - HEAD_HAS_NONE + 1, 0)
        claimed = self._log_odds(self._parameters)[1].sigmoid().numpy()
        levels = log_levels(self._parameters, self._census, self._most).numpy()
        lowest, highest = level_limits(levels, self._census, cells[sample.held_out], claimed[sample.held_out])
        # What the user stated, or verdicts showed, is no assumption.
        told = [self._known.is_stated(name) or name in self._known.reviewed for name in self._names]
        lowest[told], highest[told] = -np.inf, np.inf
        self._limits = torch.from_numpy(lowest), torch.from_numpy(highest)

    def _example_weights(self, odds: Floats) -> Floats:
        """In an empty row, facts that were held out singly and in rows are mixed as the missing ones are."""
        sample, census = self._sample, self._census
        rows = missing_in_rows(self._parameters, self._most).numpy()
        lone = census.lone / np.maximum(census.facts[:, None], 1)
        singly, in_rows = self._rate[:, None] * census.lone, self._in_rows[:, HEAD_HAS_NONE:]
        of_singles, of_rows = odds[:, None] * census.lone + rows * lone, rows * (1 - lone) * (in_rows > 0)
        each = np.stack([of_singles / np.maximum(singly, 1e-9), of_rows / np.maximum(in_rows, 1e-9)], 2)
        each = np.minimum(each * ((singly + in_rows) / np.maximum(of_singles + of_rows, 1e-9))[..., None], 4)
        self._held = singly * each[..., 0] + in_rows * each[..., 1]
        end = self._gaps - HEAD_HAS_NONE
        mixed = np.where(end >= 0, each[sample.types, np.maximum(end, 0), sample.whole_row.astype(int)], 1)
        return np.where(sample.held_out, mixed, sample.weights * self._drawn[sample.types])

    def _missing(self, parameters: Parameters) -> tuple[Tensor, Tensor, Tensor]:
        """By cell, the logs of held-out over missing facts and of the missing share. By type, the missing facts."""
        census, odds, rows = self._census, missing_odds(parameters), missing_in_rows(parameters, self._most)
        lone, rate, facts = map(torch.from_numpy, (census.lone, self._rate, census.facts))
        singly = torch.stack([odds, odds * parameters["twins"].exp()], 1)
        in_empty = odds[:, None] * lone + rows + 1e-9
        ratio = torch.cat([rate[:, None] / singly, torch.from_numpy(self._held) / in_empty], 1)
        share = torch.cat([singly / (1 + singly), in_empty / (in_empty + lone)], 1)
        with_twin = torch.from_numpy(self._singles[:, 1] / np.maximum(self._singles.sum(1), 1))
        return (ratio + 1e-9).log(), share.log(), facts * singly[:, 0].lerp(singly[:, 1], with_twin) + rows.sum(1)

    def _biases(self, parameters: Parameters, log_share: Tensor) -> Tensor:
        """A link that is surely true, if any of its kind is, is the likelier to be unstored the more are missing."""
        shared = parameters["constant"] + parameters["gap constant"] + self._sizes * parameters["size"]
        return shared + log_share - np.log(USUAL_ODDS / (1 + USUAL_ODDS)) + parameters["bias"] + parameters["gap bias"]

    def _log_odds(self, parameters: Parameters) -> tuple[Tensor, Tensor, Tensor]:
        """Of being held out; the logit of being true; and each type's missing facts."""
        log_ratio, log_share, missing = self._missing(parameters)
        weights, slopes = (parameters["weights"] + parameters["gap weights"]).float(), parameters["slopes"].float()
        z = self._base + (self._x @ weights.T).gather(1, self._gap_ids)[:, 0]
        z = z + (self._x[:, SHARES] * slopes.index_select(0, self._types)).sum(1)
        z = z + _pick(self._biases(parameters, log_share), self._cells)
        z = z + parameters["bend"].exp().float() * ramp(z)
        offsets = log_ratio - torch.from_numpy(self._drawn).log()[:, None]
        return _pick(offsets, self._cells) + logsigmoid(z), z, missing

    def _loss(self, parameters: Parameters) -> Tensor:
        (log_odds, _, missing), facts = self._log_odds(parameters), torch.from_numpy(self._census.facts).clamp(min=1)
        loss = (self._weights * self._independence * softplus(self._signs * log_odds)).sum(dtype=torch.float64)
        levels = log_levels(parameters, self._census, self._most)
        departures = {name: value - self._prior[name] for name, value in parameters.items()}
        rates = (missing_in_rows(parameters, self._most) / facts[:, None] + 1e-9).log()
        departures["type rows"] = (rates - parameters["rows"]) * torch.from_numpy(self._rate > 0)[:, None]
        for name, spread in self._spreads.items():
            squares = (departures[name] / spread).square() / 2
            loss = loss + (1.5 * squares.log1p() if name in _HEAVY_TAILED else squares).sum()
        loss = loss + parameters["type rows"].square().sum() / 50  # keeps them finite at their limits
        loss = loss + ((levels - levels.clamp(*self._limits)) / _LIMIT_SPREAD).square().sum() / 2
        # The blend was fitted to rank a row. If its shares could count less, a few sure links would undo that order.
        gains = (parameters["weights"] + parameters["gap weights"]) * torch.from_numpy(self._scale)
        loss = loss + ((-gains[:, [HEAD, TAIL]]).relu() / _SHARE_SPREAD).square().sum() / 2
        return loss + self._known.disagreement(missing, facts, self._names)

    def _variances(self) -> tuple[Floats, Floats, float]:
        """By Laplace's method: of each type's log odds and bias, and of the log odds that all share."""
        log_odds, z, _ = self._log_odds(self._parameters)
        held_out, false = log_odds.sigmoid().numpy().astype(float), (-z).sigmoid().numpy().astype(float)
        information = (self._weights * self._independence).numpy() * held_out * (1 - held_out)
        true = 1 - false  # a change in the odds moves the bias too, so only likely links show it
        of_odds, shared, of_bias = (
            np.bincount(self._sample.types, information * values, len(self._names))
            for values in (true**2, true * false, false**2)
        )
        with_prior = of_bias + 1 / (_SPREADS["bias"] ** 2 + _SPREADS["gap bias"] ** 2)
        own = 1 / (of_odds - shared**2 / with_prior + self._spreads["type odds"] ** -2)
        design = np.column_stack([true, false, self._x.numpy() * false[:, None]])
        precision = design.T @ (design * information[:, None]) + np.eye(design.shape[1])
        return own, 1 / with_prior, float(np.linalg.inv(precision)[0, 0])

    def result(self, implications: Implications) -> tuple[PairScorer, Reliability | None]:
        sample, facts = self._sample, self._census.facts
        log_ratio, _, missing = (value.numpy() for value in self._missing(self._parameters))
        others = sample.select(~sample.held_out)
        scorer = with_bounded_mass(self._scorer(implications), others, self._most_missing(missing))
        probabilities, checked = (
            scorer.probabilities(sample.features, sample.types),
            np.unique(sample.types[sample.held_out]),
        )
        shares, table = facts / np.maximum(facts + missing, 1e-9), scorer.types
        by_type = {
            self._names[t]: TypeCompleteness(float(shares[t]), float(table.level_error[t]), BASES[int(table.stated[t])])
            for t in checked.tolist()
        }
        bins = reliability_bins(
            probabilities, sample, self._weights.numpy() * np.exp(-log_ratio[sample.types, self._gaps])
        )
        whole = float(facts[checked].sum() / (facts + missing)[checked].sum())
        unstored = others, probabilities[~sample.held_out]
        scorer = with_qualified_terms(with_rough_terms(scorer, *unstored), *unstored)
        return scorer, Reliability(whole, bins, by_type) if bins else None

    def _most_missing(self, by_type: Floats) -> Floats:
        """[types, GAPS]. Beyond the estimate, one more fact or one more row may always be missing."""
        in_empty = log_levels(self._parameters, self._census, self._most)[:, 1:].exp().numpy()
        estimates = np.column_stack([by_type, by_type, in_empty * self._census.facts[:, None]])
        return estimates + self._sizes.exp().numpy()

    def _scorer(self, implications: Implications) -> PairScorer:
        """The parameters, for features that are not standardised."""
        values = {name: value.numpy() for name, value in self._parameters.items()}
        weights, slopes = (
            (values["weights"] + values["gap weights"]) * self._scale,
            values["slopes"] * self._scale[0, SHARES],
        )
        biases = self._biases(self._parameters, self._missing(self._parameters)[1]).numpy()
        own, of_bias, shared = self._variances()
        stated, held_out = np.array([*map(self._known.is_stated, self._names)]), (self._singles + self._in_rows).sum(1)
        by_name = stated & isinstance(self._known.stated, Mapping)
        table = TypeTable.blank(len(self._names))
        table.bias[:-1] = biases - (slopes @ self._mean[SHARES])[:, None]
        table.bias[-1] = values["constant"]
        table.bias[:] -= weights @ self._mean
        table.slopes[:-1], table.log_sizes[:-1], table.stated[:-1] = slopes, self._census.log_sizes, stated
        table.checked[:-1] = held_out + min(held_out.sum(), _SHARED_CHECKS)
        table.logit_error[:-1] = np.sqrt(of_bias)
        table.level_error[:-1] = np.sqrt(own * ~by_name + shared * ~stated + _STATED_SPREAD**2)
        blank = PairScorer.unfitted(implications)
        return replace(blank, weights=prior_weights() + weights, bend=np.exp(values["bend"]), types=table)


def _pick(table: Tensor, cells: Tensor) -> Tensor:
    """Its gradient sums in a fixed order, which that of indexing does not."""
    return table.float().flatten().index_select(0, cells)
