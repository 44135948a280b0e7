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

BLOCK = 1 << (DIMENSION - 1).bit_length()  # so that the two highest qubits choose among a state's four vectors
STATE = 4 * BLOCK
Act = Callable[[Tensor], Tensor]  # states [batch, STATE] -> logits [batch, actions]


def state_of(*vectors: Tensor) -> Tensor:
    """Four batches of TransE vectors as one of states. Each counts by its direction alone."""
    return torch.cat([functional.pad(functional.normalize(part), (0, BLOCK - DIMENSION)) for part in vectors], 1) / 2


class Policy(nn.Module):
    """The uniform policy. The others add parameters to it."""

    learning_rate = 0.0

    def __init__(self, actions: int) -> None:
        super().__init__()
        self.actions = actions

    def describe_actions(self, states: Tensor) -> None:
        """For each action, the state in which it would be the right last move."""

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


class OverlapPolicy(CircuitPolicy):
    """Logits are a learned scale times the real overlap of the circuit's output with a state for each action.

    A few hundred angles cannot map directions to hundreds of basis states. These states already point the right way.
    """

    learning_rate = 0.003

    def __init__(self, settings: QirlSettings, generator: torch.Generator) -> None:
        super().__init__(settings, generator)
        nn.init.constant_(self.log_scale, 2.5)
        self._start = simulate(torch.eye(STATE), self.angles.detach())

    def describe_actions(self, states: Tensor) -> None:
        self._actions = states

    def actor(self, states: int) -> Act:
        """The circuit at its first angles, then the inverse of the present one. That is applied to the few actions."""
        matrix = self.log_scale.exp() * (self._start @ simulate(self._actions, self.angles).conj().T).real
        return lambda batch: batch @ matrix


def read_qubits(settings: QirlSettings) -> int:
    return {"qubits": settings.relations, "basis": (settings.relations - 1).bit_length(), "overlap": 0}[
        settings.readout
    ]


def circuit_qubits(settings: QirlSettings) -> int:
    return max(read_qubits(settings), (STATE - 1).bit_length())


def policy_of(settings: QirlSettings, seed: int = 0) -> Policy:
    generator = torch.Generator().manual_seed(seed)
    if settings.policy == "circuit":
        return (OverlapPolicy if settings.readout == "overlap" else CircuitPolicy)(settings, generator)
    return MlpPolicy(settings.relations, generator) if settings.policy == "mlp" else Policy(settings.relations)
