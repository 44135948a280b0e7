"""What every registered method must do."""

from dataclasses import replace

import msgspec
import numpy as np
import pytest
import torch

from kgplugin.errors import InputError
from kgplugin.evaluation.ranking import Questions, rank_questions
from kgplugin.graph.holdout import split_graph
from kgplugin.graph.merging import concatenate, graph_of_triples, with_properties_of
from kgplugin.graph.qualifiers import Qualifiers
from kgplugin.graph.vocabulary import Alignment, Vocabulary
from kgplugin.models.registry import METHODS, model_class
from kgplugin.training.api import with_properties
from tests.training.support import ask, entity, scorer_of, towns

STEPS = 120


@pytest.fixture(scope="module")
def split():
    graph = towns()
    births = np.flatnonzero(graph.type == 1).astype(np.int32)
    qualifiers = Qualifiers(births, 0 * births, graph.num_entities + births % 2, ("when",), ("early", "late"))
    graph = replace(graph, confidence=(0.6 + 0.1 * graph.type).astype(np.float32), qualifiers=qualifiers)
    keys = [key for key in graph.keys.to_pylist() if key[0] != "p" or int(key[1:]) < 60]
    return split_graph(with_properties(graph, {"key": keys, "tongue": [f"l{int(k[1:]) % 6}" for k in keys]}, "key"))


@pytest.fixture(scope="module", params=METHODS)
def trained(request, split):
    """The model and its trainer."""
    settings = {}
    if request.param == "ultra":
        settings = {"weights": str(request.getfixturevalue("data") / "ultra" / "ultraquery.pth")}
    model = model_class(request.param).create(split.train, 5, settings)
    trainer = model.trainer(split.train, 0)
    for step in range(STEPS):
        if not trainer.finished:
            assert np.isfinite(trainer.step(step / STEPS))
    return model.eval(), trainer


@pytest.fixture
def model(trained):
    return trained[0]


@pytest.fixture
def predictor(model, split):
    return model.bind(split.train, Alignment.identity(split.train))


@pytest.fixture
def rows(split):
    return torch.tensor(split.train.head[::40]).long(), 2 * torch.tensor(split.train.type[::40]).long()


def citizenship_mrr(predictor, split):
    questions = Questions.of(split.test, split.graph)
    return np.mean(1 / rank_questions(predictor, questions)[questions.relations == split.graph.relation("CITIZEN_OF")])


def test_it_learns_a_plain_rule(predictor, split):
    assert citizenship_mrr(predictor, split) > 0.7  # a random country gives 0.41


def test_a_batch_scores_as_its_rows_do(predictor, rows):
    whole = predictor.score(*rows)
    assert (whole.shape, whole.dtype) == ((len(rows[0]), predictor.graph.num_entities), torch.float32)
    singly = torch.cat([predictor.score(source[None], relation[None]) for source, relation in zip(*rows, strict=True)])
    torch.testing.assert_close(singly, whole, atol=1e-3, rtol=1e-3)


def test_scores_are_the_callers_to_change(predictor, rows):
    before = predictor.score(*rows).clone()
    predictor.score(*rows).zero_()
    assert torch.equal(predictor.score(*rows), before)


def test_guesses_are_probabilities_and_the_same_from_both_ends(predictor, rows):
    scorer, (sources, relations) = scorer_of(predictor), (ids.numpy() for ids in rows)
    at, targets, values = scorer.propose(sources, relations, 5)
    assert 0 < values.min() < values.max() < 1
    assert scorer.score(targets, relations[at] ^ 1, sources[at]) == pytest.approx(values, abs=1e-4)


def test_settings_and_tensors_restore_it(model, predictor, split, rows):
    settings = msgspec.json.decode(msgspec.json.encode(model.settings), type=model.Settings)
    restored = type(model).restore(settings, {name: value.clone() for name, value in model.state_dict().items()})
    again = restored.eval().bind(split.train, Alignment.identity(split.train))
    assert torch.equal(again.score(*rows), predictor.score(*rows))


def test_a_new_trainer_carries_on_with_more_statements(trained, split):
    model, trainer = trained
    copy = type(model).restore(model.settings, {name: value.clone() for name, value in model.state_dict().items()})
    later = copy.train().trainer(split.train_and_valid, 1)
    later.load_state({name: value.clone() for name, value in trainer.state().items()})
    if not later.finished:
        later.step(0.95)
    assert citizenship_mrr(copy.eval().bind(split.train, Alignment.identity(split.train)), split) > 0.7


def test_it_follows_keys_and_names_into_a_renumbered_graph(model, predictor, split):
    reordered = concatenate([graph_of_triples([("p7", "CITIZEN_OF", "c1")]).select(np.arange(0)), split.train])
    reordered = with_properties_of(reordered, split.train)
    assert entity(reordered, "p7") != entity(split.train, "p7")
    moved = model.bind(reordered, Vocabulary.of(split.train).align(reordered))
    assert ask(moved, "p7", "CITIZEN_OF") == pytest.approx(ask(predictor, "p7", "CITIZEN_OF"), abs=0.2)


def test_a_new_node_is_scored_from_its_edges_or_not_at_all(model, split):
    grown = concatenate([split.train, graph_of_triples([("new", "BORN_IN", "t3"), ("p1", "NEW_TYPE", "p2")])])
    predictor = model.bind(grown, Vocabulary.of(split.train).align(grown))
    scores = ask(predictor, "new", "CITIZEN_OF")
    assert predictor.scorable[entity(grown, "new")] == model.scores_later_nodes()
    if not model.scores_later_nodes():
        assert set(scores.values()) == {-np.inf}
        assert ask(predictor, "p1", "BORN_IN")["new"] == -np.inf
    else:
        assert max((f"c{c}" for c in range(6)), key=scores.get) == "c3"
    assert not np.isnan(list(ask(predictor, "p1", "NEW_TYPE").values())).any()


@pytest.mark.parametrize("method", METHODS)
def test_an_unknown_setting_is_named(method, split):
    with pytest.raises(InputError, match="noSuchSetting"):
        model_class(method).create(split.train, 1, {"noSuchSetting": 1})
