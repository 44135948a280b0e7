"""How doubtful each stored statement is, judged by cross-validation.

The pairs of linked entities are dealt into five folds, so a triple's repeats and inverses leave with it. For
each fold a model trains on the other four, and describes the fold's statements and corrupted copies of them. A small
classifier, also fitted on the other folds, turns such a description into the odds that a statement is a corrupted one.
"""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits

from kgplugin.clock import clock
from kgplugin.errors import InputError
from kgplugin.graph.arrays import Floats, Ints
from kgplugin.graph.graph import Graph
from kgplugin.graph.negative_sampling import corrupt, typed_negatives
from kgplugin.graph.relations import directed
from kgplugin.graph.statistics.twins import Twins, find_twins
from kgplugin.graph.vocabulary import Alignment
from kgplugin.inference.rows import structure_of
from kgplugin.kernels.layers import Linear
from kgplugin.models.complex.gradients import multiply
from kgplugin.models.complex.trainer import inclusion_probabilities
from kgplugin.models.protocol import Estimates
from kgplugin.models.quest import Quest
from kgplugin.progress import Progress
from kgplugin.training.rivals import likelier_triples

FEWEST_PAIRS = 25
_FOLDS = 5
_ERROR_RATE = 0.05  # of stored statements, assumed before looking at one
_SETTINGS = {
    "rank": 64,
    "negatives": 256,
    "relationPrediction": 0.5,
    "regularization": 0.05,
    "spectral": False,
    "pseudoLabels": False,
    "smoothness": 0,
}
_ERRORS_WITH_TWIN = 0.2  # the share of errors assumed to be stored with their inverse, which so proves little
_PASSES, _FEWEST_STEPS = 20, 150
_TRAINING_SHARE = 0.8  # of the time
_NEGATIVES = 1024
_MOST_CORRUPTED = 8000  # a fold
_CHUNK = 2048


@dataclass(frozen=True)
class Doubts:
    """float32 [statements]; NaN where the confidence is zero, since that asserts nothing."""

    plausibility: Floats  # the probability that the statement is no error, from the graph's structure alone
    estimates: Estimates  # of its confidence; NaN in a graph without confidences
    doubt: Floats  # 1 - plausibility, and more where the stated confidence lies above the estimate's interval
    rivals: Ints  # [2, statements]: the head and the tail of a likelier, unstored triple of the same type; or -1
    twin_support: Floats  # -1 where a twin type would state the triple again, and does not
    trained: float  # the share of the models' training that the time allowed


def find_doubts(graph: Graph, seconds: float, seed: int, progress: Progress) -> Doubts:
    random = np.random.default_rng(seed)
    fold_of = assign_folds(graph, random)
    triples = np.stack([graph.head, graph.type, graph.tail]).astype(np.int64)
    folds = [np.flatnonzero((fold_of == fold) & graph.positive) for fold in range(_FOLDS)]
    estimates = np.full((3, graph.num_statements), np.nan, np.float32)
    rivals = np.full((2, graph.num_statements), -1, np.int32)
    twins = find_twins(graph)
    support = _twin_support(graph, twins, triples)
    real, corrupted, trained = [], [], 0.0
    for fold, statements in enumerate(folds):
        rest = graph.select(np.flatnonzero(fold_of != fold))
        model, share = _train(rest, _TRAINING_SHARE * seconds / _FOLDS, seed, progress, fold)
        trained += share / _FOLDS
        wrong, originals = _corrupt(graph, statements, random)
        came_with_twin = random.random(len(originals)) < _ERRORS_WITH_TWIN
        wrong_support = np.where(came_with_twin, support[originals], _twin_support(graph, twins, wrong))
        real.append(_features(model, rest, triples[:, statements], support[statements], progress))
        corrupted.append(_features(model, rest, wrong, wrong_support, progress))
        rivals[:, statements] = likelier_triples(model, graph, rest, triples[:, statements], progress)
        if estimator := model.bind(graph, Alignment.identity(graph)).confidence_estimator:
            estimates[:, statements] = estimator.estimate(triples[:, statements], progress)

    plausibility = np.full(graph.num_statements, np.nan, np.float32)
    for fold, statements in enumerate(folds):
        progress.check()
        other_real, other_corrupted = (torch.cat(parts[:fold] + parts[fold + 1 :]) for parts in (real, corrupted))
        log_odds = _log_odds_of_real(real[fold], other_real, other_corrupted, seed) + np.log(
            (1 - _ERROR_RATE) / _ERROR_RATE
        )
        plausibility[statements] = log_odds.sigmoid().numpy()
    held_out = Estimates(*estimates)
    overstated = 0 if graph.confidence is None else np.fmax(graph.confidence - held_out.high, 0)
    return Doubts(plausibility, held_out, 1 - plausibility * (1 - overstated), rivals, support, trained)


def assign_folds(graph: Graph, random: np.random.Generator) -> Ints:
    """The fold of each statement. Those that assert nothing only follow their pair."""
    codes = np.minimum(graph.head, graph.tail).astype(np.int64) * graph.num_entities + np.maximum(
        graph.head, graph.tail
    )
    pair = np.unique(codes, return_inverse=True)[1]
    linked = np.unique(pair[graph.positive])
    if len(linked) < FEWEST_PAIRS:
        raise InputError(
            f"Only {len(linked)} pairs of nodes are linked. Judging each edge from the others needs {FEWEST_PAIRS}."
        )
    folds = np.zeros(pair.max() + 1, np.int64)
    folds[linked] = random.permutation(len(linked)) % _FOLDS
    return folds[pair]


def _train(graph: Graph, seconds: float, seed: int, progress: Progress, fold: int) -> tuple[Quest, float]:
    """A fixed number of steps, so that the result repeats. Also returns the share of them that the time allowed."""
    model = Quest.create(graph, seconds, _SETTINGS, seed)
    trainer = model.trainer(graph, seed)
    steps = max(_PASSES * len(graph.adjacency) // model.settings.batch_size, _FEWEST_STEPS)
    began = clock.now()
    for step in range(steps):
        elapsed = max(step / steps, (clock.now() - began) / seconds)
        if elapsed >= 1:
            return model, step / steps
        progress.report((fold + elapsed) / _FOLDS, f"judging fold {fold + 1} of {_FOLDS}")
        trainer.step(elapsed)
    return model, 1.0


def _corrupt(graph: Graph, statements: Ints, random: np.random.Generator) -> tuple[Ints, Ints]:
    """Unstored triples [3, triples] with one wrong end, most often of the right kind, and the statements they copy."""
    chosen = random.choice(statements, min(max(len(statements), 500), _MOST_CORRUPTED))
    at_head = random.integers(2, size=len(chosen)) == 1
    wrong = typed_negatives(graph.adjacency, directed(graph.type[chosen], at_head), random)
    triples, kept = corrupt(
        graph, np.stack([graph.head[chosen], graph.type[chosen], graph.tail[chosen]]), at_head, wrong
    )
    return triples, chosen[kept]


def _twin_support(graph: Graph, twins: list[Twins], triples: Ints) -> Floats:
    """[triples]: 1 where a symmetric, inverse or duplicate type states the triple again, -1 where none does, else 0."""
    heads, types, tails = triples
    support = np.zeros(len(types))
    for twin in twins:
        for own, other in (twin.first, twin.second), (twin.second, twin.first):
            rows = np.flatnonzero((types == own) & (support < 1))
            found = graph.adjacency.find(heads[rows], directed(other, twin.kind != "duplicate"), tails[rows])
            support[rows] = np.where(found >= 0, 1, -1)
    return support


def _features(model: Quest, graph: Graph, triples: Ints, twin_support: Floats, progress: Progress) -> Tensor:
    """float32 [triples, features]: how each end looks from the other, to a model trained on `graph`."""
    adjacency = graph.adjacency
    entities = model.entities * torch.from_numpy(adjacency.degree > 0)[:, None]
    # The softmax over all targets is estimated from a sample of them, so that the work does not grow with the graph.
    chances = inclusion_probabilities(adjacency.degree, _NEGATIVES)
    negatives = np.flatnonzero(np.random.default_rng(0).random(len(chances)) < chances)
    log_chances, negative_vectors = torch.from_numpy(np.log(chances[negatives])).float(), entities[negatives]
    sizes = np.bincount(adjacency.relation, minlength=graph.num_relations)
    described = []
    for heads, types, tails in np.array_split(triples, triples.shape[1] // _CHUNK + 1, axis=1):
        progress.check()
        columns = [np.log1p(sizes[directed(types)]), heads == tails]
        for sources, relations, targets in (heads, directed(types), tails), (tails, directed(types, True), heads):
            queries = multiply(entities[sources], model.relations[relations])
            scores = (queries * entities[targets]).sum(1)
            shares = scores - torch.addmm(-log_chances, queries, negative_vectors.T).logsumexp(1).logaddexp(scores)
            columns += [scores.numpy(), shares.numpy(), *structure_of(adjacency, sources, relations).T]
        described.append(np.stack(columns, 1, dtype=np.float32))
    return torch.from_numpy(np.column_stack([np.concatenate(described), twin_support])).float()


def _log_odds_of_real(asked: Tensor, real: Tensor, corrupted: Tensor, seed: int) -> Tensor:
    """[asked], at even prior odds. Each argument is [triples, features]."""
    if not len(corrupted):  # every triple that could be stored is
        return torch.zeros(len(asked))
    generator = torch.Generator().manual_seed(seed)
    mean, spread = real.mean(0), real.std(0) + 0.1
    classifier = nn.Sequential(Linear(real.shape[1], 16, generator), nn.SiLU(), Linear(16, 1, generator), nn.Flatten(0))
    # Few examples call for a simpler boundary.
    optimizer = torch.optim.Adam(classifier.parameters(), 0.02, weight_decay=2 / len(real), fused=True)
    steps, half = 300, 256
    schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1.0, 0.0, steps)
    labels = (torch.arange(2 * half) < half).float()
    for _ in range(steps):
        batch = torch.cat([part[torch.randint(len(part), [half], generator=generator)] for part in (real, corrupted)])
        optimizer.zero_grad()
        binary_cross_entropy_with_logits(classifier((batch - mean) / spread), labels).backward()
        optimizer.step()
        schedule.step()
    return classifier((asked - mean) / spread).detach()
