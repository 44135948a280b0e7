from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from kgplugin.graph.merging import concatenate, graph_of_triples
from kgplugin.graph.statistics.confidence import type_means
from kgplugin.models.complex.trainer import draw_batches
from kgplugin.models.quest.bins import gaussian_log_targets, intervals, point_estimates
from kgplugin.models.quest.confidence_head import ConfidenceHead, Triples
from kgplugin.models.quest.features import FEATURES, ConfidenceFeatures
from kgplugin.models.quest.losses import TaskWeights, dirichlet_energy, hinge_gradients
from kgplugin.models.quest.pseudo_labels import Labelled, generate, meta_loss, pseudo_loss
from kgplugin.models.quest.settings import QuestSettings
from kgplugin.models.quest.spectral import laplacian, smallest_eigenvectors
from kgplugin.models.quest.trainer import edge_confidences


def rated(*rows):
    graph = graph_of_triples([row[:3] for row in rows])
    return replace(graph, confidence=np.array([row[3] for row in rows], np.float32))


def random_graph(seed, entities=12, statements=50):
    random = np.random.default_rng(seed)
    ids = random.integers([entities, 3, entities], size=(statements, 3))
    return rated(*[(f"e{h}", f"r{r}", f"e{t}", random.uniform(0.1, 1)) for h, r, t in ids])


def test_targets_match_the_published_figures():
    targets = gaussian_log_targets(torch.tensor([0.1, 1.0], dtype=torch.float64), 0.6).exp()
    assert (targets @ torch.linspace(0, 1, 101).double()).tolist() == pytest.approx([0.415625, 0.604478], abs=1e-6)


@pytest.mark.parametrize("sigma", [0.02, 0.6])
def test_a_target_gives_back_its_confidence(sigma):
    confidences = torch.linspace(0, 1, 11)
    estimates = point_estimates(gaussian_log_targets(confidences, sigma).exp(), sigma)
    assert estimates.tolist() == pytest.approx(confidences.tolist(), abs=0.012)


def test_intervals_are_central_and_hold_the_estimate():
    skewed = torch.zeros(101).index_put_([torch.tensor([0, 100])], torch.tensor([0.97, 0.03]))
    low, high = intervals(torch.stack([torch.full([101], 1 / 101), skewed]), torch.tensor([0.5, 0.03]))
    assert low.tolist() == pytest.approx([0.05, 0]) and high.tolist() == pytest.approx([0.95, 0.03])


def test_the_laplacian_sums_both_directions_and_ignores_loops():
    matrix = laplacian(3, np.array([0, 1, 0, 2]), np.array([1, 0, 1, 2]), np.array([0.5, 0.25, 1, 1]))
    assert matrix.toarray().tolist() == [[1.75, -1.75, 0], [-1.75, 1.75, 0], [0, 0, 0]]


@settings(max_examples=30)
@given(
    sizes=st.lists(st.sampled_from([1, 2, 3, 10, 150]), min_size=1, max_size=4),
    count=st.sampled_from([1, 4, 16]),
    seed=st.integers(0, 99),
)
def test_eigenvectors_match_a_dense_solver(sizes, count, seed):
    random, links = np.random.default_rng(seed), [(0, 0)]
    for start, size in zip(np.cumsum([0, *sizes]), sizes, strict=False):
        links += [(start + node, start + random.integers(node)) for node in range(1, size) for _ in range(2)]
    matrix = laplacian(sum(sizes), *np.array(links).T, random.uniform(0.1, 1, len(links)))
    *_, vectors = smallest_eigenvectors(matrix, count, seed, tolerance=1e-3)

    dense, vectors = matrix.toarray().astype(float), vectors.numpy().astype(float)
    values = np.linalg.eigvalsh(dense)[len(sizes) :][:count]
    assert vectors.shape == (sum(sizes), len(values))
    np.testing.assert_allclose(vectors.T @ vectors, np.eye(len(values)), atol=1e-3)
    np.testing.assert_allclose(dense @ vectors, vectors * values, atol=2e-3)


def test_the_solver_ends_where_it_cannot_reach_the_tolerance():
    leaves = np.arange(1, 400)
    star = laplacian(400, np.zeros_like(leaves), leaves, np.ones(399))
    *_, vectors = smallest_eigenvectors(star, 8, 0, tolerance=0)
    np.testing.assert_allclose(star @ vectors.numpy(), vectors, atol=1e-3)


def test_the_smoothness_estimate_is_unbiased():
    graph = random_graph(0)
    edges, confidences = graph.adjacency, edge_confidences(graph)
    table = torch.randn(graph.num_entities, 4, generator=torch.Generator().manual_seed(0))
    matrix = laplacian(graph.num_entities, edges.source, edges.target, confidences / 2).toarray()
    exact = np.trace(table.numpy().T @ matrix @ table.numpy()) / (len(edges) / 2)

    batches = (next(draw_batches(edges, 7, 4, seed, table.device)) for seed in range(1500))
    draws = np.array([dirichlet_energy(table[b.rows], b, torch.from_numpy(confidences[b.edges])) for b in batches])
    standard_error = draws.std() / len(draws) ** 0.5
    assert abs(draws.mean() - exact) < 3 * standard_error < 0.03 * exact


def test_the_hinge_loss_is_weighted_by_confidence():
    graph = rated(("a", "r", "b", 1), ("b", "r", "c", 1))
    batch = replace(next(draw_batches(graph.adjacency, 4, 3, 0, torch.device("cpu"))), margin=0.3)
    level = torch.ones(3, 2), torch.ones(2, 2)  # every score is the same, so both rivals fall short by the margin
    gradients = hinge_gradients(*level, replace(batch, weights=torch.tensor([1, 0.5, 0.5, 0])), 0)
    assert gradients.loss == pytest.approx(0.3 * 2 * 0.5)


def test_task_weights_settle_at_the_inverse_losses():
    weights = TaskWeights()
    optimizer = torch.optim.SGD(weights.parameters(), 0.2)
    for _ in range(100):
        optimizer.zero_grad()
        weights(torch.tensor([1.0, 4.0])).backward()
        optimizer.step()
    assert weights.confidence_to_ranking() == pytest.approx(4, rel=0.02)


@pytest.fixture
def meta_problem():
    torch.manual_seed(0)
    shape = QuestSettings(entities=1, relations=4, rank=2, batch_size=1, sigma=0.1)
    head, generator = (
        ConfidenceHead(shape, 6, torch.Generator()).double(),
        ConfidenceHead(shape, 5, torch.Generator()).double(),
    )
    for parameter in [*head.parameters(), *generator.parameters()]:
        parameter.data.normal_(std=0.3)
    triples = Triples(torch.randn(24, 8).double(), torch.randint(2, [24]), torch.rand(24, FEATURES).double())
    labelled = Labelled(triples, torch.rand(24).double())
    return head, generator, labelled[:8], labelled[8:16], triples[16:]


def test_the_meta_gradient_matches_finite_differences(meta_problem):
    head, generator, *_ = meta_problem
    before = [parameter.clone() for parameter in head.parameters()]
    gradients = torch.autograd.grad(meta_loss(*meta_problem, 0.0), list(generator.parameters()))
    for parameter, gradient in zip(generator.parameters(), gradients, strict=True):
        direction, middle, losses = torch.randn_like(parameter), parameter.data, []
        for step in 1e-6, -1e-6:
            parameter.data = middle + step * direction
            losses.append(meta_loss(*meta_problem, 0.0).item())
        parameter.data = middle
        slope = (gradient * direction).sum().item()
        assert abs(slope) > 1e-5 and (losses[0] - losses[1]) / 2e-6 == pytest.approx(slope, rel=1e-4)
    assert all(map(torch.equal, before, head.parameters()))


def test_only_pseudo_labels_above_the_threshold_count(meta_problem):
    head, generator, _, _, unlabelled = meta_problem
    labels = generate(head, generator, unlabelled)
    peaks = labels.exp().amax(1).sort().values.tolist()
    none, half, every = (pseudo_loss(head(unlabelled), labels, level, head) for level in (peaks[-1], peaks[3], 0))
    assert 0 == none < half < every


def test_a_triples_evidence_is_its_twin_and_never_itself():
    pairs = [(f"p{n}", f"c{n}", n / 10) for n in range(1, 10)]
    rows = [row for p, c, s in pairs for row in [(p, "parentOf", c, s), (c, "childOf", p, s), (p, "knows", c, 1 - s)]]
    graph = rated(*rows, ("x", "knows", "y", 0.2), ("x", "knows", "y", 0.4), ("z", "knows", "z", 0.5))
    features = ConfidenceFeatures(graph).features(graph.head, graph.type, graph.tail)
    assert features[:27:3, 0] == pytest.approx([s for _, _, s in pairs])
    assert features[27:, 0].tolist() == [-1, -1, -1]


@settings(max_examples=20)
@given(seed=st.integers(0, 999))
def test_evidence_does_not_depend_on_the_triples_own_confidence(seed):
    """Except through its type's mean, which this keeps the same."""
    graph = random_graph(seed)
    graph = graph.select(np.unique(graph.stored.find(graph.head, 2 * graph.type, graph.tail), return_index=True)[1])
    apart = rated(*[(f"a{n}", type_, f"b{n}", 0.5) for n, type_ in enumerate(graph.types)])
    graph = concatenate([graph, apart])
    moved = graph.confidence.copy()
    moved[[0, -len(graph.types) + graph.type[0]]] += [-0.09, 0.09]
    asked = graph.head[:1], graph.type[:1], graph.tail[:1]
    features = [ConfidenceFeatures(each).features(*asked) for each in (graph, replace(graph, confidence=moved))]
    np.testing.assert_allclose(*features, atol=2e-3)


def test_unknown_zero_and_repeated_confidences():
    graph = rated(
        ("a", "r", "x", 0.9), ("a", "r", "x", 0.3), ("b", "r", "x", 0), ("c", "r", "x", np.nan), ("c", "q", "x", np.nan)
    )
    assert type_means(graph) == pytest.approx([0.4, 0.4])
    edges = graph.adjacency.find(graph.head, 2 * graph.type, graph.tail)
    assert edges[2] == -1 and edge_confidences(graph)[edges[[0, 3]]] == pytest.approx([0.9, 0.6])
