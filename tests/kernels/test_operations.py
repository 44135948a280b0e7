"""The kernels against the plain-torch reference: outputs and gradients, on awkward graphs."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from kgplugin.kernels import operations, reference
from kgplugin.kernels.edges import VARIANCE_FLOOR, Edges, Messages
from tests.kernels.awkward import assert_matches_reference, assert_same, awkward_edges, random_update, tied_messages

AGGREGATIONS = pytest.mark.parametrize("aggregation", ["sum", "pna"])


@pytest.fixture
def three_threads():
    before = torch.get_num_threads()
    torch.set_num_threads(3)
    yield
    torch.set_num_threads(before)


@AGGREGATIONS
@settings(max_examples=25, deadline=None, derandomize=True)
@given(
    seed=st.integers(0, 999),
    nodes=st.integers(1, 70),
    count=st.integers(0, 200),
    width=st.sampled_from([3, 5, 16, 32, 33, 64, 100]),
    batch=st.integers(1, 3),
    shared=st.booleans(),
)
def test_kernels_match_the_reference(aggregation, seed, nodes, count, width, batch, shared):
    torch.manual_seed(seed)
    edges, messages = awkward_edges(nodes, count, 1 if shared else batch), tied_messages(batch, nodes, width)
    assert_matches_reference(operations, edges, messages, aggregation)


@pytest.mark.parametrize(("nodes", "width", "hidden"), [(1, 1, 1), (37, 20, 50), (70, 64, 128), (3100, 32, 64)])
def test_read_out_matches_the_reference(nodes, width, hidden, three_threads):
    torch.manual_seed(0)
    shapes = (2, nodes, width), (hidden, width), (2, hidden), (hidden,)
    inputs = [torch.randn(shape, requires_grad=True) for shape in shapes]
    assert_same(operations.read_out(*inputs), reference.read_out(*inputs), inputs)


def test_a_bag_by_hand():
    # Node 0 hears 2 * 3 and 4 * -1, not the masked edge, and has the boundary 0.5 * 2.
    columns = torch.tensor([[[1, 2, 2]], [[0, 1, 0]]], dtype=torch.int32)
    edges = Edges(torch.tensor([[0, 3, 3, 3]]), *columns, torch.tensor([[1.0, 1, 0]]), 2)
    states, vectors = torch.tensor([[[9.0], [2], [4]]]), torch.tensor([[[3.0], [-1]]])
    messages = Messages(states, vectors, torch.tensor([[0.5, 0, 0]]), torch.tensor([[2.0]]))
    assert operations.aggregate(edges, messages, "sum").flatten().tolist() == [3, 0, 0]
    bags = operations.aggregate(edges, messages, "pna")[0]
    torch.testing.assert_close(bags[:2], torch.tensor([[1, 6, -4, (50 / 3) ** 0.5], [0, 0, 0, 1e-3]]))


@AGGREGATIONS
def test_one_query_cut_across_threads(aggregation, three_threads):
    torch.manual_seed(0)
    edges, messages = awkward_edges(3100, 6000), tied_messages(1, 3100, 8)
    assert_matches_reference(operations, edges, messages, aggregation)


def test_concurrent_callers_do_not_disturb_each_other(three_threads):
    torch.manual_seed(0)
    edges, update = awkward_edges(2100, 9000), random_update(32, "pna")
    batches = [tied_messages(2, 2100, 32) for _ in range(8)]

    def run(messages):
        out = operations.propagate(edges, messages, update, "pna")
        return out, *torch.autograd.grad(out.square().mean(), [messages.states, update.weight])

    with ThreadPoolExecutor(4) as callers:
        torch.testing.assert_close(list(callers.map(run, batches)), [run(messages) for messages in batches])


@AGGREGATIONS
def test_inference_gives_what_training_does(aggregation):
    torch.manual_seed(0)
    inputs = awkward_edges(50, 200), tied_messages(2, 50, 32), random_update(32, aggregation), aggregation
    with torch.no_grad():
        inferred = operations.propagate(*inputs)
    assert torch.equal(inferred, operations.propagate(*inputs))


def test_wrong_shapes_never_reach_a_kernel():
    edges, messages = awkward_edges(5, 9), tied_messages(1, 5, 4)
    with pytest.raises(ValueError, match="Expected shapes"):
        operations.aggregate(replace(edges, num_relations=7), messages, "sum")
    with pytest.raises(ValueError, match="Expected shapes"):
        operations.propagate(edges, messages, random_update(4, "sum"), "pna")
    with pytest.raises(ValueError, match="Expected 1 graph"):
        operations.aggregate(awkward_edges(5, 9, graphs=2), messages, "sum")


def test_torch_scatter_agrees():
    scatter = pytest.importorskip("torch_scatter").scatter
    torch.manual_seed(0)
    edges, messages = awkward_edges(40, 200), tied_messages(1, 40, 20)
    receiver, sender, relation, weight = edges.listed[0]
    states, vectors, seeds, query = (tensor[0] for tensor in messages)
    bag = torch.cat([states[sender] * vectors[relation] * weight[:, None], seeds[:, None] * query])
    owner = torch.cat([receiver, torch.arange(40)])
    assert_same(operations.aggregate(edges, messages, "sum")[0], scatter(bag, owner, 0), messages)
    mean, largest, smallest = (scatter(bag, owner, 0, reduce=how) for how in ("mean", "max", "min"))
    deviation = (scatter(bag**2, owner, 0, reduce="mean") - mean**2).clamp(min=VARIANCE_FLOOR).sqrt()
    expected = torch.cat([mean, largest, smallest, deviation], 1)
    torch.testing.assert_close(operations.aggregate(edges, messages, "pna")[0], expected, rtol=1e-3, atol=1e-3)
