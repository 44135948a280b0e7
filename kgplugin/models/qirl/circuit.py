"""An exact, classical simulation of the policy's variational circuit.

The state is amplitude-encoded. Each layer turns every qubit by RZ RY RZ and then applies a ring of CNOTs, from qubit i
to qubit i + 1. Qubit 0 is the most significant bit of a basis state. The paper does not give its gates: these are ours.
"""

from functools import cache, reduce

import torch
from torch import Tensor
from torch.nn import functional

_FUSED = 4  # qubits whose rotations are applied as one matrix


def simulate(states: Tensor, angles: Tensor) -> Tensor:
    """The final amplitudes, complex [batch, 2^qubits].

    states: real [batch, at most 2^qubits], of unit length. angles: [layers, qubits, 3].
    """
    qubits = angles.shape[1]
    gates = _rotations(angles).unbind(1)
    groups = [reduce(_kronecker, gates[first : first + _FUSED]) for first in range(0, qubits, _FUSED)]
    amplitudes = functional.pad(states.T, (0, 0, 0, 2**qubits - states.shape[1])).to(gates[0].dtype)
    for layer in zip(*groups, strict=True):
        for number, gate in enumerate(layer):
            amplitudes = gate @ amplitudes.reshape(2 ** (_FUSED * number), len(gate), -1)
        amplitudes = amplitudes.reshape(2**qubits, -1).gather(0, _ring(qubits)[:, None].expand(-1, len(states)))
    return amplitudes.T


def probabilities(amplitudes: Tensor, qubits: int) -> Tensor:
    """Of each basis state of the first `qubits` qubits, [batch, 2^qubits]."""
    return (amplitudes.real.square() + amplitudes.imag.square()).unflatten(1, (2**qubits, -1)).sum(2)


def expectations(amplitudes: Tensor, qubits: int) -> Tensor:
    """<Z> of each of the first `qubits` qubits, [batch, qubits]."""
    bits = torch.arange(2**qubits)[:, None] >> torch.arange(qubits - 1, -1, -1) & 1
    chances = probabilities(amplitudes, qubits)
    return chances @ (1 - 2 * bits).to(chances.dtype)


def _rotations(angles: Tensor) -> Tensor:
    """RZ(omega) RY(theta) RZ(phi), complex [..., 2, 2]"""
    phi, theta, omega = (angles / 2).unbind(-1)
    keep, flip = torch.exp(-1j * (phi + omega)) * theta.cos(), torch.exp(1j * (omega - phi)) * theta.sin()
    return torch.stack([keep, -flip.conj(), flip, keep.conj()], -1).unflatten(-1, (2, 2))


def _kronecker(first: Tensor, second: Tensor) -> Tensor:
    return torch.einsum("lab,lcd->lacbd", first, second).flatten(3).flatten(1, 2)


@cache
def _ring(qubits: int) -> Tensor:
    """int64 [2^qubits]: the basis state that the ring of CNOTs turns into each."""
    states = torch.arange(2**qubits)
    for control in reversed(range(qubits)):
        target = (control + 1) % qubits
        states = states ^ (states >> (qubits - 1 - control) & 1) << (qubits - 1 - target)
    return states
