"""The kernels as differentiable torch functions. Any width is padded with zeros to whole tiles."""

from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import Function, once_differentiable
from torch.nn import functional

from kgplugin.kernels.cpu import bags, dense, layer
from kgplugin.kernels.cpu.dense import BLOCK
from kgplugin.kernels.cpu.plan import Piece, Plan, by_row, flat, scratch
from kgplugin.kernels.cpu.tiles import TILE
from kgplugin.kernels.edges import STATISTICS, Aggregation, Edges, Messages, Update


def aggregate(edges: Edges, messages: Messages, aggregation: Aggregation) -> Tensor:
    features = _Aggregate.apply(edges, aggregation, *_padded_messages(messages))
    return features[..., : messages.states.shape[2]].flatten(2)


def propagate(edges: Edges, messages: Messages, update: Update, aggregation: Aggregation) -> Tensor:
    width = len(update.bias)
    weight = _padded(_padded(update.weight.unflatten(1, (-1, width))).flatten(1).T)
    tensors = *_padded_messages(messages), weight, *map(_padded, update[1:])
    return _trimmed(_Propagate.apply(edges, aggregation, width, torch.is_grad_enabled(), *tensors), width)


def read_out(states: Tensor, weight: Tensor, bias: Tensor, direction: Tensor) -> Tensor:
    return _ReadOut.apply(_padded(states), _padded(_padded(weight).T), _padded(bias), _padded(direction))


def _padded(tensor: Tensor) -> Tensor:
    missing = -tensor.shape[-1] % TILE
    return (functional.pad(tensor, (0, missing)) if missing else tensor).float().contiguous()


def _trimmed(tensor: Tensor, width: int) -> Tensor:
    return tensor if tensor.shape[-1] == width else tensor[..., :width]


def _padded_messages(messages: Messages) -> Messages:
    return Messages(
        _padded(messages.states), _padded(messages.vectors), messages.seeds.float(), _padded(messages.query)
    )


def _graphs(batch: int, edges: Edges) -> list[bags.GraphArrays]:
    return by_row(batch, edges.offsets, edges.sender, edges.relation, edges.weight)


def _amplification(batch: int, edges: Edges, aggregation: Aggregation) -> list[bags.Arrays]:
    return by_row(batch, edges.amplification if aggregation == "pna" else torch.empty(1, 0))


class _Aggregate(Function):
    @staticmethod
    def forward(ctx: Any, edges: Edges, aggregation: Aggregation, *messages: Tensor) -> Tensor:
        batch, nodes, width = messages[0].shape
        features = torch.empty(batch, nodes, STATISTICS[aggregation], width)
        graphs, inputs, out, stride = (
            _graphs(batch, edges),
            by_row(batch, *messages),
            flat(features),
            features.shape[2] * width,
        )
        gather = bags.gather_pna if aggregation == "pna" else bags.gather_sum

        def work(piece: Piece) -> None:
            row, _, start, stop = piece
            gather(graphs[row], inputs[row], start, stop, out[row, start * stride :], stride)

        Plan(batch, nodes, edges, finely=True).run(work)
        ctx.edges, ctx.aggregation = edges, aggregation
        ctx.save_for_backward(*messages, features)
        return features

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, d_features: Tensor) -> tuple[Tensor | None, ...]:
        states, vectors, seeds, query, features = ctx.saved_tensors
        batch, nodes, width = states.shape
        plan, stride = Plan(batch, nodes, ctx.edges), features.shape[2] * width
        graphs, inputs, outputs = (
            _graphs(batch, ctx.edges),
            by_row(batch, states, vectors, seeds, query),
            by_row(batch, features, d_features),
        )
        gradients = plan.buffers(states.shape[1:], vectors.shape[1:], (width,))

        def work(piece: Piece) -> None:
            row, _, start, stop = piece
            out, d_out = (array[start * stride :] for array in outputs[row])
            if ctx.aggregation == "pna":
                bags.scatter_pna(graphs[row], inputs[row], start, stop, out, d_out, stride, gradients.cleared(piece))
            else:
                bags.scatter_sum(graphs[row], inputs[row], start, stop, d_out, stride, gradients.cleared(piece))

        plan.run(work)
        d_states, d_vectors, d_query = gradients.by_query()
        return None, None, d_states, d_vectors, None, d_query


class _Propagate(Function):
    @staticmethod
    def forward(ctx: Any, edges: Edges, aggregation: Aggregation, width: int, keep: bool, *tensors: Tensor) -> Tensor:
        states, weight = tensors[0], tensors[4]
        batch, nodes, _ = states.shape
        out, scales = torch.empty_like(states), torch.empty(batch, nodes)
        standard = torch.empty_like(states) if keep else out
        graphs, inputs, results = (
            _graphs(batch, edges),
            by_row(batch, *tensors[:4]),
            by_row(batch, out, standard, scales),
        )
        amplification, update = (
            _amplification(batch, edges, aggregation),
            tuple(flat(tensor, 0) for tensor in tensors[4:]),
        )

        def work(piece: Piece) -> None:
            row, _, start, stop = piece
            block, (scaler,) = scratch(BLOCK * weight.shape[0]), amplification[row]
            layer.layer_forward(graphs[row], inputs[row], scaler, update, width, start, stop, block, results[row])

        Plan(batch, nodes, edges, finely=True).run(work)
        ctx.edges, ctx.aggregation, ctx.width = edges, aggregation, width
        ctx.save_for_backward(*tensors, standard, scales)
        return out

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, d_out: Tensor) -> tuple[Tensor | None, ...]:
        states, vectors, seeds, query, *weights, standard, scales = ctx.saved_tensors
        batch, nodes, width = states.shape
        plan, stride = Plan(batch, nodes, ctx.edges), len(weights[0])
        graphs, inputs, saved = (
            _graphs(batch, ctx.edges),
            by_row(batch, states, vectors, seeds, query),
            by_row(batch, standard, scales, d_out),
        )
        amplification = _amplification(batch, ctx.edges, ctx.aggregation)
        update, transposed = tuple(flat(tensor, 0) for tensor in weights), flat(weights[0].T.contiguous(), 0)
        gradients = plan.buffers(states.shape[1:], vectors.shape[1:], (width,))
        d_update = plan.buffers(*(tensor.shape for tensor in weights))

        def work(piece: Piece) -> None:
            row, _, start, stop = piece
            blocks, (scaler,) = tuple(scratch(BLOCK * size) for size in (stride, stride, width)), amplification[row]
            fixed = graphs[row], inputs[row], scaler, update, transposed, saved[row], ctx.width
            layer.layer_backward(*fixed, start, stop, blocks, gradients.cleared(piece), d_update.cleared(piece))

        plan.run(work)
        d_states, d_vectors, d_query = gradients.by_query()
        return None, None, None, None, d_states, d_vectors, None, d_query, *d_update.summed()


class _ReadOut(Function):
    @staticmethod
    def forward(ctx: Any, states: Tensor, weight: Tensor, bias: Tensor, direction: Tensor) -> Tensor:
        scores = torch.empty(states.shape[:2])
        inputs, out, hidden = (
            by_row(len(states), states, weight[None], bias, direction[None]),
            flat(scores),
            len(direction),
        )

        def work(piece: Piece) -> None:
            row, _, start, stop = piece
            state, weights, biases, directions = inputs[row]
            dense.read_out_forward(state, weights, biases, directions, start, stop, scratch(BLOCK * hidden), out[row])

        Plan(scores.shape[0], scores.shape[1], finely=True).run(work)
        ctx.save_for_backward(states, weight, bias, direction)
        return scores

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, d_scores: Tensor) -> tuple[Tensor, ...]:
        states, weight, bias, direction = ctx.saved_tensors
        plan, hidden, d_states = Plan(states.shape[0], states.shape[1]), len(direction), torch.empty_like(states)
        inputs = by_row(len(states), states, weight[None], weight.T.contiguous()[None], bias, direction[None])
        d_out, d_inputs, gradients = flat(d_scores), flat(d_states), plan.buffers(weight.shape, (hidden,), (hidden,))

        def work(piece: Piece) -> None:
            row, _, start, stop = piece
            targets = d_inputs[row], *gradients.cleared(piece)
            dense.read_out_backward(inputs[row], start, stop, scratch(BLOCK * hidden), d_out[row], targets)

        plan.run(work)
        d_weight, d_bias, d_direction = gradients.by_query()
        return d_states, d_weight.sum(0), d_bias, d_direction.sum(0)
