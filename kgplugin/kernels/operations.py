"""The differentiable operations that models call. Each checks its shapes and picks the code for the device."""

from importlib import import_module
from importlib.util import find_spec
from types import ModuleType

from torch import Tensor, cuda

from kgplugin.kernels import reference
from kgplugin.kernels.cpu import functions
from kgplugin.kernels.edges import LAYER_INPUTS, Aggregation, Edges, Messages, Update
from kgplugin.kernels.probe import triton_fault

_HAS_TRITON = find_spec("triton") is not None


def aggregate(edges: Edges, messages: Messages, aggregation: Aggregation) -> Tensor:
    """Each node's bag, summarised.

    Returns float32 [batch, nodes, width] for `sum`, and [batch, nodes, 4 * width] for `pna`: mean, maximum, minimum
    and standard deviation. Tied maxima and minima share their gradient evenly.
    """
    _check_messages(edges, messages)
    return _backend(messages.states).aggregate(edges, messages, aggregation)


def propagate(edges: Edges, messages: Messages, update: Update, aggregation: Aggregation) -> Tensor:
    """One whole layer: aggregation, linear map, LayerNorm, ReLU and residual. Returns float32 [batch, nodes, width]."""
    _check_messages(edges, messages)
    width = messages.states.shape[2]
    _check_shapes(update, [(width, LAYER_INPUTS[aggregation] * width), (width,), (width,), (width,)])
    return _backend(messages.states).propagate(edges, messages, update, aggregation)


def read_out(states: Tensor, weight: Tensor, bias: Tensor, direction: Tensor) -> Tensor:
    """`relu(weight @ state + bias) @ direction` for every node, float32 [batch, nodes].

    states: [batch, nodes, width]. weight: [hidden, width]. bias: [batch, hidden]. direction: [hidden].
    """
    (batch, _, width), hidden = states.shape, len(direction)
    _check_shapes((weight, bias, direction), [(hidden, width), (batch, hidden), (hidden,)])
    return _backend(states).read_out(states, weight, bias, direction)


def layer_bytes(nodes: int, edges: int, width: int, aggregation: Aggregation) -> int:
    """Roughly what `propagate` holds on a GPU for one query, with gradients. Without Triton it stores each message."""
    fused = _HAS_TRITON and not (cuda.is_initialized() and triton_fault())
    return 4 * width * ((2 * LAYER_INPUTS[aggregation] + 6) * nodes + (0 if fused else 6 * edges))


def _backend(states: Tensor) -> ModuleType:
    if states.is_cuda and _HAS_TRITON and not triton_fault():
        return import_module("kgplugin.kernels.gpu.functions")
    return functions if states.is_cpu else reference


def _check_messages(edges: Edges, messages: Messages) -> None:
    (batch, _, width), nodes = messages.states.shape, edges.num_nodes
    if len(edges.offsets) not in (1, batch):
        raise ValueError(f"Expected 1 graph or {batch}, got {len(edges.offsets)}.")
    _check_shapes(
        messages, [(batch, nodes, width), (batch, edges.num_relations, width), (batch, nodes), (batch, width)]
    )


def _check_shapes(tensors: tuple[Tensor, ...], expected: list[tuple[int, ...]]) -> None:
    if (actual := [tuple(tensor.shape) for tensor in tensors]) != expected:
        raise ValueError(f"Expected shapes {expected}, got {actual}.")
