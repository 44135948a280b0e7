"""The kernels against the plain-torch reference: outputs and gradients, on awkward graphs."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from kgplugin.kernels import operations, reference
from kgplugin.kernels.edges import LAYER_INPUTS, VARIANCE_FLOOR, Edges, Messages, Update

RELATIONS = 3
AGGREGATIONS = pytest.mark.parametrize("aggregation", ["sum", "pna"])


def awkward_edges(nodes, count, graphs=1):
    """Node 0 is a hub and the last node is isolated. There are self-loops, parallel edges and masked edges."""
    receiver = torch.randint(max(nodes - 1, 1), (graphs, count))
    receiver[:, : count // 3] = 0
    receiver = receiver.sort().values
    sender = torch.randint(max(nodes - 1, 1), (graphs, count))
    relation = torch.randint(RELATIONS, (graphs, count))
    sender[:, ::5] = receiver[:, ::5]
    sender[:, 1:3], relation[:, 1:3] = sender[:, :1], relation[:, :1]
    offsets = torch.searchsorted(receiver, torch.arange(nodes + 1).repeat(graphs, 1))
    weight = torch.tensor([0, 0.5, 1, 1, 1])[torch.randint(5, (graphs, count))]
    return Edges(offsets, sender.int(), relation.int(), weight, RELATIONS)


def tied_messages(batch, nodes, width):
    """Small whole numbers, so that maxima tie often and exactly."""
    shapes = (batch, nodes, width), (batch, RELATIONS, width), (batch, width)
    states, vectors, query = (torch.randint(-2, 3, shape).float().requires_grad_() for shape in shapes)
    return Messages(states, vectors, torch.randint(3, (batch, nodes)) / 2, query)


def random_update(width, aggregation):
    weight = torch.randn(width, LAYER_INPUTS[aggregation] * width) / width
    return Update(*(tensor.requires_grad_() for tensor in (weight, *torch.randn(3, width))))


def assert_same(actual, expected, inputs):
    inputs = [tensor for tensor in inputs if tensor.requires_grad]
    direction = torch.randn_like(expected)
    results = ([out, *torch.autograd.grad(out, inputs, direction)] for out in (actual, expected))
    for ours, theirs in zip(*results, strict=True):
        torch.testing.assert_close(ours, theirs, rtol=1e-3, atol=2e-4 * max(1, theirs.abs().max().item()))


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
    update = random_update(width, aggregation)
    assert_same(*(code.aggregate(edges, messages, aggregation) for code in (operations, reference)), messages)
    outputs = (code.propagate(edges, messages, update, aggregation) for code in (operations, reference))
    assert_same(*outputs, [*messages, *update])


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
    edges, messages, update = awkward_edges(3100, 6000), tied_messages(1, 3100, 8), random_update(8, aggregation)
    assert_same(*(code.aggregate(edges, messages, aggregation) for code in (operations, reference)), messages)
    outputs = (code.propagate(edges, messages, update, aggregation) for code in (operations, reference))
    assert_same(*outputs, [*messages, *update])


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
    receiver, sender, relation, weight = reference.present_edges(edges, 0)
    states, vectors, seeds, query = (tensor[0] for tensor in messages)
    bag = torch.cat([states[sender] * vectors[relation] * weight[:, None], seeds[:, None] * query])
    owner = torch.cat([receiver, torch.arange(40)])
    assert_same(operations.aggregate(edges, messages, "sum")[0], scatter(bag, owner, 0), messages)
    mean, largest, smallest = (scatter(bag, owner, 0, reduce=how) for how in ("mean", "max", "min"))
    deviation = (scatter(bag**2, owner, 0, reduce="mean") - mean**2).clamp(min=VARIANCE_FLOOR).sqrt()
    expected = torch.cat([mean, largest, smallest, deviation], 1)
    torch.testing.assert_close(operations.aggregate(edges, messages, "pna")[0], expected, rtol=1e-3, atol=1e-3)
