"""How well probabilities tell true links from false ones: AUROC and average precision, with standard errors."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from kgplugin.budget import Allowance
from kgplugin.graph.arrays import Floats, Ints, Mask, distinct
from kgplugin.graph.graph import Graph
from kgplugin.graph.relations import directed, oriented
from kgplugin.inference.features import RowMemo
from kgplugin.inference.scorer import LinkScorer

_MOST_SAMPLED = 5000  # true links, where the false ones are drawn
_RESAMPLES = 50
_CHUNK = 4096


@dataclass(frozen=True, eq=False)
class ScoredLinks:
    types: Ints
    true: Mask
    scores: Floats

    @classmethod
    def of(cls, scorer: LinkScorer, test: Graph, known: Graph, negatives: Graph | None, allowance: Allowance) -> Self:
        """With no `negatives`, each true link gets a false one: another of its type's nodes takes one end's place."""
        random = np.random.default_rng(0)
        facts = np.unique(np.stack([test.head, test.type, test.tail])[:, test.positive], axis=1).astype(np.int64)
        if negatives is None:
            facts = random.permutation(facts, axis=1)[:, :_MOST_SAMPLED]
            false = _corrupted(facts, known, random)
        else:
            false = np.stack([negatives.head, negatives.type, negatives.tail]).astype(np.int64)
        order = random.permutation(facts.shape[1] + false.shape[1])
        (heads, types, tails), true = np.concatenate([facts, false], 1)[:, order], order < facts.shape[1]
        memo, relations = RowMemo(allowance.budget.progress), directed(types)
        parts = [
            scorer.score(heads[part], relations[part], tails[part], None, memo)
            for part in allowance.batches(len(true), _CHUNK, 64)
        ]
        scores = np.concatenate([[], *parts])
        done = slice(len(scores))
        scores[scorer.graph.stored.find(heads[done], relations[done], tails[done]) >= 0] = 1
        return cls(types[done], true[done], scores)

    def metrics(self, type_: int | None = None) -> dict[str, Any]:
        """Of one type or of all. The errors are those of a bootstrap."""
        own = slice(None) if type_ is None else self.types == type_
        true, (_, level) = self.true[own], np.unique(-self.scores[own], return_inverse=True)
        if true.all() or not true.any():
            return dict.fromkeys(("auroc", "aurocError", "averagePrecision", "averagePrecisionError")) | {
                "negatives": int((~true).sum())
            }
        counts, random = (
            [np.bincount(level[kind], minlength=level.max() + 1) for kind in (true, ~true)],
            np.random.default_rng(0),
        )
        hits, misses = (np.vstack([row, random.multinomial(row.sum(), row / row.sum(), _RESAMPLES)]) for row in counts)
        found, wrong = hits.cumsum(1), misses.cumsum(1)
        auroc = (misses * (found - hits / 2)).sum(1) / (found[:, -1] * wrong[:, -1])
        precision = (hits * found / np.maximum(found + wrong, 1)).sum(1) / found[:, -1]
        return {
            "auroc": float(auroc[0]),
            "aurocError": float(auroc[1:].std()),
            "averagePrecision": float(precision[0]),
            "averagePrecisionError": float(precision[1:].std()),
            "negatives": int(wrong[0, -1]),
        }


def _corrupted(facts: Ints, known: Graph, random: np.random.Generator) -> Ints:
    adjacency = known.adjacency
    relations = directed(facts[1], random.integers(2, size=facts.shape[1]))
    sources, _ = oriented(relations, facts[0], facts[2])
    pool = distinct(adjacency.relation.astype(np.int64) * known.num_entities + adjacency.target)
    bounds = np.searchsorted(pool, np.arange(known.num_relations + 1) * known.num_entities)
    targets = pool[random.integers(bounds[relations], bounds[relations + 1])] % known.num_entities
    heads, tails = oriented(relations, sources, targets)
    return np.stack([heads, facts[1], tails])[
        :, (known.stored.find(sources, relations, targets) < 0) & (sources != targets)
    ]
