"""Properties as evidence, from the file-based API."""

import sys
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pyarrow as pa
import pytest

from kgplugin.errors import InputError
from kgplugin.graph.merging import concatenate, graph_of_triples
from kgplugin.graph.packing import pack, unpack
from kgplugin.graph.properties import sentences
from kgplugin.graph.statistics.restating import restating_properties
from kgplugin.inference import columns
from kgplugin.inference.property_reasons import property_shares
from kgplugin.inference.reasons import find_reasons
from kgplugin.models.properties import PropertyModel
from kgplugin.models.properties.signals import Batch, Signals, num_signals
from kgplugin.progress import Progress
from kgplugin.training import api
from tests.films import KINDS, WORDS, described, film_facts, film_rows, films
from tests.training.support import entity

OPTIONS = {"members": ["gf-cf", "properties"], "steps": 12, "settings": {"properties": {"examples": 600}}}
NEW = 40


@pytest.fixture(scope="module")
def checkpoint(tmp_path_factory):
    return tmp_path_factory.mktemp("films") / "checkpoint"


@pytest.fixture(scope="module")
def model(checkpoint):
    trained = api.train(films(), checkpoint=checkpoint, minutes=0.3, **OPTIONS)
    return api.TrainedModel.from_bytes(trained.to_bytes(), "The model", "cpu")


@pytest.fixture(scope="module")
def grown():
    """With films that have a plot and no edges, and a node that has neither."""
    graph = graph_of_triples(film_facts())
    keys = pa.concat_arrays([graph.keys, pa.array([*(f"f{120 + n}" for n in range(NEW)), "blank"])])
    return described(replace(graph, keys=keys), film_rows(120 + NEW))


def guesses(scorer, key, type_, backwards=False, top_k=5):
    graph = scorer.graph
    asked = np.array([entity(graph, key)]), np.array([graph.relation(type_, backwards)])
    _, targets, scores = scorer.propose(*asked, top_k)
    return dict(zip(graph.keys.take(targets).to_pylist(), scores.tolist(), strict=True))


def test_the_notes_say_what_was_used_and_what_restates_a_link(model):
    assert "plot" in model.record.features
    assert "genres" not in model.record.features
    assert any("restate a link" in note and "genres (IN_GENRE)" in note for note in model.record.notes)
    assert any("without each: plot 0." in note for note in model.record.notes)


def test_no_file_holds_the_text(model, checkpoint):
    content = model.to_bytes() + checkpoint.read_bytes()
    assert not [word for words in WORDS for word in words if word.encode() in content and len(word) > 5]
    assert model.members["properties"].state_dict().keys() == {"weights", "fitted"}


def test_resuming_needs_the_properties_again(model, checkpoint):
    with pytest.raises(InputError, match="Give a graph"):
        api.resume(checkpoint, 0.01)


def test_a_new_node_gets_checked_guesses_as_source_and_as_target(model, grown):
    scorer = model.bind(grown)
    best = [next(iter(guesses(scorer, f"f{120 + n}", "IN_GENRE").items())) for n in range(NEW)]
    assert [key for key, _ in best] == [f"g{n % KINDS}" for n in range(NEW)]
    assert np.mean([score for _, score in best]) > 0.8
    assert {int(key[1:]) % KINDS for key in guesses(scorer, "g1", "IN_GENRE", backwards=True)} == {1}
    assert guesses(scorer, "g1", "IN_GENRE", True, 20)["f121"] == pytest.approx(best[1][1], abs=1e-5)
    # A viewer has watched 8 of the 30 films of their kind.
    viewers = guesses(scorer, "f122", "WATCHED", backwards=True, top_k=15)
    assert {int(key[1:]) % KINDS for key in viewers} == {2}
    assert np.mean(list(viewers.values())) == pytest.approx(8 / 30, abs=0.1)
    assert not guesses(scorer, "blank", "IN_GENRE")
    assert entity(grown, "f120") in scorer.plausible_sources(grown.relation("IN_GENRE"))


def test_new_nodes_leave_the_other_links_as_they_were(model, grown):
    before, after = (guesses(model.bind(graph), "v0", "WATCHED", top_k=40) for graph in (films(), grown))
    assert [after[key] for key in list(before)[:5]] == pytest.approx(list(before.values())[:5], rel=0.1)


def test_a_large_graph_finds_new_nodes_too(model, grown, monkeypatch):
    expected = guesses(model.bind(grown), "f120", "IN_GENRE", top_k=1)
    monkeypatch.setattr(columns, "MAX_DENSE", 0)
    assert guesses(model.bind(grown), "f120", "IN_GENRE", top_k=1) == pytest.approx(expected)
    assert "f120" in guesses(model.bind(grown), "g0", "IN_GENRE", True, 20)


def test_a_new_viewer_is_offered_films_like_those_watched(model):
    later = concatenate([films(), graph_of_triples([("new", "WATCHED", f"f{film}") for film in (3, 7, 11)])])
    offered = guesses(model.bind(later), "new", "WATCHED", top_k=10)
    assert {int(key[1:]) % KINDS for key in offered} == {3}
    assert min(offered.values()) > 0.005


def test_reasons_name_the_property(model, grown):
    scorer, relation = model.bind(grown), np.array([grown.relation("IN_GENRE")])
    link = np.array([entity(grown, "f120")]), relation, np.array([entity(grown, "g0")])
    [shares] = property_shares(scorer, *link, find_reasons(scorer, *link), Progress())
    assert next(iter(shares)) == "plot"
    assert 0.2 < shares["plot"] <= sum(shares.values()) <= 1 + 1e-6


def test_a_graph_without_the_properties_is_still_served(model):
    assert len(guesses(model.bind(graph_of_triples(film_facts())), "v0", "WATCHED")) == 5


def test_whole_rows_equal_the_sum_of_their_signals(model, grown):
    settings, random = model.members["properties"].settings, np.random.default_rng(0)
    sources = np.array([entity(grown, key) for key in ("v1", "f5", "f125", "g2")])
    batch = Batch(Signals(grown, settings), sources, np.array([0, 1, 2, 3]))
    weights = random.normal(size=(4, num_signals(settings))).astype(np.float32)
    features = batch.features(np.tile(np.arange(grown.num_entities), (4, 1)))
    assert batch.scores(weights) == pytest.approx(np.einsum("res,rs->re", features, weights), abs=1e-3)


def test_properties_that_say_nothing_are_not_tried():
    graph = graph_of_triples(film_facts())
    random, keys = np.random.default_rng(1), graph.keys.to_pylist()
    noise = {"key": keys, "id": keys, "size": random.random(len(keys)), "tag": random.choice(WORDS[0], len(keys))}
    assert not PropertyModel.is_applicable(api.with_properties(graph, noise, "key"), {})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"features": ["plto"]}, "Did you mean 'plot'"),
        ({"features": ["plot"], "method": "complex"}, "are for method 'properties'"),
        ({"features": False, "method": "properties"}, "found no property"),
        ({"encoder": "../elsewhere"}, "Bad encoder name"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        api.train(films(), steps=1, **options)


def test_what_restates_a_link_is_found():
    random, orders = np.random.default_rng(0), range(200)
    buyer, kinds = random.integers(150, size=200), [random.choice(6, 2, replace=False) for _ in orders]
    facts = [(f"o{n}", "BY", f"c{buyer[n]}") for n in orders] + [
        (f"o{n}", "OF", f"k{k}") for n in orders for k in kinds[n]
    ]
    rows = [
        {
            "key": f"o{n}",
            "customer": f"c{buyer[n]}",
            "shipName": f"Firm {buyer[n]}",
            "number": int(buyer[n]) + 1000,
            "kinds": "|".join(f"Kind {'abcdef'[k]}" for k in kinds[n]),
            "hint": int(kinds[n][0] if random.random() < 0.5 else random.integers(6)),
            "country": f"land{buyer[n] % 5}",
        }
        for n in orders
    ]
    rows += [{"key": f"c{c}", "firm": f"Firm {c}", "code": c + 1000, "country": f"land{c % 5}"} for c in range(150)]
    rows[0] |= {"firm": None, "code": None}
    found = restating_properties(described(graph_of_triples(facts), rows))
    assert {name: found.get(name) for name in ("customer", "shipName", "number", "kinds", "hint", "country")} == {
        **dict.fromkeys(("customer", "shipName", "number"), "BY"),
        **{"kinds": "OF", "hint": None, "country": None},
    }


def test_properties_cross_to_other_processes_only_when_asked():
    graph, none = films(), np.empty(0, np.int64)
    assert not unpack(pack(graph, none, none))[0].properties
    for sent, received in zip(graph.properties, unpack(pack(graph, none, none, True))[0].properties, strict=True):
        assert (sent.name, sent.kind, list(sent.values)) == (received.name, received.kind, list(received.values))


def test_an_encoder_reads_only_what_changed(monkeypatch, tmp_path):
    read = []

    def encode(texts, normalize_embeddings):
        read.extend(texts)
        return np.array([[sum(word in text for word in words) for words in WORDS] for text in texts], float)

    library = SimpleNamespace(SentenceTransformer=lambda *names, **options: SimpleNamespace(encode=encode))
    monkeypatch.setitem(sys.modules, "sentence_transformers", library)
    monkeypatch.setenv("KGPLUGIN_HOME", str(tmp_path))
    monkeypatch.setattr(sentences, "_load", sentences._load.__wrapped__)
    model = PropertyModel.create(films(), 1, {"encoder": "some/encoder"})
    assert [view.title for view in model.settings.views if view.is_encoded] == ["plot"]
    assert len(read) == 120
    rows = film_rows()
    rows[7]["plot"] = "a ghost in the attic"
    PropertyModel.create(described(graph_of_triples(film_facts()), rows), 1, {"encoder": "some/encoder"})
    assert read[120:] == ["a ghost in the attic"]
