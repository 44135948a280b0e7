"""The agent, the weights and the predictor, on graphs whose rules are known."""

from concurrent.futures import ThreadPoolExecutor
from itertools import islice

import numpy as np
import pytest
import torch

from kgplugin.graph.merging import concatenate, graph_of_triples
from kgplugin.graph.vocabulary import Vocabulary
from kgplugin.logic.rules import Rule
from kgplugin.models.qirl import Qirl, Rules
from kgplugin.models.qirl.agent import Agent
from kgplugin.models.qirl.edge_sampler import EdgeSampler, training_edges
from kgplugin.models.qirl.index import index_of
from tests.models.qirl.support import bound, trained
from tests.training.support import ask, entity, scorer_of, town_facts, towns

CITIZENSHIP = "BORN_IN(x,z), IN(z,y) => CITIZEN_OF(x,y)"


@pytest.fixture(scope="module")
def graph():
    """The citizenship of p0 to p9 is missing."""
    return graph_of_triples([f for f in town_facts() if not (f[1] == "CITIZEN_OF" and len(f[0]) == 2)])


@pytest.fixture(scope="module")
def model(graph):
    return trained(graph)


def evidence(predictor, source, type_, target, backwards=False):
    graph = predictor.graph
    ids = entity(graph, source), graph.relation(type_, backwards), entity(graph, target)
    [found] = predictor.evidence(*np.array(ids)[:, None])
    if not found:
        return None
    entities, body, _ = found.paths[0]
    return Rule(ids[1], body).text(graph.types), [graph.keys[node].as_py() for node in entities]


def agent_on(graph, **settings):
    sampler = EdgeSampler(index_of(graph.adjacency), np.arange(len(graph.adjacency)), np.random.default_rng(0))
    return Agent(Qirl.create(graph, 1, settings).settings, graph.adjacency, sampler, 0)


def success_rate(policy, batches):
    noise = [(f"p{p}", f"NOISE{p % 5}", f"n{(7 * p + k) % 97}") for p in range(240) for k in range(2)]
    agent = agent_on(graph_of_triples(town_facts() + noise), policy=policy)
    *_, last = islice(filter(None, agent.batches()), batches)
    return len(last.edges) / agent.batch


@pytest.mark.parametrize(("policy", "batches"), [("circuit", 25), ("mlp", 25)])
def test_a_trained_policy_reaches_more_goals_than_a_uniform_one(policy, batches):
    assert success_rate(policy, batches) > 1.15 * success_rate("uniform", 1)


@pytest.mark.parametrize("readout", ["overlap", "basis", "qubits"])
def test_the_circuit_finds_the_rule_by_itself(graph, readout):
    predictor = bound(trained(graph, steps=20, search=False, readout=readout), graph)
    assert evidence(predictor, "p3", "CITIZEN_OF", "c3") == (CITIZENSHIP, ["p3", "t3", "c3"])


def test_each_rule_names_who_proposed_it(graph):
    def finders(model):
        [best, *_] = bound(model, graph).rules(graph.types.index("CITIZEN_OF"))
        assert best.rule.text(graph.types) == CITIZENSHIP
        return best.found_by

    search = Rules.create(graph, 1, {})
    search.trainer(graph, 0).step(0)
    assert finders(search) == ["search"]
    assert finders(trained(graph, steps=20, search=False)) == ["circuit"]
    assert finders(trained(graph, steps=60)) == ["circuit", "search"]


def test_an_agent_learns_on_sixteen_qubits():
    graph = graph_of_triples([(f"n{n % 5}", f"T{n % 8}", f"n{(n + 1) % 5}") for n in range(16)])
    agent = agent_on(graph, readout="qubits", layers=1)
    before = agent.policy.angles.detach().clone()
    assert len(next(filter(None, agent.batches())).edges)
    assert before.shape == (1, 16, 3)
    assert not torch.equal(agent.policy.angles, before)


def test_damaged_rules_are_refused(model):
    tensors = model.state_dict()
    for damage in {"values": tensors["values"][1:]}, {"keys": tensors["keys"] | 7}, {"keys": tensors["keys"].flip(0)}:
        with pytest.raises(ValueError, match="the rules'"):
            Qirl.restore(model.settings, tensors | damage)


def test_a_prediction_names_its_rule_and_path_from_either_end(model, graph):
    predictor = bound(model, graph)
    assert evidence(predictor, "p7", "CITIZEN_OF", "c1") == (CITIZENSHIP, ["p7", "t7", "c1"])
    assert evidence(predictor, "c1", "CITIZEN_OF", "p7", backwards=True) == (CITIZENSHIP, ["c1", "t7", "p7"])
    assert evidence(predictor, "p7", "CITIZEN_OF", "c2") is None


def test_exactly_the_guessed_links_have_evidence(model, graph):
    predictor, relation = bound(model, graph), graph.relation("CITIZEN_OF")
    sources, targets = np.divmod(np.arange(graph.num_entities**2), graph.num_entities)
    guessed = scorer_of(predictor).score(sources, np.full(len(sources), relation), targets)
    found = predictor.evidence(sources, np.full(len(sources), relation), targets)
    unstored = graph.stored.find(sources, relation, targets) < 0
    assert np.array_equal(unstored & (guessed > 0), unstored & np.array([path is not None for path in found]))
    assert np.count_nonzero(guessed) >= 10


def test_rules_survive_new_and_vanished_types(model, graph):
    changed = graph_of_triples([("a", "ADDED", "b"), ("a", "BORN_IN", "t"), ("t", "IN", "c"), ("d", "CITIZEN_OF", "c")])
    predictor = model.bind(changed, Vocabulary.of(graph).align(changed))
    assert evidence(predictor, "a", "CITIZEN_OF", "c") == (CITIZENSHIP, ["a", "t", "c"])
    smaller = graph_of_triples([("a", "BORN_IN", "t"), ("b", "BORN_IN", "t"), ("b", "CITIZEN_OF", "c")])
    predictor = model.bind(smaller, Vocabulary.of(graph).align(smaller))
    assert evidence(predictor, "a", "CITIZEN_OF", "c")[1] == ["a", "t", "b", "c"]


def test_several_threads_get_the_same_scores(model, graph):
    predictor = bound(model, graph)
    sources = torch.arange(graph.num_entities)
    rows = sources, sources % graph.num_relations
    with ThreadPoolExecutor(4) as pool:
        assert all(
            torch.equal(scores, predictor.score(*rows))
            for scores in pool.map(predictor.score, *zip(*[rows] * 8, strict=True))
        )


def test_the_same_seed_gives_the_same_model(graph):
    first, second = (trained(graph, steps=25).state_dict() for _ in range(2))
    assert all(torch.equal(first[name], second[name]) for name in first)


def test_weights_put_a_reliable_rule_above_several_loose_ones():
    random = np.random.default_rng(0)
    facts = []
    for person in range(300):
        right, wrong = random.choice(300, 2, replace=False)
        facts += [(f"p{person}", "SURE", f"v{right}"), (f"p{person}", "WANTS", f"v{right}")][: 2 - (person == 0)]
        loose = right if person % 3 == 1 else wrong
        facts += [(f"p{person}", f"LOOSE{copy}", f"v{loose}") for copy in range(5)]
    scores = ask(bound(trained(graph := graph_of_triples(facts), maxLength=1), graph), "p0", "WANTS")
    assert scores[facts[0][2]] > scores[facts[1][2]] + 1


def test_a_relation_of_nodes_to_themselves_is_learned():
    facts = [(f"t{t}", "SELF", f"t{t}") for t in range(1, 24)]
    graph = concatenate([towns(), graph_of_triples(facts)])
    assert evidence(bound(trained(graph, steps=12), graph), "t0", "SELF", "t0") == ("true => SELF(x,x)", ["t0"])


def test_a_graph_without_paths_gives_no_rules_and_no_guesses():
    graph = graph_of_triples([("a", "T", "b"), ("c", "T", "d")])
    model = trained(graph)
    assert not len(model.table.keys)
    assert not len(scorer_of(bound(model, graph)).propose(np.array([0]), np.array([0]), 5)[0])


def test_twin_edges_are_not_practised_on_when_missing_edges_have_no_twins():
    twins = [(f"a{n}", type_, f"b{n}") for n in range(200) for type_ in ("T", "U")]
    plain = [(f"a{n}", "T", f"b{n + 1}") for n in range(199)]
    whole = graph_of_triples(twins + plain)
    is_plain = np.bincount(whole.head * 1000 + whole.tail)[whole.head * 1000 + whole.tail] == 1
    for missing, least, most in (np.flatnonzero(is_plain)[:100], 198, 240), (np.arange(0, 599, 6), 998, 998):
        rest = whole.select(np.setdiff1d(np.arange(599), missing))
        assert least <= len(training_edges(whole.select(missing), rest.adjacency, np.random.default_rng(0))) <= most
