"""The simulation against PennyLane's."""

import pennylane as qml
import pytest
import torch
from torch.nn import functional

from kgplugin.errors import InputError
from kgplugin.graph.merging import graph_of_triples
from kgplugin.models.qirl import Qirl
from kgplugin.models.qirl.circuit import expectations, probabilities, simulate
from kgplugin.models.qirl.policies import STATE, policy_of
from kgplugin.models.qirl.settings import QirlSettings


def pennylane(states, angles, measure):
    qubits = angles.shape[1]

    @qml.qnode(qml.device("default.qubit", wires=qubits), interface="torch", diff_method="backprop")
    def circuit():
        qml.AmplitudeEmbedding(states, range(qubits), pad_with=0.0)
        for layer in angles:
            for qubit, turns in enumerate(layer):
                qml.Rot(*turns, wires=qubit)
            for qubit in range(qubits):
                qml.CNOT([qubit, (qubit + 1) % qubits])
        return measure()

    return circuit()


def inputs(qubits, layers, batch):
    random = torch.manual_seed(qubits)
    states = torch.randn(batch, min(STATE, 2**qubits - 1), dtype=torch.float64, generator=random)
    angles = 6 * torch.rand(layers, qubits, 3, dtype=torch.float64, generator=random)
    return functional.normalize(states), angles.requires_grad_()


def assert_same_values_and_gradients(ours, theirs, angles):
    torch.testing.assert_close(ours, theirs)
    weights = torch.randn(ours.shape, dtype=ours.dtype, generator=torch.manual_seed(0))
    gradients = [torch.autograd.grad((values * weights).sum(), angles)[0] for values in (ours, theirs)]
    assert gradients[0].abs().max() > 1e-4
    torch.testing.assert_close(*gradients)


@pytest.mark.parametrize("qubits", [2, 5, 9])
def test_amplitudes(qubits):
    states, angles = inputs(qubits, layers=2, batch=3)
    torch.testing.assert_close(simulate(states, angles), pennylane(states, angles, qml.state))


@pytest.mark.parametrize(("qubits", "read"), [(8, 6), (9, 9)])
def test_basis_probabilities_and_their_gradients(qubits, read):
    states, angles = inputs(qubits, layers=3, batch=3)
    theirs = pennylane(states, angles, lambda: qml.probs(range(read)))
    assert_same_values_and_gradients(probabilities(simulate(states, angles), read), theirs, angles)


@pytest.mark.parametrize(("qubits", "read"), [(8, 6), (16, 16)])
def test_qubit_expectations_and_their_gradients(qubits, read):
    states, angles = inputs(qubits, layers=2, batch=2)
    theirs = torch.stack(pennylane(states, angles, lambda: [qml.expval(qml.Z(wire)) for wire in range(read)]), 1)
    assert_same_values_and_gradients(expectations(simulate(states, angles), read), theirs, angles)


@pytest.mark.parametrize(("actions", "readout", "qubits"), [(2, "basis", 9), (512, "basis", 9), (10, "qubits", 10)])
def test_a_policy_has_hundreds_of_parameters_and_one_logit_an_action(actions, readout, qubits):
    policy = policy_of(QirlSettings(relations=actions, max_length=3, rules_per_relation=1, readout=readout))
    assert sum(parameter.numel() for parameter in policy.parameters()) == 8 * qubits * 3 + 1
    states = torch.randn(5, STATE, generator=torch.manual_seed(0))
    one_by_one, through_the_matrix = policy.actor(5)(states), policy.actor(5000)(states)
    assert one_by_one.shape == (5, actions)
    torch.testing.assert_close(one_by_one.softmax(1), through_the_matrix.softmax(1))


def test_the_overlap_starts_as_the_states_own_and_then_follows_the_circuit():
    policy = policy_of(QirlSettings(relations=3, max_length=3, rules_per_relation=1, layers=2))
    actions, states = functional.normalize(torch.randn(2, 3, STATE, generator=torch.manual_seed(0)), dim=2)
    policy.describe_actions(actions)
    first, scale = policy.angles.detach().clone(), policy.log_scale.exp()
    torch.testing.assert_close(policy.actor(3)(states), scale * states @ actions.T, atol=1e-4, rtol=0)
    policy.angles.data += 0.3
    theirs = pennylane(states, first, qml.state) @ pennylane(actions, policy.angles, qml.state).conj().T
    torch.testing.assert_close(policy.actor(3)(states), scale * theirs.real.float(), atol=1e-4, rtol=0)


def test_a_qubit_for_each_relation_stops_at_sixteen():
    def create(types):
        return Qirl.create(graph_of_triples([("a", f"T{n}", "b") for n in range(types)]), 1, {"readout": "qubits"})

    assert policy_of(create(8).settings).angles.shape[1] == 16
    with pytest.raises(InputError, match="at most 8 types; this graph has 9"):
        create(9)
