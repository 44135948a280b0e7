import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from kgplugin.graph.sets import EntitySet
from kgplugin.logic.dropout import TraversalDropout
from kgplugin.logic.exact import exact_answers
from kgplugin.logic.norms import LOGICS
from kgplugin.logic.program import AND, NOT, OR, Anchor, Batch, Hop
from kgplugin.query.fuzzy import execute
from kgplugin.query.guided import GuidedSets
from tests.query.support import Table, graph_of, random_graph

SIZE = 12
leaves = st.builds(Anchor, st.integers(0, SIZE - 1)) | st.builds(
    EntitySet, st.sets(st.integers(0, SIZE - 1)).map(lambda ids: np.array(sorted(ids), np.int64)), st.booleans()
)
programs = st.recursive(
    st.tuples(leaves),
    lambda inner: (
        st.builds(lambda x, step: (*x, step), inner, st.just(NOT) | st.builds(Hop, st.integers(0, 5)))
        | st.builds(lambda x, y, operator: (*x, *y, operator), inner, inner, st.sampled_from([AND, OR]))
    ),
    max_leaves=6,
)


def naive(program, graph):
    triples = list(zip(graph.head.tolist(), graph.type.tolist(), graph.tail.tolist(), strict=True))
    edges = [(h, 2 * r, t) for h, r, t in triples] + [(t, 2 * r + 1, h) for h, r, t in triples]
    everything, stack = set(range(graph.num_entities)), []
    for step in program:
        if isinstance(step, Anchor):
            stack.append({step.entity})
        elif isinstance(step, EntitySet):
            stack.append(everything - set(step.ids.tolist()) if step.inverted else set(step.ids.tolist()))
        elif isinstance(step, Hop):
            sources = stack.pop()
            stack.append({t for h, r, t in edges if r == step.relation and h in sources})
        elif step is NOT:
            stack.append(everything - stack.pop())
        else:
            stack.append(stack.pop() & stack.pop() if step is AND else stack.pop() | stack.pop())
    return sorted(stack.pop())


@settings(max_examples=60)
@given(st.lists(programs, min_size=1, max_size=4), st.integers(0, 5), st.sampled_from(list(LOGICS)))
def test_every_executor_gives_the_set_theoretic_answers_on_crisp_edges(batch, seed, logic):
    graph = random_graph(seed, SIZE, size=30)
    expected = [naive(program, graph) for program in batch]
    assert [answers.tolist() for answers in exact_answers(batch, graph.stored)] == expected
    guided = [belief.memberships for belief in Batch(batch).run(GuidedSets(None, graph, logic=logic))]
    for scores in execute(batch, Table.of(graph), SIZE, logic=logic).numpy(), guided:
        assert [np.flatnonzero(row).tolist() for row in scores] == expected


@pytest.mark.parametrize("logic", LOGICS)
@settings(max_examples=25)
@given(programs, programs)
def test_de_morgans_laws_hold(logic, x, y):
    model = Table(torch.rand(6, SIZE, SIZE, generator=torch.Generator().manual_seed(0)))
    x, y = (*x, Hop(0)), (*y, Hop(3))
    for operator, dual in (AND, OR), (OR, AND):
        sides = execute([(*x, *y, operator, NOT), (*x, NOT, *y, NOT, dual)], model, SIZE, logic=logic)
        torch.testing.assert_close(*sides)


@pytest.mark.parametrize(
    ("logic", "both", "either"), [("product", 0.48, 0.92), ("goedel", 0.6, 0.8), ("lukasiewicz", 0.4, 1.0)]
)
def test_each_logic_has_its_own_values(logic, both, either):
    model = Table(torch.tensor([0.8, 0.6]).reshape(2, 1, 1))
    branches = Anchor(0), Hop(0), Anchor(0), Hop(1)
    scores = execute([(*branches, AND), (*branches, OR)], model, 1, logic=logic)
    assert scores.flatten().tolist() == pytest.approx([both, either])


def test_mixed_shapes_share_their_calls_and_their_subqueries():
    model = Table(torch.rand(6, SIZE, SIZE))
    first = Anchor(0), Hop(0)
    batch = [(*first, Hop(1), Hop(2)), (*first, Anchor(1), Hop(3), NOT, AND), (*first, Hop(1)), (Anchor(2), Hop(4))]
    together = execute(batch, model, SIZE)
    assert model.calls == [[0], [1], [2, 3, 4]]
    torch.testing.assert_close(together, torch.cat([execute([program], model, SIZE) for program in batch]))


def test_gradients_reach_every_branch():
    model = Table(torch.rand(6, SIZE, SIZE, requires_grad=True))
    execute([(Anchor(0), Hop(0), Anchor(1), Hop(1), NOT, AND, Hop(2))], model, SIZE).sum().backward()
    assert model.table.grad.sum((1, 2)).sign().tolist() == [1, -1, 1, 0, 0, 0]


def test_traversal_dropout_hides_walked_edges_and_spares_only_ones():
    graph = graph_of([(0, 0, 1), (0, 0, 2), (1, 0, 3), (1, 1, 0), (3, 1, 0)], 4, 2)
    edges, calls = graph.stored, []

    def project(sets, relations, dropped):
        calls.append(
            ({(edges.source[e], edges.relation[e], edges.target[e]) for e in dropped}, torch.is_grad_enabled())
        )
        return sets

    TraversalDropout(project, edges, 1.0, np.random.default_rng(0)).execute([(Anchor(0), Hop(0), Hop(0))])
    # Entity 2 keeps its only edge. With entity 1 cut off, the second hop has nothing to walk.
    assert calls == [({(0, 0, 1), (1, 1, 0)}, False), (set(), True)]
