"""The one function from a link's features to its probability.

    z = weights(gap) . x + slopes(type) . log shares + bias(type, gap)
    logit = z + bend ramp(z)
    p = ceiling(type) sigmoid(sharpness logit + shift(type))

Training fits the first two lines to held-out edges. Verdicts fit `sharpness` and `shift`. The ceiling is (n + 1) /
(n + 2) for the n facts that checked the type: a number is no surer than its evidence.
"""

from dataclasses import dataclass, fields, replace
from typing import Literal, Self

import numpy as np
from scipy.special import expit, logit
from torch import Tensor

from kgplugin.graph.arrays import Floats, Ints, Mask
from kgplugin.graph.relations import is_backwards, type_of
from kgplugin.graph.statistics.implications import Implications
from kgplugin.inference.features import FEATURES, GAPS, HEAD, PAIR, PLAIN, TAIL, gaps_of, with_row_sizes
from kgplugin.inference.rows import CONTEXT, COUNT, LIKENESS, SHARE

Basis = Literal["assumed", "stated", "reviewed"]
BASES: tuple[Basis, ...] = "assumed", "stated", "reviewed"
SHARES = [end + number for end in (HEAD, TAIL) for number in range(3)]
_FEWEST_VERDICTS = 20  # in all, on which a number can be said to rest
Z_90 = 1.645  # standard deviations to each end of a 90% interval


def ramp[Values: (Floats, Tensor)](z: Values) -> Values:
    """Weak evidence multiplies a link's chance, which can then reach certainty sooner than a logistic curve does."""
    return (z + 0.5).clip(0, 2.5)


def ceiling[Count: (float, Floats)](checks: Count) -> Count:
    """The highest probability that so many checked facts can support, by Laplace's rule of succession."""
    return (checks + 1) / (checks + 2)


def prior_weights() -> Floats:
    """With nothing to fit on: the odds are the share times the root of the number of stored targets."""
    weights = np.zeros(FEATURES)
    for end in HEAD, TAIL:
        weights[[end + SHARE, end + COUNT, end + LIKENESS]] = 0.5, 0.25, 0.25
    weights[PAIR] = 2.0
    return weights


@dataclass(frozen=True, eq=False)
class TypeTable:
    """What is known of each relationship type. The last row is for types that came later."""

    bias: Floats  # [types + 1, GAPS]
    slopes: Floats  # [types + 1, SHARES]
    log_sizes: Floats  # [types + 1, 2]: of the mean number of edges of a head that has any, and of a tail
    rough_bias: Floats  # [types + 1, 2]: forwards, backwards
    checked: Floats  # [types + 1]: held-out facts
    logit_error: Floats  # [types + 1]: the standard error of the logit
    level_error: Floats  # [types + 1]: that of the log of the number of missing facts
    stated: Floats  # [types + 1]: 1 where the user stated the completeness
    verdicts: Floats  # [types + 1]
    shift: Floats  # [types + 1]
    shift_error: Floats  # [types + 1]

    @classmethod
    def blank(cls, types: int) -> Self:
        widths = {"bias": [GAPS], "slopes": [len(SHARES)], "log_sizes": [2], "rough_bias": [2]}
        return cls(
            *(np.full([types + 1, *widths.get(f.name, [])], float(f.name.endswith("error"))) for f in fields(cls))
        )

    def select(self, types: Ints) -> Self:
        return type(self)(*(getattr(self, field.name)[types] for field in fields(self)))


@dataclass(frozen=True, eq=False)
class PairScorer:
    weights: Floats  # [GAPS, FEATURES]
    qualified_weights: Floats  # [FEATURES + 1]: in their place under qualifiers, and a constant
    bend: Floats  # []
    sharpness: Floats  # []
    rough_weights: Floats  # [2, 1 + CONTEXT]: for the log share and the context of a forward row, then a backward one
    types: TypeTable
    implications: Implications

    @classmethod
    def unfitted(cls, implications: Implications) -> Self:
        weights = prior_weights()
        rough = np.tile(2 * weights[[SHARE, *range(TAIL - len(CONTEXT), TAIL)]], (2, 1))
        table = TypeTable.blank(type_of(implications.num_relations))
        return cls(
            np.tile(weights, (GAPS, 1)),
            np.append(weights, 0),
            np.zeros(()),
            np.ones(()),
            rough,
            table,
            implications,
        )

    def aligned(self, relations: Ints) -> Self:
        """For a graph whose directed relations are these of the model's, or -1 for new ones."""
        types = np.append(type_of(relations[::2]), -1)
        return replace(self, types=self.types.select(types), implications=self.implications.aligned(relations))

    def logits(self, features: Floats, types: Ints, qualified: Mask | None = None) -> Floats:
        """As training left them, before any verdict."""
        table, gaps = self.types, gaps_of(features)
        x = with_row_sizes(features, table.log_sizes[types])
        z = (x * self.weights[gaps]).sum(1) + (x[:, SHARES] * table.slopes[types]).sum(1) + table.bias[types, gaps]
        if qualified is not None:
            own = features @ self.qualified_weights[:-1] + self.qualified_weights[-1] + table.bias[types, PLAIN]
            z = np.where(qualified, own, z)
        return z + self.bend * ramp(z)

    def probabilities(self, features: Floats, types: Ints, qualified: Mask | None = None) -> Floats:
        return self.of_logits(self.logits(features, types, qualified), types)

    def of_logits(self, logits: Floats, types: Ints) -> Floats:
        return self.ceilings(types) * expit(self.sharpness * logits + self.types.shift[types])

    def ceilings(self, types: Ints) -> Floats:
        return ceiling(self.types.checked[types] + self.types.verdicts[types])

    def bases(self, types: Ints) -> list[Basis]:
        numbers = np.where(self._is_reviewed(types), BASES.index("reviewed"), self.types.stated[types]).astype(int)
        return [BASES[number] for number in numbers.tolist()]

    def errors(self, types: Ints) -> tuple[Floats, Floats]:
        """The standard errors of the logit, and of the log of the missing facts. Verdicts measure both at once."""
        table, reviewed = self.types, self._is_reviewed(types)
        of_logit = np.where(reviewed, table.shift_error[types], table.logit_error[types])
        return of_logit, table.level_error[types] * ~reviewed

    def _is_reviewed(self, types: Ints) -> Mask:
        return (self.types.verdicts[types] > 0) & (self.types.verdicts.sum() >= _FEWEST_VERDICTS)

    def intervals(self, probabilities: Floats, types: Ints) -> tuple[Floats, Floats]:
        """The ends of a 90% interval: for the fit's own error, and for how many facts are missing."""
        by_logit, by_level = (Z_90 * error for error in self.errors(types))
        down, up = (expit(logit(probabilities) + sign * by_logit) - probabilities for sign in (-1, 1))
        low = probabilities - np.hypot(down, probabilities * np.expm1(-by_level))
        high = probabilities + np.hypot(up, probabilities * np.expm1(by_level))
        return np.maximum(low, 0), np.minimum(high, 1)

    def rough_terms(self, context: Floats, relations: Ints) -> tuple[Floats, Floats]:
        """From one end alone, the logit is about `slope * log share + offset`. Each is [rows]."""
        direction, types = is_backwards(relations).astype(int), type_of(relations)
        weights = self.rough_weights[direction]
        offsets = (context * weights[:, 1:]).sum(1) + self.types.rough_bias[types, direction]
        return self.sharpness * weights[:, 0], self.sharpness * offsets + self.types.shift[types]
