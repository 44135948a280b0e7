"""From a state to a distribution over directed relations: the circuit, and the two baselines that it is judged by."""

import math
from collections.abc import Callable
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from kgplugin.kernels.layers import Linear
from kgplugin.models.qirl.circuit import expectations, probabilities, simulate
from kgplugin.models.qirl.settings import QirlSettings
from kgplugin.models.qirl.transe import DIMENSION

STATE = 2 * DIMENSION
Act = Callable[[Tensor], Tensor]  # states [batch, STATE] -> logits [batch, actions]


class Policy(nn.Module):
    """The uniform policy. The others add parameters to it."""

    learning_rate = 0.0

    def __init__(self, actions: int) -> None:
        super().__init__()
        self.actions = actions

    def actor(self, states: int) -> Act:
        """The policy as its parameters now are, for about this many states."""
        return lambda batch: batch.new_zeros(len(batch), self.actions)


class MlpPolicy(Policy):
    """DeepPath's network (Xiong et al., 2017)."""

    learning_rate = 1e-3

    def __init__(self, actions: int, generator: torch.Generator) -> None:
        super().__init__(actions)
        first, second, last = (
            Linear(inputs, outputs, generator) for inputs, outputs in pairwise((STATE, 512, 1024, actions))
        )
        self.network = nn.Sequential(first, nn.ReLU(), second, nn.ReLU(), last)

    def actor(self, states: int) -> Act:
        return self.network


class CircuitPolicy(Policy):
    """Logits are a learned scale times either each qubit's <Z> or the log probability of each basis state."""

    learning_rate = 0.05

    def __init__(self, settings: QirlSettings, generator: torch.Generator) -> None:
        super().__init__(settings.relations)
        self._by_qubit = settings.readout == "qubits"
        self._read = read_qubits(settings)
        turns = torch.rand(settings.layers, circuit_qubits(settings), 3, generator=generator)
        self.angles = nn.Parameter(2 * math.pi * turns)
        self.log_scale = nn.Parameter(torch.tensor(2.0 if self._by_qubit else 0.0))

    def actor(self, states: int) -> Act:
        if states < STATE:
            return lambda batch: self._logits(simulate(functional.normalize(batch), self.angles))
        # A circuit is linear, so simulating the basis of the states' space once serves them all.
        matrix = torch.view_as_real(simulate(torch.eye(STATE), self.angles)).flatten(1)
        return lambda batch: self._logits(
            torch.view_as_complex((functional.normalize(batch) @ matrix).unflatten(1, (-1, 2)))
        )

    def _logits(self, amplitudes: Tensor) -> Tensor:
        if self._by_qubit:
            return self.log_scale.exp() * expectations(amplitudes, self._read)
        return self.log_scale.exp() * (probabilities(amplitudes, self._read)[:, : self.actions] + 1e-9).log()


def read_qubits(settings: QirlSettings) -> int:
    return settings.relations if settings.readout == "qubits" else (settings.relations - 1).bit_length()


def circuit_qubits(settings: QirlSettings) -> int:
    return max(read_qubits(settings), (STATE - 1).bit_length())


def policy_of(settings: QirlSettings, seed: int = 0) -> Policy:
    generator = torch.Generator().manual_seed(seed)
    if settings.policy == "circuit":
        return CircuitPolicy(settings, generator)
    return MlpPolicy(settings.relations, generator) if settings.policy == "mlp" else Policy(settings.relations)
