"""The loss of one batch and its gradients: by autograd on any device, and written out by hand for CPUs.

    loss = cross-entropy of the target + relation_prediction * cross-entropy of the relation
           + regularization * sum |z|^3 over the source, relation and target

The target competes with candidates that the whole batch shares (N3: Lacroix et al., 2018; relation prediction: Chen
et al., 2021).
"""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, linear, softplus

from kgplugin.graph.arrays import Floats, Ints
from kgplugin.kernels.threads import compiled_fast_math


@dataclass(frozen=True)
class Batch:
    """`rows` lists each entity involved once, the candidates first. Sources and targets are positions in it."""

    rows: Tensor  # int64 [rows]
    sources: Tensor  # int64 [batch]
    relations: Tensor  # int64 [batch]
    targets: Tensor  # int64 [batch]
    log_inclusion: Tensor  # float32 [candidates]: the log of each one's chance to be drawn
    edges: Ints  # [batch], into the adjacency
    weights: Tensor | float = 1.0  # float32 [batch]: scales each edge's cross-entropy of the target
    margin: float = 0.0  # by which the target should beat its negatives

    def hits(self) -> tuple[Tensor, Tensor]:
        """Where an edge's own target is among the candidates, as (edge, candidate)."""
        edges = (self.targets < len(self.log_inclusion)).nonzero()[:, 0]
        return edges, self.targets[edges]


@dataclass(frozen=True)
class Gradients:
    """Of the loss summed over the batch."""

    loss: float  # the mean cross-entropy of the targets
    entities: Tensor  # float32 [rows, width]
    relations: Tensor  # float32 [relations, width]


def multiply(left: Tensor, right: Tensor, conjugate_left: bool = False) -> Tensor:
    """The complex product of rows that hold their real parts, then their imaginary ones."""
    (a, b), (c, d) = left.chunk(2, 1), right.chunk(2, 1)
    b = -b if conjugate_left else b
    return torch.cat([a * c - b * d, a * d + b * c], 1)


@torch.enable_grad()
def automatic_gradients(
    entities: Tensor, relations: Tensor, batch: Batch, regularization: float, relation_prediction: float
) -> Gradients:
    rows, relations = entities[batch.rows].requires_grad_(), relations.detach().requires_grad_()
    source, relation, target = rows[batch.sources], relations[batch.relations], rows[batch.targets]
    queries = multiply(source, relation)
    negatives = queries @ rows[: len(batch.log_inclusion)].T - batch.log_inclusion
    negatives[batch.hits()] = -1e4
    ranking = (batch.weights * softplus(negatives.logsumexp(1) - (queries * target).sum(1) + batch.margin)).sum()
    naming = cross_entropy(multiply(source, target, True) @ relations.T, batch.relations, reduction="sum")
    cubes = torch.stack([source, relation, target]).unflatten(2, (2, -1)).square().sum(2).pow(1.5).sum()
    loss = ranking + relation_prediction * naming + regularization * cubes
    return Gradients(ranking.item() / len(queries), *torch.autograd.grad(loss, [rows, relations]))


def manual_gradients(
    entities: Tensor,
    relations: Tensor,
    batch: Batch,
    regularization: float,
    relation_prediction: float,
    dtype: torch.dtype,
) -> Gradients:
    size, width, num_candidates = len(batch.sources), entities.shape[1], len(batch.log_inclusion)
    edges = batch.rows.numpy(), batch.sources.numpy(), batch.relations.numpy(), batch.targets.numpy()
    queries, pairs, own = (
        torch.empty(size, width),
        torch.empty(size if relation_prediction else 0, width),
        torch.empty(size),
    )
    _compose(entities.numpy(), relations.numpy(), *edges, queries.numpy(), pairs.numpy(), own.numpy())

    queries, candidates = queries.to(dtype), entities.index_select(0, batch.rows[:num_candidates]).to(dtype)
    negatives = linear(queries, candidates, -batch.log_inclusion.to(dtype))
    negatives[batch.hits()] = -1e4
    shares = negatives.softmax(1)
    margin = negatives.amax(1).float() - shares.amax(1).float().log() - own + batch.margin
    wrong = batch.weights * margin.sigmoid()  # the probability that the negatives hold together
    entity_gradients = torch.empty(len(batch.rows), width)
    entity_gradients[:num_candidates] = shares.T @ queries.mul_(wrong.to(dtype)[:, None])
    entity_gradients[num_candidates:] = 0
    expected = (shares @ candidates).float()

    relation_gradients = torch.zeros_like(relations)
    if relation_prediction:
        pairs, table = pairs.to(dtype), relations.to(dtype)
        errors = (pairs @ table.T).softmax(1)
        errors[torch.arange(size), batch.relations] -= 1
        errors *= relation_prediction
        relation_gradients, pairs = (errors.T @ pairs).float(), (errors @ table).float()

    outputs = entity_gradients.numpy(), relation_gradients.numpy()
    upstream = expected.numpy(), wrong.numpy(), pairs.numpy()
    _distribute(entities.numpy(), relations.numpy(), *edges, *upstream, np.float32(3 * regularization), *outputs)
    return Gradients((batch.weights * softplus(margin)).mean().item(), entity_gradients, relation_gradients)


@compiled_fast_math
def _compose(
    entities: Floats,
    relations: Floats,
    rows: Ints,
    sources: Ints,
    relation_ids: Ints,
    targets: Ints,
    queries: Floats,
    pairs: Floats,
    own: Floats,
) -> None:
    """Fill queries = source * relation, pairs = conj(source) * target if it has rows, and each edge's own score."""
    rank = entities.shape[1] // 2
    for edge in range(len(sources)):
        source, relation, target = (
            entities[rows[sources[edge]]],
            relations[relation_ids[edge]],
            entities[rows[targets[edge]]],
        )
        _product(source, relation, np.float32(1), queries[edge])
        if len(pairs):
            _product(source, target, np.float32(-1), pairs[edge])
        total = np.float32(0)
        for k in range(2 * rank):
            total += queries[edge, k] * target[k]
        own[edge] = total


@compiled_fast_math
def _distribute(
    entities: Floats,
    relations: Floats,
    rows: Ints,
    sources: Ints,
    relation_ids: Ints,
    targets: Ints,
    expected: Floats,
    wrong: Floats,
    pair_gradients: Floats,
    decay: np.float32,
    entity_gradients: Floats,
    relation_gradients: Floats,
) -> None:
    """Add each edge's gradients to its source, relation and target. `expected` is the softmax mean of its negatives."""
    width = entities.shape[1]
    query_gradient, one = np.empty(width, np.float32), np.float32(1)
    for edge in range(len(sources)):
        source, relation, target = (
            entities[rows[sources[edge]]],
            relations[relation_ids[edge]],
            entities[rows[targets[edge]]],
        )
        to_source, to_target = entity_gradients[sources[edge]], entity_gradients[targets[edge]]
        to_relation = relation_gradients[relation_ids[edge]]
        for k in range(width):
            query_gradient[k] = wrong[edge] * (expected[edge, k] - target[k])
        _add_product(relation, query_gradient, -one, one, to_source)
        _add_product(source, query_gradient, -one, one, to_relation)
        _add_product(source, relation, one, -wrong[edge], to_target)
        if len(pair_gradients):
            _add_product(pair_gradients[edge], target, -one, one, to_source)
            _add_product(pair_gradients[edge], source, one, one, to_target)
        _add_decay(source, decay, to_source)
        _add_decay(relation, decay, to_relation)
        _add_decay(target, decay, to_target)


@compiled_fast_math
def _product(left: Floats, right: Floats, sign: np.float32, out: Floats) -> None:
    out[:] = 0
    _add_product(left, right, sign, np.float32(1), out)


@compiled_fast_math
def _add_product(left: Floats, right: Floats, sign: np.float32, scale: np.float32, out: Floats) -> None:
    """out += scale * left * right, with `left` conjugated if the sign is -1."""
    rank = len(out) // 2
    a, b, c, d, real, imaginary = left[:rank], left[rank:], right[:rank], right[rank:], out[:rank], out[rank:]
    for k in range(rank):
        real[k] += scale * (a[k] * c[k] - sign * b[k] * d[k])
    for k in range(rank):
        imaginary[k] += scale * (a[k] * d[k] + sign * b[k] * c[k])


@compiled_fast_math
def _add_decay(vector: Floats, decay: np.float32, out: Floats) -> None:
    rank = len(out) // 2
    a, b, real, imaginary = vector[:rank], vector[rank:], out[:rank], out[rank:]
    for k in range(rank):
        pull = decay * np.sqrt(a[k] * a[k] + b[k] * b[k])
        real[k] += pull * a[k]
        imaginary[k] += pull * b[k]
