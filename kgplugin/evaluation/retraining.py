"""How a retrained model compares with the one that it would replace."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from kgplugin.budget import Allowance
from kgplugin.catalog.trained_model import TrainedModel
from kgplugin.evaluation.ranking import Questions
from kgplugin.evaluation.ranks import standard_error
from kgplugin.graph.graph import Graph
from kgplugin.graph.relations import directed, is_forwards, oriented, type_of
from kgplugin.inference.candidates import Candidates
from kgplugin.inference.features import RowMemo

_FEWEST_FACTS = 10
_CLEARLY, _LEAST_LOSS = 3.0, 0.02  # standard errors, and a share of the old MRR
_LIKELY, _LINKS_A_ROW, _MOST_ROWS = 0.5, 100, 3000


@dataclass(frozen=True)
class Comparison:
    """On the test facts that both models held out."""

    facts: int
    before: float  # MRR
    after: float
    error: float  # of the difference

    @property
    def is_clearly_worse(self) -> bool:
        return self.before - self.after > max(_CLEARLY * self.error, _LEAST_LOSS * self.before)


def compare(old: TrainedModel, new: TrainedModel) -> Comparison | None:
    """None if they share too few. Each was ranked before its model learned it, so neither has an advantage."""
    before, after = _reciprocal_ranks(old), _reciprocal_ranks(new)
    shared = sorted(before.keys() & after.keys())
    numbers: dict[tuple, int] = {}
    facts = np.array([numbers.setdefault(question[:3], len(numbers)) for question in shared])
    if len(numbers) < _FEWEST_FACTS:
        return None
    one, other = (np.array([ranks[question] for question in shared]) for ranks in (before, after))
    return Comparison(len(numbers), float(one.mean()), float(other.mean()), standard_error(other - one, facts) or 0.0)


def _reciprocal_ranks(model: TrainedModel) -> dict[tuple[str, str, str, bool], float]:
    """By the fact's names and the direction asked. A node with no key goes by its position."""
    if model.split is None or model.test_ranks is None:
        return {}
    graph, done = model.split.graph, slice(len(model.test_ranks))
    questions = Questions.of(model.split.test, graph)
    relations = questions.relations[done]
    heads, tails = (
        [key or str(entity) for key, entity in zip(graph.keys.take(ends).to_pylist(), ends.tolist(), strict=True)]
        for ends in oriented(relations, questions.sources[done], questions.answers[done])
    )
    asked = zip(
        heads, (graph.types[type_] for type_ in type_of(relations)), tails, is_forwards(relations).tolist(), strict=True
    )
    return dict(zip(asked, (1 / model.test_ranks).tolist(), strict=True))


def moved_proposals(old: TrainedModel, new: TrainedModel, graph: Graph, allowance: Allowance) -> dict[str, Any]:
    """How many links each gives at least 0.5 on the graph, and how many both do, from a sample of the sources."""
    scorers, candidates = (old.bind(graph), new.bind(graph)), Candidates(graph)
    types = [directed(graph.types.index(type_)) for type_ in new.record.recipe.target or graph.types]
    plausible = [scorers[1].plausible_sources(relation) for relation in types]
    sources, relations = np.concatenate(plausible), np.repeat(types, list(map(len, plausible)))
    order, counts, done = np.random.default_rng(0).permutation(len(sources))[:_MOST_ROWS], np.zeros(3), 0
    for part in allowance.batches(len(order), 256, 32):
        rows, done = order[part], part.stop
        found = (
            scorer.propose(
                sources[rows],
                relations[rows],
                _LINKS_A_ROW,
                candidates,
                (),
                _LIKELY,
                RowMemo(allowance.budget.progress),
            )
            for scorer in scorers
        )
        before, after = (set(zip(owners.tolist(), targets.tolist(), strict=True)) for owners, targets, _ in found)
        counts += len(before), len(after), len(before & after)
    estimates = (counts * len(sources) / max(done, 1)).round().astype(int).tolist()
    return dict(zip(("before", "after", "both"), estimates, strict=True)) | {"sampled": done < len(sources)}
