"""Fits the pair scorer to held-out facts, together with how many facts each type lacks.

A link that is not a held-out fact is not thereby false: it may be a fact that the graph lacks. If held-out facts are
like the missing ones, then among links of any description

    held-out facts / other links = (held-out facts / missing facts) * the share of those links that are true

and the last factor is the probability (Elkan and Noto, 2008). The first factor shows where the quotient stops rising
with the evidence, since such links are nearly all true. Where it never stops, a prior has to do.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd
import torch
from torch import Tensor
from torch.nn.functional import logsigmoid, softplus

from kgplugin.graph.arrays import Floats
from kgplugin.graph.graph import Graph
from kgplugin.graph.statistics.implications import Implications
from kgplugin.inference.calibration.missing import Census, missing_in_rows, missing_odds
from kgplugin.inference.calibration.optimize import Parameters, minimize
from kgplugin.inference.calibration.reliability import Reliability, TypeCompleteness, reliability_bins
from kgplugin.inference.calibration.sample import Sample
from kgplugin.inference.features import FEATURES, GAPS, HEAD, HEAD_HAS_NONE, TAIL, gaps_of
from kgplugin.inference.pair_scorer import BASES, SHARES, PairScorer, TypeTable, prior_weights, ramp
from kgplugin.inference.rows import CONTEXT, LEVEL, MASS, SHARE

USUAL_ODDS = 0.25  # a graph is assumed to lack one fact in five, until its edges say otherwise
# The standard deviations of the priors.
SPREAD = {
    "odds": 1.0,
    "twins": 1.0,
    "rows": 1.0,
    "type rows": 0.7,
    "weights": 1.0,
    "gap weights": 0.3,
    "gap constant": 2.0,
    "fan-out": 0.5,
    "constant": 5.0,
    "bias": 0.5,
    "gap bias": 0.5,
    "slopes": 0.15,
    "bend": 1.0,
}
_FIRST_TYPE_SPREAD, _STATED_SPREAD = 0.7, 0.02
POWER, PULL, MANY = 6, 0, 300
PSEUDO, TEMPER, FAN = 0, 0, 0.5
TOPQ, SURE, GOAL, ROWS, _FLOOR_SPREAD = 0.9, 0.8, 0.8, 1, 0.05
_PASSES, _ITERATIONS = 3, 40
_SHARED_CHECKS = 8  # the held-out facts of other types count as this many of a type's own, at most
_MOST_EXAMPLES = 60_000
UNUSED = [
    end + feature for end in (HEAD, TAIL) for feature in (MASS, LEVEL)
]  # these move with the length of a training


@dataclass(frozen=True)
class Known:
    """What is known of the graph's completeness beforehand."""

    stated: float | Mapping[str, float] | None = None
    earlier: Mapping[str, TypeCompleteness] = field(default_factory=dict)  # the estimates of the model's last training


def calibrate(sample: Sample, graph: Graph, known: Known | None = None) -> tuple[PairScorer, Reliability | None]:
    """`graph` stores the sample's held-out facts."""
    implications = Implications.of(graph.adjacency)
    if sample.held_out.all() or not sample.held_out.any():
        return PairScorer.unfitted(implications), None
    fit = _Fit(_thinned(sample), graph, known or Known())
    fit.improve()
    for _ in range(_PASSES - 1):
        fit.lift()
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
    return Sample(sample.features, sample.types, sample.held_out, sample.whole_row, sample.weights / chances).select(
        kept
    )


class _Fit:
    def __init__(self, sample: Sample, graph: Graph, known: Known) -> None:
        self._sample, self._names, self._known, self._census = sample, graph.types, known, Census.of(graph)
        types, self._gaps = len(graph.types), gaps_of(sample.features)
        self._cells = torch.from_numpy(sample.types * GAPS + self._gaps)
        self._types, self._gap_ids = torch.from_numpy(sample.types), torch.from_numpy(self._gaps)[:, None]
        facts = sample.features[sample.held_out]
        self._mean, self._scale = facts.mean(0), facts.std(0) + 0.3
        self._used = np.isin(np.arange(FEATURES), UNUSED, invert=True)
        self._x = torch.from_numpy((sample.features - self._mean) / self._scale * self._used).float()
        self._base = torch.from_numpy(sample.features @ prior_weights()).float()
        self._singles, self._in_rows = (
            np.bincount(
                sample.types * GAPS + self._gaps, sample.held_out & (sample.whole_row == whole), types * GAPS
            ).reshape(types, GAPS)
            for whole in (False, True)
        )
        self._rate = self._singles.sum(1) / np.maximum(self._census.facts, 1)  # at which single facts were held out
        # Where few rows were drawn, a drawn link tells as much as one link, however many it stands for.
        self._drawn = np.ones(types)
        likely = ~sample.held_out & (sample.features[:, [HEAD, TAIL]].max(1) > -2)
        counts, sums = (np.bincount(sample.types[likely], values, types) for values in (None, sample.weights[likely]))
        self._drawn = np.minimum((counts + 1) / (sums + 1), 1)
        held = np.bincount(sample.types, sample.held_out, types)[sample.types]
        self._anchors = torch.from_numpy(
            sample.held_out * (self._gaps < HEAD_HAS_NONE) * PULL * np.minimum(1, MANY / np.maximum(held, 1))
        ).float()
        fan_out = np.maximum(self._census.facts[:, None], 1) / np.maximum(self._census.holders, 1)
        self._temper = _pick(
            torch.from_numpy(np.pad(fan_out**-TEMPER, ((0, 0), (HEAD_HAS_NONE, 0)), constant_values=1)), self._cells
        )
        self._unstored = torch.from_numpy(sample.weights * ~sample.held_out).float()
        self._spread = SPREAD | {"type odds": _FIRST_TYPE_SPREAD}
        shapes = {
            "odds": (),
            "type odds": (types,),
            "twins": (),
            "rows": (2,),
            "type rows": (types, 2),
            "weights": (FEATURES,),
            "gap weights": (GAPS, FEATURES),
            "gap constant": (GAPS,),
            "fan-out": (),
            "constant": (),
            "bias": (types, 1),
            "gap bias": (types, GAPS),
            "slopes": (types, len(SHARES)),
            "bend": (),
        }
        self._prior = {name: torch.zeros(shape, dtype=torch.float64) for name, shape in shapes.items()}
        self._prior["odds"] += np.log(USUAL_ODDS)
        self._prior["rows"] += np.log(USUAL_ODDS)
        self._prior["bend"] -= 1
        self._parameters, self._floors = dict(self._prior), torch.full((types, 3), -np.inf)

    def improve(self) -> None:
        """Fit for the present mix of the ways to go missing, then estimate how much the types differ."""
        odds = missing_odds(self._parameters).numpy()
        self._assumed = self._census.in_empty_rows(odds)
        self._weights = torch.from_numpy(self._example_weights(odds)).float()
        self._signs = torch.from_numpy(np.where(self._sample.held_out, -1, 1)).float()
        facts = self._singles + self._in_rows
        by_type, total = facts.sum(1), facts.sum()
        counts = {
            "type odds": by_type / 4,
            "type rows": facts[:, HEAD_HAS_NONE:] / 16,
            "bias": by_type[:, None] / 4,
            "gap bias": facts / 4,
            "slopes": by_type[:, None] / 4,
            "rows": len(by_type),
            "gap weights": facts.sum(0)[:, None] / 4,
            "gap constant": facts.sum(0) / 4,
        }
        information = {name: counts.get(name, total / 4) + spread**-2 for name, spread in self._spread.items()}
        self._parameters = minimize(self._loss, self._parameters, information, _ITERATIONS)
        variance, _, _ = self._variances()
        seen = by_type > 0
        squares = np.square(self._parameters["type odds"].numpy()) + variance
        self._spread["type odds"] = float(np.sqrt((squares[seen].sum() + _FIRST_TYPE_SPREAD**2) / (seen.sum() + 1)))

    def _example_weights(self, odds: Floats) -> Floats:
        """In an empty row, facts that were held out singly and in rows are mixed as the missing ones are."""
        sample, census = self._sample, self._census
        rows = missing_in_rows(self._parameters, self._assumed).numpy()
        lone = census.lone / np.maximum(census.facts[:, None], 1)
        singly, in_rows = self._rate[:, None] * census.lone, self._in_rows[:, HEAD_HAS_NONE:]
        of_singles, of_rows = odds[:, None] * census.lone + rows * lone, rows * (1 - lone) * (in_rows > 0)
        each = np.stack([of_singles / np.maximum(singly, 1e-9), of_rows / np.maximum(in_rows, 1e-9)], 2)
        each = np.minimum(each * ((singly + in_rows) / np.maximum(of_singles + of_rows, 1e-9))[..., None], 4)
        self._held = singly * each[..., 0] + in_rows * each[..., 1]
        empty = self._gaps >= HEAD_HAS_NONE
        mixed = np.where(
            empty, each[sample.types, (self._gaps - HEAD_HAS_NONE) * empty, sample.whole_row.astype(int)], 1
        )
        return np.where(sample.held_out, mixed, sample.weights * self._drawn[sample.types])

    def _missing(self, parameters: Parameters) -> tuple[Tensor, Tensor, Tensor]:
        """The log of held-out over missing facts, and of the share of facts that are missing, [types, GAPS]; and for
        each type, the number of missing facts.
        """
        census, odds, rows = self._census, missing_odds(parameters), missing_in_rows(parameters, self._assumed)
        lone, rate, facts = map(torch.from_numpy, (census.lone, self._rate, census.facts))
        singly = torch.stack([odds, odds * parameters["twins"].exp()], 1)
        in_empty = odds[:, None] * lone + rows + 1e-9
        ratio = torch.cat([rate[:, None] / singly, torch.from_numpy(self._held) / in_empty], 1)
        share = torch.cat([singly / (1 + singly), in_empty / (in_empty + lone)], 1)
        with_twin = torch.from_numpy(self._singles[:, 1] / np.maximum(self._singles.sum(1), 1))
        return (
            (ratio + 1e-9).log(),
            share.log(),
            facts * (singly[:, 0] * (1 - with_twin) + singly[:, 1] * with_twin) + rows.sum(1),
        )

    def _biases(self, parameters: Parameters, log_share: Tensor) -> Tensor:
        """A link that is surely true, if any of its kind is, is the likelier to be unstored the more are missing."""
        usual = np.log(USUAL_ODDS / (1 + USUAL_ODDS))
        fan_out = np.log(np.maximum(self._census.facts[:, None], 1) / np.maximum(self._census.holders, 1))
        in_empty = torch.from_numpy(np.pad(fan_out, ((0, 0), (HEAD_HAS_NONE, 0)))) * (FAN + parameters["fan-out"])
        shared = parameters["constant"] + parameters["gap constant"] + in_empty + log_share - usual
        return shared + parameters["bias"] + parameters["gap bias"]

    def _log_odds(self, parameters: Parameters) -> tuple[Tensor, Tensor, Tensor]:
        """Of being held out; the logit of being true; and each type's missing facts."""
        log_ratio, log_share, missing = self._missing(parameters)
        x, table = self._x, self._biases(parameters, log_share)
        slopes = parameters["slopes"].float().index_select(0, self._types)
        z = (
            self._base
            + (x @ (parameters["weights"] + parameters["gap weights"]).float().T).gather(1, self._gap_ids)[:, 0]
            + (x[:, SHARES] * slopes).sum(1)
            + _pick(table, self._cells)
        )
        z = z + parameters["bend"].exp().float() * ramp(z)
        offsets = log_ratio - torch.from_numpy(self._drawn).log()[:, None]
        return _pick(offsets, self._cells) + logsigmoid(z), z, missing

    def _loss(self, parameters: Parameters) -> Tensor:
        log_odds, z, missing = self._log_odds(parameters)
        loss = (self._weights * self._temper * softplus(self._signs * log_odds)).sum(dtype=torch.float64)
        if PSEUDO:
            claimed = torch.zeros(len(self._names) * GAPS).index_add(0, self._cells, self._unstored * z.sigmoid())
            claimed = claimed.view(-1, GAPS)[:, HEAD_HAS_NONE:].double() + 1
            lacking = (
                missing_odds(parameters)[:, None] * torch.from_numpy(self._census.lone)
                + missing_in_rows(parameters, self._assumed)
                + 1
            )
            loss = loss + PSEUDO * (claimed / lacking - (claimed / lacking).log()).sum()
        loss = loss - (self._anchors * (POWER * logsigmoid(z)).exp()).sum()
        departures = {name: value - self._prior[name] for name, value in parameters.items()}
        rates = self._levels(parameters)[:, 1:]
        departures["type rows"] = (rates - parameters["rows"]) * torch.from_numpy(self._rate > 0)[:, None]
        for name, spread in self._spread.items():
            squares = (departures[name] / spread).square()
            loss = loss + (1.5 * (squares / 2).log1p() if name in ("rows", "type rows", "twins") else squares / 2).sum()
        loss = loss + parameters["type rows"].square().sum() / 50
        loss = loss + ((self._floors - self._levels(parameters)).relu() / _FLOOR_SPREAD).square().sum() / 2
        return loss + self._disagreement(missing)

    def _levels(self, parameters: Parameters) -> Tensor:
        """[types, 3]: the log of missing over stored facts: singly, in empty rows of heads, and in those of tails."""
        rows = missing_in_rows(parameters, self._assumed) / torch.from_numpy(self._census.facts + 1e-9)[:, None]
        return torch.column_stack([missing_odds(parameters), rows + 1e-9]).log()

    def lift(self) -> None:
        """Held-out facts show that few facts are missing only if more would make some links surer than sure.

        The likelihood leans that way for the shape of the curve too, which says nothing about completeness.
        """
        sample, levels = self._sample, self._levels(self._parameters).numpy()
        claimed = self._log_odds(self._parameters)[1].sigmoid().numpy()
        ways = np.maximum(self._gaps - HEAD_HAS_NONE + 1, 0)
        facts = pd.DataFrame({"cell": sample.types * 3 + ways, "claimed": claimed})[sample.held_out]
        top = facts.groupby("cell").claimed.quantile(TOPQ).reindex(range(levels.size)).to_numpy().reshape(-1, 3)
        sure = top[:, 0] >= SURE
        usual = np.full(levels.shape, np.log(USUAL_ODDS))
        usual[:, 0] = (levels[sure, 0].sum() + usual[0, 0]) / (sure.sum() + 1)
        usual[:, 1:] = np.minimum(
            np.log(0.9 * self._assumed / (self._census.facts + 1e-9)[:, None] + 1e-9), usual[:, 1:] if ROWS else -np.inf
        )
        floors = np.minimum(levels + np.log(GOAL / (top + 1e-9)), usual)
        self._floors = torch.from_numpy(np.nan_to_num(floors, nan=-np.inf))

    def _disagreement(self, missing: Tensor) -> Tensor:
        """With what was known beforehand."""
        stated, facts = self._known.stated, torch.from_numpy(self._census.facts).clamp(min=1)
        if isinstance(stated, float):
            return (((missing.sum() / facts.sum()).log() - np.log(1 / stated - 1)) / _STATED_SPREAD).square() / 2
        given = {
            name: (1 / (1 + row.correction * (1 / row.completeness - 1)), row.error)
            for name, row in self._known.earlier.items()
        }
        given |= {name: (share, _STATED_SPREAD) for name, share in (stated or {}).items()}
        shares, errors = np.array([given.get(name, (0.5, np.inf)) for name in self._names]).T
        return (
            ((missing / facts + 1e-9).log() - torch.from_numpy(np.log(1 / shares - 1))) / torch.from_numpy(errors)
        ).square().sum() / 2

    def _variances(self) -> tuple[Floats, Floats, float]:
        """By Laplace's method: of each type's log odds and bias, and of the log odds that all share."""
        log_odds, z, _ = self._log_odds(self._parameters)
        held_out, false = log_odds.sigmoid().numpy().astype(float), (-z).sigmoid().numpy().astype(float)
        information = self._weights.numpy() * held_out * (1 - held_out)
        true = 1 - false  # a change in the odds moves the bias too, so only likely links show it
        sums = (
            np.bincount(self._sample.types, information * values, len(self._names))
            for values in (true**2, true * false, false**2)
        )
        of_odds, shared, of_bias = sums
        of_bias = of_bias + SPREAD["bias"] ** -2
        own = 1 / (of_odds - shared**2 / of_bias + self._spread["type odds"] ** -2)
        design = np.column_stack([true, false, self._x.numpy() * false[:, None]])
        precision = design.T @ (design * information[:, None]) + np.eye(design.shape[1])
        return own, 1 / of_bias, float(np.linalg.inv(precision)[0, 0])

    def result(self, implications: Implications) -> tuple[PairScorer, Reliability | None]:
        sample, values = self._sample, {name: value.numpy() for name, value in self._parameters.items()}
        log_ratio, log_share, missing = (value.numpy() for value in self._missing(self._parameters))
        scale, mean = self._used / self._scale, self._mean
        weights, slopes = (values["weights"] + values["gap weights"]) * scale, values["slopes"] * scale[SHARES]
        biases = (
            self._biases(self._parameters, torch.from_numpy(log_share)).numpy()
            - weights @ mean
            - (slopes @ mean[SHARES])[:, None]
        )
        own, of_bias, shared = self._variances()
        stated = np.array(
            [isinstance(self._known.stated, float) or name in (self._known.stated or {}) for name in self._names]
        )
        level_error = np.sqrt(
            own * (~stated | isinstance(self._known.stated, float)) + shared * ~stated + _STATED_SPREAD**2
        )
        held_out = (self._singles + self._in_rows).sum(1)
        checked = held_out + min(held_out.sum(), _SHARED_CHECKS)
        table = TypeTable.blank(len(self._names))
        fitted = {
            "bias": biases,
            "slopes": slopes,
            "checked": checked,
            "logit_error": np.sqrt(of_bias),
            "level_error": level_error,
            "stated": stated,
        }
        table = replace(
            table, **{name: np.concatenate([column, getattr(table, name)[-1:]]) for name, column in fitted.items()}
        )
        table.bias[-1] = values["constant"] - weights @ mean
        scorer = PairScorer(
            prior_weights() + weights, np.exp(values["bend"]), np.ones(()), np.empty(0), table, implications
        )
        probabilities = scorer.probabilities(sample.features, sample.types)
        scorer = _with_rough_terms(scorer, sample.select(~sample.held_out), probabilities[~sample.held_out])
        facts = self._census.facts
        shares = facts / np.maximum(facts + missing, 1e-9)
        by_type = {
            name: TypeCompleteness(float(shares[type_]), float(level_error[type_]), BASES[int(stated[type_])])
            for type_, name in enumerate(self._names)
            if held_out[type_]
        }
        stands_for = self._weights.numpy() * np.exp(-log_ratio[sample.types, self._gaps])
        bins = reliability_bins(probabilities, sample, stands_for)
        whole = facts[held_out > 0].sum() / (facts + missing)[held_out > 0].sum()
        return scorer, Reliability(float(whole), bins, by_type) if bins else None


def _pick(table: Tensor, cells: Tensor) -> Tensor:
    """Its gradient sums in a fixed order, which that of indexing does not."""
    return table.float().flatten().index_select(0, cells)


def _with_rough_terms(scorer: PairScorer, links: Sample, probabilities: Floats) -> PairScorer:
    """Regress the probabilities on what each end sees alone."""
    unfitted = PairScorer.unfitted(scorer.implications)
    columns = np.array([[end + SHARE, *range(end + TAIL - len(CONTEXT), end + TAIL)] for end in (HEAD, TAIL)])
    features = links.features[:, columns]
    mass = links.weights * probabilities
    mean = np.average(features, 0, mass + 1e-12)
    x = torch.from_numpy((features - mean) * np.isin(columns, UNUSED, invert=True)).float()
    weights, targets = (
        torch.from_numpy(values).float()[:, None]
        for values in (links.weights / links.weights[probabilities >= np.median(probabilities)].mean(), probabilities)
    )
    types, by_type = (
        torch.from_numpy(links.types),
        np.bincount(links.types, (weights * targets)[:, 0].numpy(), len(scorer.types.bias)),
    )
    start = {
        "weights": torch.from_numpy(unfitted.rough_weights),
        "constant": torch.full([2], -2.0).double(),
        "bias": torch.zeros(len(by_type), 2).double(),
    }

    def loss(parameters: Parameters) -> Tensor:
        logits = (x * parameters["weights"].float()).sum(2) + (
            parameters["constant"] + parameters["bias"]
        ).float().index_select(0, types)
        prior = (parameters["weights"] - start["weights"]).square().sum() + parameters["bias"].square().sum() / 4
        return (weights * (softplus(logits) - targets * logits)).sum(dtype=torch.float64) + prior

    total = by_type.sum() + 1
    fitted = {
        name: value.numpy()
        for name, value in minimize(
            loss, start, {"weights": total, "constant": total, "bias": by_type[:, None] + 1}, _ITERATIONS
        ).items()
    }
    fitted["weights"][:, 0] = np.maximum(fitted["weights"][:, 0], 0.2)  # a higher score must mean a likelier link
    table = replace(scorer.types, rough_bias=fitted["constant"] + fitted["bias"] - (fitted["weights"] * mean).sum(1))
    return replace(scorer, rough_weights=fitted["weights"], types=table)
