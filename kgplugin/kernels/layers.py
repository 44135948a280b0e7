"""The fused operations as modules that own their weights."""

from torch import Tensor, nn
from torch.nn import functional

from kgplugin.kernels.edges import LAYER_INPUTS, Aggregation, Edges, Messages, Update
from kgplugin.kernels.operations import propagate, read_out


class Layer(nn.Module):
    """One round of message passing. See `propagate`."""

    def __init__(self, width: int, aggregation: Aggregation) -> None:
        super().__init__()
        self.aggregation = aggregation
        self.linear = nn.Linear(LAYER_INPUTS[aggregation] * width, width)
        self.layer_norm = nn.LayerNorm(width)

    @property
    def update(self) -> Update:
        return Update(self.linear.weight, self.linear.bias, self.layer_norm.weight, self.layer_norm.bias)

    def forward(self, edges: Edges, messages: Messages) -> Tensor:
        return propagate(edges, messages, self.update, self.aggregation)


class ReadOut(nn.Module):
    """A two-layer perceptron on `[state, query]`, whose query half is computed once and not for every node."""

    def __init__(self, width: int, hidden: int) -> None:
        super().__init__()
        # Numbered as in a Sequential with a ReLU between, which is how ULTRA's checkpoints name them.
        self._linears = nn.Linear(2 * width, hidden), nn.Linear(hidden, 1)
        self.add_module("0", self._linears[0])
        self.add_module("2", self._linears[1])

    def forward(self, states: Tensor, query: Tensor) -> Tensor:
        """states: [batch, nodes, width]. query: [batch, width]. Returns logits, float32 [batch, nodes]."""
        first, last = self._linears
        of_state, of_query = first.weight.chunk(2, 1)
        return read_out(states, of_state, functional.linear(query, of_query, first.bias), last.weight[0]) + last.bias
