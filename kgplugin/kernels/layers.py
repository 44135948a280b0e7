"""The fused operations as modules that own their weights."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from kgplugin.kernels.edges import LAYER_INPUTS, Aggregation, Edges, Messages, Update
from kgplugin.kernels.operations import propagate, read_out


class Linear(nn.Linear):
    """`nn.Linear` with its usual start, drawn from `generator`. Jobs share a process, and so torch's global one."""

    def __init__(self, inputs: int, outputs: int, generator: torch.Generator, bias: bool = True) -> None:
        super().__init__(inputs, outputs, bias)
        for parameter in self.parameters():
            nn.init.uniform_(parameter, -(inputs**-0.5), inputs**-0.5, generator)

    def reset_parameters(self) -> None:
        """Draws nothing: the base class calls this without the generator."""


class Layer(nn.Module):
    """One round of message passing. See `propagate`."""

    def __init__(self, width: int, aggregation: Aggregation, generator: torch.Generator) -> None:
        super().__init__()
        self.aggregation = aggregation
        self.linear = Linear(LAYER_INPUTS[aggregation] * width, width, generator)
        self.layer_norm = nn.LayerNorm(width)

    @property
    def update(self) -> Update:
        return Update(self.linear.weight, self.linear.bias, self.layer_norm.weight, self.layer_norm.bias)

    def forward(self, edges: Edges, messages: Messages) -> Tensor:
        return propagate(edges, messages, self.update, self.aggregation)


class ReadOut(nn.Module):
    """A two-layer perceptron on `[state, query]`, whose query half is computed once and not for every node."""

    def __init__(self, width: int, hidden: int, generator: torch.Generator) -> None:
        super().__init__()
        # Numbered as in a Sequential with a ReLU between, which is how ULTRA's checkpoints name them.
        self._linears = Linear(2 * width, hidden, generator), Linear(hidden, 1, generator)
        self.add_module("0", self._linears[0])
        self.add_module("2", self._linears[1])

    def forward(self, states: Tensor, query: Tensor) -> Tensor:
        """states: [batch, nodes, width]. query: [batch, width]. Returns logits, float32 [batch, nodes]."""
        first, last = self._linears
        of_state, of_query = first.weight.chunk(2, 1)
        return read_out(states, of_state, functional.linear(query, of_query, first.bias), last.weight[0]) + last.bias
