"""Whole trainings with no database."""

import json
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest
import torch

from kgplugin.catalog import archive
from kgplugin.errors import Cancelled, InputError
from kgplugin.graph.merging import concatenate, graph_of_triples
from kgplugin.models.registry import model_class
from kgplugin.progress import Progress
from kgplugin.training import api
from tests.training.support import ask, entity, town_facts, towns, triples_of

QUICK = {"method": "complex", "minutes": 0.1, "steps": 300, "settings": {"rank": 16}}


@pytest.fixture(scope="module")
def auto():
    return api.train(towns(), minutes=0.1, steps=150, members=["complex", "gnn-qe"])


def test_auto_says_what_it_chose_and_is_no_worse_than_its_members(auto):
    record = auto.record
    assert [member.method for member in record.members] == ["complex", "gnn-qe"]
    assert record.validation["mrr"] >= max(member.validation["mrr"] for member in record.members) - 1e-3
    assert record.notes[0].startswith("Validation MRR: complex")
    assert record.report["mrr"] > record.report["popularityMrr"]


def test_auto_scores_a_node_added_later(auto):
    grown = concatenate([towns(), graph_of_triples([("new", "BORN_IN", "t3")])])
    scorer, relation = auto.bind(grown), grown.relation("CITIZEN_OF")
    assert entity(grown, "new") in scorer.plausible_sources(relation)
    _, targets, _ = scorer.propose(np.array([entity(grown, "new")]), np.array([relation]), 1)
    assert grown.keys.take(targets).to_pylist() == ["c3"]


def test_a_saved_model_scores_alike_and_holds_no_facts(auto, tmp_path):
    auto.save(tmp_path / "m.kgmodel")
    loaded = api.load(tmp_path / "m.kgmodel")
    assert ask(loaded.bind(towns()).predictor, "p1", "BORN_IN") == ask(auto.bind(towns()).predictor, "p1", "BORN_IN")
    assert loaded.record == auto.record
    asked = np.arange(50), np.full(50, 2), 3
    np.testing.assert_array_equal(loaded.bind(towns()).propose(*asked), auto.bind(towns()).propose(*asked))
    assert loaded.split is None


def test_a_newer_or_damaged_file_is_refused(auto, monkeypatch):
    content = auto.to_bytes()
    for broken in b"", b"not a model", content[:-9], archive.encode({"record": {}}, {}), json.dumps({}).encode():
        with pytest.raises(InputError, match="The file is damaged, or is not a kgplugin model"):
            api.TrainedModel.from_bytes(broken, "The file")
    monkeypatch.setattr(archive, "FORMAT_VERSION", 0)
    with pytest.raises(InputError, match="newer kgplugin"):
        api.TrainedModel.from_bytes(content, "The file")


def test_files_go_in_and_a_supplied_split_is_used_unchanged(tmp_path):
    facts = town_facts()
    parts = {"train": facts[:-60], "valid": facts[-60:-30], "test": facts[-30:]}
    for name, part in parts.items():
        (tmp_path / f"{name}.tsv").write_text("".join("\t".join(fact) + "\n" for fact in part))
    train, valid, test = (tmp_path / f"{name}.tsv" for name in parts)
    model = api.train(train, valid, **QUICK)
    assert sorted(triples_of(model.split.train)) == sorted(parts["train"])
    assert sorted(triples_of(model.split.valid)) == sorted(parts["valid"])
    report = api.evaluate(model, train, test, [valid])
    assert (report["rankings"], report["notes"]) == (60, [])
    assert report["mrr"] > report["popularityMrr"]
    with pytest.raises(InputError, match=r"No test statement has its nodes.*\(x, IN, y\)"):
        api.evaluate(model, train, graph_of_triples([("x", "IN", "y")]))


def test_validation_statements_that_are_stored_are_taken_out_of_training():
    split = api.make_split(towns(), graph_of_triples(town_facts()[-20:]), 0)
    assert triples_of(split.train) == town_facts()[:-20]


def test_the_final_pass_learns_the_held_out_edges():
    random = np.random.default_rng(0)
    noise = graph_of_triples([(str(a), "R", str(b)) for a, b in random.integers(0, 200, (900, 2))])
    model = api.train(noise, **QUICK | {"steps": 1000, "settings": {"regularization": 0.0, "rank": 32}})
    assert api.evaluate(model, noise, model.split.test)["mrr"] > 2 * model.record.report["mrr"]


def test_a_cancelled_training_resumes_from_its_checkpoint(tmp_path):
    progress = Progress(lambda state: state.cancelled.set() if len(state.log) >= 2 else None)
    with pytest.raises(Cancelled):
        api.train(towns(), checkpoint=tmp_path / "c", progress=progress, **QUICK | {"minutes": 1, "steps": None})
    later = Progress()
    model = api.resume(tmp_path / "c", 0.02, later)
    assert later.log[0]["mrr"] == pytest.approx(max(entry["mrr"] for entry in progress.log))
    assert model.record.members[0].steps > later.log[0]["steps"] >= progress.log[-1]["steps"]


def test_an_optimizers_state_passes_to_a_new_trainer():
    graph = towns(people=24)
    model = model_class("gnn-qe").create(graph, 1, {})
    first, second = model.trainer(graph, 0), model.trainer(graph, 1)
    first.step(0.1)
    second.load_state(first.state())
    assert first.state()
    assert all(torch.equal(value, second.state()[name]) for name, value in first.state().items())


def test_without_keys_auto_uses_the_methods_that_need_none():
    keyless = replace(towns(people=24), keys=pa.nulls(54, pa.string()))
    with pytest.raises(InputError, match="nodes need a key"):
        api.train(keyless, **QUICK)
    model = api.train(keyless, steps=5)
    assert not any(member.needs_keys for member in model.members.values())
    assert "no key" in model.record.notes[0]
    assert model.bind(keyless).predictor.scorable.all()


@pytest.mark.parametrize("facts", [[("a", "R", "a")], [("a", "R", "b")]])
def test_one_fact_is_enough_to_train_on(facts):
    record = api.train(graph_of_triples(facts), steps=5).record
    assert "too small to judge" in record.report["notes"][0]


def test_work_that_would_not_fit_is_refused(monkeypatch):
    monkeypatch.setattr(model_class("complex"), "memory", lambda graph: 2**50)
    with pytest.raises(InputError, match=r"Training complex needs about 1,048,576\.0 GB"):
        api.train(towns(), **QUICK)
