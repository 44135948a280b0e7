from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from kgplugin.errors import InputError
from kgplugin.evaluation.ranking import Protocol, Questions, rank_questions
from kgplugin.graph.graph import Graph
from kgplugin.graph.qualifiers import Qualifiers
from kgplugin.graph.vocabulary import Alignment
from kgplugin.models.stare import StarE, trainer
from kgplugin.models.stare.index import StatementIndex
from kgplugin.models.stare.neighbor_sampler import ALPHA
from kgplugin.models.stare.statements import BLANK, Numbering, Statements

NOTHING = np.empty(0, np.int64)


def graph_of(statements, entities):
    """From (head, type, tail, qualifier pairs)."""
    triples = np.array([statement[:3] for statement in statements], np.int32).T
    entries = [(number, *pair) for number, statement in enumerate(statements) for pair in statement[3]]
    qualifiers = Qualifiers(*np.array(entries, np.int32).reshape(-1, 3).T, names=("a", "b"))
    return Graph(pa.array(map(str, range(entities))), ("R", "S"), *triples, qualifiers=qualifiers)


def trained(graph, steps, **overrides):
    model = StarE.create(graph, 10, overrides)
    learner = model.trainer(graph, 0)
    for step in range(steps):
        learner.step(step / steps)
    return model


def bound(model, graph):
    return model.bind(graph, Alignment.identity(graph))


def index_for(graph, **overrides):
    model = StarE.create(graph, 1, overrides)
    return model, StatementIndex(graph, Numbering.of(Alignment.identity(graph), model.settings), model.settings)


entity = st.integers(0, 7)
pairs = st.lists(st.tuples(st.integers(0, 1), entity), max_size=14, unique=True)
small_graphs = st.lists(st.tuples(entity, st.integers(0, 1), entity, pairs), min_size=2, max_size=12)


@settings(max_examples=15)
@given(small_graphs, st.sampled_from(["mean", "textbook", "paper"]))
def test_a_layer_is_the_formula_edge_by_edge(statements, normalization):
    model, index = index_for(graph_of(statements, 8), normalization=normalization)
    [layer], states, roles = model.encoder, 10 * model.values, model.roles
    degree = np.stack([np.bincount([s[side] for s in statements], minlength=8) for side in (0, 2)], 1)

    def times(left, right):
        product = torch.complex(*left.chunk(2)) * torch.complex(*right.chunk(2))
        return torch.cat([product.real, product.imag])

    heard = torch.zeros(8, 2, 64)
    for head, type_, tail, qualifiers in statements:
        summary = layer.qualifiers(sum((times(states[v], roles[4 + k]) for k, v in qualifiers), torch.zeros(64)))
        for side, (receiver, sender) in enumerate([(head, tail), (tail, head)]):
            other = {
                "mean": degree[receiver, side],
                "textbook": degree[sender, 1 - side],
                "paper": degree[sender, side],
            }
            product = degree[receiver, side] * other[normalization]
            edge = ALPHA * roles[2 * type_ + side] + (1 - ALPHA) * summary
            heard[receiver, side] += times(states[sender], edge) * (product**-0.5 if product else 0)
    expected = states + layer.norm(layer.neighbours(heard.flatten(1)) + layer.own(states)).tanh()

    neighbourhood = index.neighbor_sampler.sample(np.array([5, 0, 3]), NOTHING)
    torch.testing.assert_close(
        layer(states[neighbourhood.inputs], roles, neighbourhood)[0], expected[[5, 0, 3]], atol=1e-4, rtol=1e-4
    )


@settings(max_examples=15)
@given(small_graphs)
def test_a_hidden_statement_leaves_no_trace(statements):
    model, whole = index_for(graph_of(statements, 8), normalization="textbook")
    rest = StatementIndex(graph_of(statements[1:], 8), whole.numbering, model.settings)
    head, type_, _, _ = statements[0]
    question = Statements.sorted(np.zeros(2), np.array([2 * type_, 2 * type_ + 1]), np.array([head, BLANK]))
    results = []
    for index, hidden in (whole, np.array([0])), (rest, NOTHING):
        neighbourhood = index.neighbor_sampler.sample(np.arange(8), hidden)
        pointers = index.cooccurrence.pointers(question, np.arange(8), hidden)
        spans = [slice(*span) for span in zip(pointers.start, pointers.stop, strict=True)]
        targets = [(pointers.column[span].tolist(), pointers.weight[span].tolist()) for span in spans]
        results.append(
            (model.encoder[0](model.values, model.roles, neighbourhood), neighbourhood.degrees, pointers.key, targets)
        )
    torch.testing.assert_close(*results, atol=1e-4, rtol=1e-4)


@settings(max_examples=5)
@given(small_graphs)
def test_the_order_of_qualifiers_changes_nothing(statements):
    results = []
    for order in 1, -1:
        graph = graph_of([(*triple, qualifiers[::order]) for *triple, qualifiers in statements], 8)
        predictor = bound(trained(graph, 3, encoderLayers=2, decoderLayers=2), graph)
        asked = [tuple(statement[3][::order]) for statement in statements]
        results.append(predictor.score(torch.tensor(graph.head), torch.tensor(2 * graph.type), asked))
    assert torch.equal(*results)


@pytest.fixture(scope="module")
def degrees():
    """Entities 0-3 are schools, 4-7 degrees and 8-9 towns. The school follows from the degree and the town."""
    people = range(10, 110)
    homes = [(person, 1, 8 + person % 2, []) for person in people]
    studies = [(p, 0, (d + p % 2) % 4, [(0, 4 + d)]) for p in people for d in {p // 2 % 4, p // 8 % 4}]
    held_out = studies[::6]
    return [graph_of(part, 110) for part in ([s for s in homes + studies if s not in held_out], held_out, studies)]


def school_mrr(model, degrees):
    train, test, known = degrees
    questions = Questions.of(test, known, Protocol(tails_only=True, filter_by_qualifiers=True))
    return np.mean(1 / rank_questions(bound(model, train), questions))


@pytest.mark.parametrize("dtype", [torch.float32, trainer.fastest_dtype()])
def test_it_learns_what_only_a_qualifier_tells(degrees, dtype, monkeypatch):
    monkeypatch.setattr(trainer, "fastest_dtype", lambda: dtype)
    assert school_mrr(trained(degrees[0], 300), degrees) > 0.9


def test_the_baselines(degrees):
    plain, shallow = trained(degrees[0], 100, qualifiers=False), trained(degrees[0], 100, encoder=False, pointers=False)
    assert not bound(plain, degrees[0]).uses_qualifiers
    assert not any(name.startswith("encoder") for name in shallow.state_dict())
    assert school_mrr(plain, degrees) < school_mrr(shallow, degrees)


def test_a_statement_with_zero_confidence_is_never_learned():
    graph = graph_of([(0, 0, 1, [(0, 2)]), (3, 0, 4, [(1, 5)])], 6)
    graph = replace(graph, confidence=np.float32([np.nan, 0]))
    predictor = bound(trained(graph, 2), graph)
    assert predictor.scorable.tolist() == [True, True, True, False, False, False]
    assert predictor.unknown_qualifiers(((0, 2), (0, 5), (1, 2))) == ((0, 5), (1, 2))
    scores = predictor.score(torch.tensor([3, 0]), torch.tensor([0, 0]))
    assert scores.isfinite().tolist() == [[False] * 6, predictor.scorable.tolist()]


def test_training_ends_after_its_passes(monkeypatch):
    graph = graph_of([(0, 0, 1, [(0, 2)])], 3)
    monkeypatch.setattr(trainer.StarETrainer, "fewest_steps", 10)
    learner = StarE.create(graph, 1, {"passes": 30}).trainer(graph, 0)
    losses = [learner.step(0.0) for _ in range(1000) if not learner.finished]
    assert len(losses) == 30
    assert losses[-1] < losses[0]


def test_a_width_that_the_kernels_cannot_take_is_refused(degrees):
    with pytest.raises(InputError, match=r"multiple of 64.*width"):
        StarE.create(degrees[0], 1, {"width": 200})
