"""Qualifiers that name an end of their statement are left out of training, and real ones stay."""

import gzip
import io
import random

import pytest

from kgloaders.options import ReadOptions
from kgplugin.graph.files import read_graph
from kgplugin.graph.statistics.leakage import without_identifying_qualifiers
from kgplugin.training import api

PRIMEKG = ReadOptions(subject="x_index", object="y_index")


def left_out(graph):
    kept, notes = without_identifying_qualifiers(graph)
    gone = sorted(set(graph.qualifiers.names) - set(kept.qualifiers.names))
    assert [note.endswith(f": {', '.join(gone)}.") for note in notes] == [True] * bool(gone)
    assert entries(kept) == [entry for entry in entries(graph) if entry[1] not in gone]
    return gone


def entries(graph):
    qualifiers = graph.qualifiers
    values = [*graph.keys.to_pylist(), *qualifiers.literals]
    columns = zip(qualifiers.statement.tolist(), qualifiers.name.tolist(), qualifiers.value.tolist(), strict=True)
    return [(statement, qualifiers.names[name], values[value]) for statement, name, value in columns]


def graph_with(cell, others=0, **options):
    """Random links with a column `q` of `cell(head, tail, random)`, a year, and `others` links of another type."""
    chance = random.Random(0)
    pairs = [(chance.randrange(100), chance.randrange(80)) for _ in range(600)]
    rows = [f"h{h},p,t{t},{cell(h, t, chance)},{chance.randrange(1990, 2020)}\n" for h, t in pairs]
    rows += [f"h{chance.randrange(5000)},other,h{chance.randrange(5000)},,\n" for _ in range(others)]
    return read_graph(io.BytesIO("".join(["head,relation,tail,q,year\n", *rows]).encode()), ReadOptions(**options))


@pytest.mark.parametrize("others", [0, 10_000])
@pytest.mark.parametrize(
    "cell",
    [
        lambda h, t, chance: f"name {t}",
        lambda h, t, chance: f"name {h}",
        lambda h, t, chance: f"name {t // 3}",
        lambda h, t, chance: f"name {t if chance.random() < 0.7 else chance.randrange(80)}",
        lambda h, t, chance: f"name {t}" if chance.random() < 0.5 else "",
        lambda h, t, chance: f"{chance.choice(['name', 'NAME'])} {t}",
        lambda h, t, chance: 1500 + t,
    ],
    ids=["tail", "head", "shared by three", "noisy", "half empty", "two spellings", "number"],
)
def test_a_column_that_names_an_end(cell, others):
    assert left_out(graph_with(cell, others)) == ["q"]


@pytest.mark.parametrize("prefix", ["t", "alias"])
def test_entities_that_stand_for_an_end(prefix):
    assert left_out(graph_with(lambda h, t, chance: f"{prefix}{t}", entity_qualifiers=["q"])) == ["q"]


@pytest.mark.parametrize(
    "cell",
    [
        lambda h, t, chance: chance.choice(["lead", "extra", "voice"]),
        lambda h, t, chance: f"role {chance.randrange(300)}",
        lambda h, t, chance: f"{1950 + t // 2 + chance.randrange(20)}-05-01",
        lambda h, t, chance: f"kind {t % 4}",
        lambda h, t, chance: f"edge {h} {t}",
        lambda h, t, chance: "wiki",
    ],
    ids=["few roles", "many roles", "dates near the tail's own", "the tail's kind", "edge ids", "constant"],
)
def test_real_qualifiers_stay(cell):
    assert left_out(graph_with(cell)) == []


def test_the_benchmarks_keep_theirs(data):
    assert left_out(read_graph(data / "wd50k_100" / "train.txt")) == []
    assert left_out(read_graph(data / "wikidata-json" / "dump-2019-100-entities.json.bz2")) == []
    with gzip.open(data / "jf17k-original" / "valid.txt.gz", "rt") as file:
        facts = [line.split() for line in file]
    rows = ([s, r, o, *(f"{r}{at},{value}" for at, value in enumerate(rest))] for r, s, o, *rest in facts)
    graph = read_graph(io.BytesIO("\n".join(map(",".join, rows)).encode()), ReadOptions(format="statements"))
    # The one that goes repeats an end of its statement.
    assert left_out(graph) == ["baseball.lifetime_batting_statistics0"]


def test_random_links_score_as_chance(cases):
    graph = read_graph(cases / "reports" / "01-endpoint-columns.csv", PRIMEKG)
    assert left_out(graph) == ["x_id", "x_name", "y_id", "y_name"]
    model = api.train(graph, method="stare", steps=40, device="cpu")
    assert any("x_name, y_id" in note for note in model.record.notes)
    assert "y_name" not in model.record.qualifiers
    assert model.record.report["mrr"] < 0.15
