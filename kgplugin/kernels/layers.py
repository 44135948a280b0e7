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


class ReadOut(nn.Sequential):
    """A two-layer perceptron on `[state, query]`, whose query half is computed once and not for every node."""

    def __init__(self, width: int, hidden: int) -> None:
        first, last = nn.Linear(2 * width, hidden), nn.Linear(hidden, 1)
        super().__init__(first, nn.ReLU(), last)

    def forward(self, states: Tensor, query: Tensor) -> Tensor:  # type: ignore[override]
        """states: [batch, nodes, width]. query: [batch, width]. Returns logits, float32 [batch, nodes]."""
        first, _, last = self
        of_state, of_query = first.weight.chunk(2, 1)
        return read_out(states, of_state, functional.linear(query, of_query, first.bias), last.weight[0]) + last.bias
