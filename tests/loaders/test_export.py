"""Exports of what users changed, of plain property graphs and of predictions, and as tables."""

import pyoxigraph as ox
import pytest

from kgplugin.errors import InputError
from tests.loaders.support import EX, PREFIXES, canonical, clear, contents, exported, load, staged

KG = "@prefix kg: <urn:kgplugin:name:> . @prefix xsd: <http://www.w3.org/2001/XMLSchema#> ."


def turtle(text):
    return canonical(ox.parse(PREFIXES + KG + text, ox.RdfFormat.TURTLE))


def test_edits_in_cypher_show_in_the_export(kg, tmp_path):
    (tmp_path / "a.ttl").write_text(PREFIXES + ":a :age 1 ; :gone 2 ; :p :b {| :by :c ; :year 1 ; :confidence 0.5 |} .")
    load(kg, tmp_path / "a.ttl")
    kg.cypher("MATCH (a)-[r]->() SET a.age = 2, a.gone = null, r.year = [3, 4], r.confidence = 0.25")
    expected = ':a :age 2 ; :p :b {| :by :c ; :year 3, 4 ; :confidence "0.25"^^xsd:double |} .'
    assert canonical(exported(kg, tmp_path)) == turtle(expected)


def test_a_plain_property_graph_keeps_its_own_keys(kg, tmp_path):
    kg.cypher("CREATE (:Person {name: 'Sam', born: date('2000-01-02')})-[:KNOWS {since: 2001}]->({tall: true})")
    expected = """<Person:Sam> a kg:Person ; kg:name "Sam" ; kg:born "2000-01-02"^^xsd:date ;
        kg:KNOWS _:b {| kg:since 2001 |} . _:b kg:tall true ."""
    assert canonical(exported(kg, tmp_path)) == turtle(expected)


def test_predictions_only_on_request_and_unasserted(kg, tmp_path):
    (tmp_path / "a.ttl").write_text(PREFIXES + ":a :p :b ; :PREDICTED :b .")
    load(kg, tmp_path / "a.ttl")
    kg.cypher("MATCH (a)-[:p]->(b) CREATE (b)-[:PREDICTED {type: 'p', confidence: 0.5, model: 'm', _kgRun: 'r'}]->(a)")
    assert canonical(exported(kg, tmp_path)) == turtle(":a :p :b ; :PREDICTED :b .")
    kg.export(tmp_path / "all.ttl", predictions=True)
    (predicted,) = (statement for statement in staged(tmp_path / "all.ttl")[0] if statement.subject == EX + "b")
    assert (predicted.predicate, predicted.confidence, predicted.asserted) == ("p", 0.5, False)
    with pytest.raises(InputError, match="only as RDF"):
        kg.export(tmp_path / "all.csv", predictions=True)


@pytest.mark.parametrize("name", ["out.tsv", "out.csv.gz", "out.parquet"])
def test_a_table_loads_as_the_graph_it_came_from(kg, cli, cases, tmp_path, name):
    (tmp_path / "formulas.tsv").write_text("=1+1\t@p\t'=x\n-5\tp\t-a\n")
    paths = [cases / "15_names.tsv", cases / "17_confidences.tsv", tmp_path / "formulas.tsv"]
    load(kg, paths, skip_invalid=True, rejects=str(tmp_path / "rejects"))
    before = contents(kg)
    assert "Wrote 15 statements" in cli("export", tmp_path / name).output
    if name == "out.tsv":
        assert "\n'=1+1\t'@p\t" in (tmp_path / name).read_text()
    clear(kg)
    load(kg, tmp_path / name)
    assert contents(kg) == before


def test_statements_survive_rdf_and_lists(kg, tmp_path):
    (tmp_path / "in.statements").write_text("a b,p,007\na b,p,007,q,c,q,d\n")
    original = [(*s[:3], s.detail) for s in staged(tmp_path / "in.statements")[0]]
    load(kg, tmp_path / "in.statements")
    for name in "out.statements", "out.ttl":
        kg.export(tmp_path / name)
        assert [(*s[:3], s.detail) for s in staged(tmp_path / name)[0]] == original


def test_what_a_format_cannot_hold_is_said_and_no_file_is_half_written(kg, cases, tmp_path):
    load(kg, cases / "01_annotations.ttl")
    assert kg.export(tmp_path / "a.csv")["notes"] == ["Left out 1 literal values, which only RDF holds."]
    (tmp_path / "g.trig").write_text(PREFIXES + ":g { :a :p :b }")
    load(kg, tmp_path / "g.trig")
    with pytest.raises(InputError, match="named graphs"):
        kg.export(tmp_path / "a.ttl")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.csv", "g.trig"]
