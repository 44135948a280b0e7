"""Wikidata's JSON and RDF."""

import bz2
import gzip
import json
from datetime import date

import pyoxigraph as ox
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kgloaders.errors import InputError
from kgloaders.wikidata import values
from kgplugin.store.layout import forbidden_links
from tests.loaders.support import WD, clear, column, contents, exported, load, staged


def claim(id_, target, rank="normal", **qualifiers):
    def snak(item):
        return {"snaktype": "value", "datavalue": {"type": "wikibase-entityid", "value": {"id": item}}}

    snaks = {name: [snak(value)] for name, value in qualifiers.items()}
    return {"id": f"Q1${id_}", "mainsnak": snak(target), "rank": rank, "qualifiers": snaks}


@pytest.fixture
def dump(tmp_path):
    def write(*entities, name="dump.json"):
        (tmp_path / name).write_text("".join(json.dumps({"id": "Q1", **entity}) + "\n" for entity in entities))
        return tmp_path / name

    return write


def links(kg):
    return column(kg, "MATCH ()-[r]->(b) RETURN type(r) + ' ' + b.name AS link ORDER BY link")


def denials(kg):
    names = dict(column(kg, "MATCH (n:Resource) RETURN [id(n), n.name]"))
    return sorted((names[source], type_, names.get(target)) for source, type_, target in forbidden_links(kg.database))


def test_ranks(kg, cases):
    assert load(kg, cases / "10_wd_ranks.json")["stored"] == 6
    assert links(kg) == ["P190 Q900000015", "P190 Q900000016", "P6 Q900000011", "P6 Q900000012"]
    best = column(kg, "MATCH ()-[{bestRank: true}]->(b) RETURN b.name ORDER BY b.name")
    assert best == ["Q900000011", "Q900000015", "Q900000016"]
    assert column(kg, "MATCH ()-[r {rank: 'preferred'}]->() RETURN r.statementId") == ["Q900000001$s1"]
    assert denials(kg) == [("Test town", "P17", "Q900000014"), ("Test town", "P6", "Q900000013")]


def test_unknown_and_absent_values(kg, cases):
    assert load(kg, cases / "11_wd_novalue_somevalue.json")["statements"] == 6
    assert links(kg) == ["P108 Q900000020"] * 2
    ends = column(kg, "MATCH (a)-[r]->() RETURN [a.name, r.P582, r.P582_special] ORDER BY a.name")
    assert ends == [["Person one", None, "somevalue"], ["Person two", None, "novalue"]]
    assert denials(kg) == [("Person one", "P40", None), ("Person two", "P40", None)]


def test_times_and_units(kg, cases):
    assert load(kg, cases / "12_wd_times_units.json")["stored"] == 8
    rows = column(kg, "MATCH (s:_KgStatement) RETURN [s._kgObject, toString(s._kgValue)] ORDER BY s.statementId")
    assert rows == [
        ["+1987-00-00T00:00:00Z 9 Q1985727", "1987-01-01"],
        ["+1987-06-00T00:00:00Z 10 Q1985727", "1987-06-01"],
        ["-0044-00-00T00:00:00Z 9 Q1985786", "-0044-00-00T00:00:00Z"],
        ["+1700-02-29T00:00:00Z 11 Q1985786", "1700-03-11"],
        ["-4500000000-00-00T00:00:00Z 1 Q1985727", "-4500000000-00-00T00:00:00Z"],
        ["+1.80 Q11573 +1.79 +1.81", "1.8"],
        ["+180 Q174728", "180"],
        ["+180 1", "180"],
    ]
    assert sorted(column(kg, "MATCH (n:Resource) RETURN n.name")) == ["Q11573", "Q174728", "Test thing"]
    thing = column(kg, "MATCH (n {name: 'Test thing'}) RETURN n")[0]
    assert (thing["P2048"], thing["P2048_unit"]) == ([1.8, 180], [WD + "Q11573", WD + "Q174728"])
    assert sorted(thing["P585_precision"]) == [1, 9, 9, 10, 11]


def test_rdf_writes_44_bce_as_minus_43():
    assert values.time_to_rdf("-0044-00-00T00:00:00Z", 9, values.JULIAN) == "-0043-01-01T00:00:00Z"
    assert values.time_from_rdf("1700-03-11T00:00:00Z", 11, values.JULIAN) == "+1700-02-29T00:00:00Z"
    assert values.gregorian_day("+1582-10-05T00:00:00Z 11 Q1985786") == date(1582, 10, 15)


@given(st.integers(-5000, 5000).filter(bool), st.integers(1, 12), st.integers(1, 28), st.booleans())
def test_a_day_survives_the_way_through_rdf(year, month, day, julian):
    time, calendar = f"{year:+05d}-{month:02d}-{day:02d}T00:00:00Z", values.JULIAN if julian else values.GREGORIAN
    assert values.time_from_rdf(values.time_to_rdf(time, 11, calendar), 11, calendar) == time


def test_dumps_lines_and_api_replies_give_one_graph(kg, cases):
    graphs = []
    for path in sorted(cases.glob("13?_wd_*")):
        clear(kg)
        assert load(kg, path)["stored"] == 3
        graphs.append(contents(kg))
    load(kg, sorted(cases.glob("13?_wd_*")))
    assert graphs == [contents(kg)] * 3
    terms = column(kg, "MATCH ({name: 'Sample Name'})-[r:P39]->() RETURN [r.P580.year, r.P1365] ORDER BY r.P580")
    assert terms == [[2001, WD + "Q900000002"], [2010, [WD + "Q900000003", WD + "Q900000004"]]]
    assert column(kg, "MATCH (n:Resource) RETURN count(n)") == [5]


def test_a_statement_node_is_one_relationship(kg, cases):
    load(kg, cases / "14_wd_rdf_statement.ttl")
    load(kg, cases / "14_wd_rdf_statement.ttl")
    rows = column(kg, "MATCH (a)-[r]->(b) RETURN [a.name, type(r), b.name, r.P512, r.rank]")
    assert rows == [["Q900000001", "P69", "Q900000040", WD + "Q900000041", "normal"]]
    assert column(kg, "MATCH (n:Resource) RETURN count(n)") == [3]


OLD = {"labels": {"en": {"value": "Old"}}, "claims": {"P1": [claim("a", "Q2"), claim("b", "Q3"), claim("c", "Q4")]}}
NEW = {
    "labels": {"en": {"value": "New"}},
    "claims": {"P1": [claim("a", "Q2", P9="Q9"), claim("b", "Q3", "deprecated")], "P2": [claim("d", "Q5")]},
}


def test_a_later_copy_updates_and_removes_statements(kg, dump):
    load(kg, dump(OLD))
    kg.cypher("MATCH (a {name: 'Old'})-[r]->({name: 'Q2'}) SET r.mine = 1 CREATE (a)-[:P1]->(a)")
    summary = load(kg, dump(NEW))
    assert links(kg) == ["P1 New", "P1 Q2", "P2 Q5"]
    assert column(kg, "MATCH ()-[r {mine: 1}]->() RETURN r.P9") == [WD + "Q9"]
    assert (summary["relationshipsUpdated"], summary["relationshipsDeleted"]) == (1, 2)
    load(kg, dump({"labels": {"en": {"value": "Newest"}}}))
    assert links(kg) == ["P1 Newest", "P1 Q2", "P2 Q5"]
    load(kg, dump({"claims": []}), properties=["P2"])
    assert links(kg) == ["P1 Newest", "P1 Q2"]


def test_the_last_copy_in_a_file_counts(dump):
    statements, report = staged(dump(OLD, NEW))
    assert statements == staged(dump(NEW))[0]
    assert report.skipped == {"was replaced by a later copy of its entity": 3}


def test_an_older_revision_changes_nothing(kg, dump):
    load(kg, dump({**NEW, "lastrevid": 2}, {**OLD, "lastrevid": 1}))
    assert load(kg, dump({**OLD, "lastrevid": 1}))["skipped"] == 3
    assert links(kg) == ["P1 Q2", "P2 Q5"]


def test_filters(dump, cases):
    labels = {"en": {"value": "One"}, "de": {"value": "Eins"}}
    path = dump(
        {"labels": labels, "claims": {"P31": [claim("a", "Q5")], "P2": [claim("b", "Q6")]}}, {**OLD, "id": "Q7"}
    )
    statements, report = staged(path, classes=["Q5"], properties=["P2"], language="de")
    assert [statement.object for statement in statements] == [WD + "Q6", "Eins"]
    assert sorted(report.skipped.values()) == [1, 3]
    assert {"One", "Eins"} < {statement.object for statement in staged(path, languages=["all"])[0]}
    for options in {"classes": ["Q5"]}, {"properties": ["P2"]}:
        with pytest.raises(InputError, match="nothing to load"):
            staged(cases / "14_wd_rdf_statement.ttl", **options)


def test_broken_entities_and_statements(dump):
    path = dump(OLD, {"id": "Q2", "claims": {"P1": [{"mainsnak": {"snaktype": "value"}}]}}, {"id": "Q3", "claims": 5})
    with pytest.raises(InputError, match=r"dump\.json, line 2: statement 1 of Q2"):
        staged(path)
    assert staged(path, skip_invalid=True)[1].rejected == 2
    path.write_text(path.read_text()[:-10])
    with pytest.raises(InputError, match="cut short"):
        staged(path, skip_invalid=True)


def test_every_json_sample_matches_an_independent_count(data):
    paths = [path for path in (data / "wikidata-json").rglob("*") if path.is_file()]
    assert len(paths) == 18
    for path in paths:
        text = {".gz": gzip.decompress, ".bz2": bz2.decompress}.get(path.suffix, bytes)(path.read_bytes())
        assert staged(path)[1].stored == text.count(b'"mainsnak"'), path


def test_every_rdf_sample_matches_an_independent_count(data):
    for path in (data / "wikidata-rdf").iterdir():
        quads = list(ox.parse(path=path, lenient=True))
        statements, report = staged(path)
        assert report.read == len(quads)
        nodes = {quad.object.value for quad in quads if quad.predicate.value.startswith(values.PROP + "P")}
        assert sorted(statement.id for statement in statements if statement.id) == sorted(nodes)
        assert not any("/statement/" in statement.subject or "/value/" in statement.subject for statement in statements)


def test_json_and_rdf_of_one_entity_agree(data):
    """The two copies of Q42 are years apart, so only the statements that both have are compared."""
    paths = data / "wikidata-json" / "bare" / "Q42.json", data / "wikidata-rdf" / "Q42.ttl"
    old, new = ({s.id: s.triple for s in staged(path)[0] if s.id} for path in paths)
    shared = old.keys() & new.keys()
    assert len(shared) > 100
    assert sum(old[id_] == new[id_] for id_ in shared) > 0.9 * len(shared)


def test_an_export_loads_as_the_same_statements(kg, data, cases, tmp_path):
    paths = [data / "wikidata-json" / "entitydata" / "Q8646.json", cases / "11_wd_novalue_somevalue.json"]
    load(kg, paths)
    before = contents(kg)
    assert load(kg, paths)["relationshipsCreated"] == 0
    assert contents(kg) == before
    kg.export(tmp_path / "export.ttl")

    def meaning(statement):
        """RDF has no 00 for an unknown month or day."""
        return str(statement).replace("-00-00T", "-01-01T").replace("-00T", "-01T")

    assert sorted(map(meaning, staged(tmp_path / "export.ttl")[0])) == sorted(map(meaning, staged(paths)[0]))


@pytest.fixture
def turtle(tmp_path):
    def write(text):
        prefixes = {
            "wd": WD,
            "wdt": values.DIRECT,
            "p": values.PROP,
            "ps": values.PROP + "statement/",
            "s": WD + "statement/",
            "wikibase": values.WIKIBASE,
            "schema": "http://schema.org/",
            "data": "https://www.wikidata.org/wiki/Special:EntityData/",
        }
        (tmp_path / "a.ttl").write_text("".join(f"PREFIX {name}: <{iri}>\n" for name, iri in prefixes.items()) + text)
        return tmp_path / "a.ttl"

    return write


def test_page_data_and_sitelinks_follow_the_filters(turtle):
    pages = "".join(
        f"""data:Q{n} schema:about wd:Q{n} ; schema:version 7 .
        <https://{site}.wikipedia.org/wiki/A> schema:about wd:Q{n} ; schema:isPartOf <https://{site}.wikipedia.org/> .
        <https://{site}.wikipedia.org/> wikibase:wikiGroup "wikipedia" .
        wd:Q{n} schema:description "thing"@en ; wikibase:sitelinks 1 ; wdt:P2 wd:Q9 .\n"""
        for n, site in ((1, "en"), (2, "de"))
    )
    path = turtle(f"""{pages} wd:Q1 wdt:P31 wd:Q5 . wd:Q2 p:P31 s:Q2-a ; p:P3 s:Q2-cut .
        s:Q2-a ps:P31 wd:Q5 ; wikibase:rank wikibase:DeprecatedRank .
        wikibase:Dump a schema:Dataset . wdt:P2 a <a:Property> ; <a:not> [ <a:on> wdt:P2 ] .""")
    assert {s.subject.rpartition("//")[2] for s in staged(path, classes=["Q5"])[0]} == {
        "www.wikidata.org/entity/Q1",
        "www.wikidata.org/wiki/Special:EntityData/Q1",
        "en.wikipedia.org/wiki/A",
        "en.wikipedia.org/",
    }
    assert [s[:2] for s in staged(path, properties=["P2"])[0]] == [
        (WD + id_, name) for id_ in ("Q1", "Q2") for name in ("P2", "description")
    ]


def test_filters_leave_nothing_of_other_entities_in_real_files(data):
    for path in (data / "wikidata-rdf").iterdir():
        with pytest.raises(InputError, match="nothing to load"):
            staged(path, classes=["Q900000000"])
        assert all(statement.subject.startswith(WD) for statement in staged(path, properties=["P31"])[0])


def test_truthy_images_and_urls_are_values(kg, turtle, tmp_path):
    commons = "http://commons.wikimedia.org"
    path = turtle(f"""wd:Q1 wdt:P31 wd:Q5 ; wdt:P856 <https://example.org/> ;
        wdt:P18 <{commons}/wiki/Special:FilePath/Zo%C3%AB%20A+B.jpg> ; wdt:P3896 <{commons}/data/main/Data:A.map> .""")
    load(kg, path)
    assert links(kg) == ["P31 Q5"]
    found = column(kg, "MATCH (n:Resource) RETURN [n.P856, n.P18, n.P3896] ORDER BY n.name")
    assert found == [["https://example.org/", "Zoë A+B.jpg", "Data:A.map"], [None] * 3]
    assert ox.NamedNode("https://example.org/") in [quad.object for quad in exported(kg, tmp_path)]


def test_a_lexeme_is_linked_to_its_forms_and_senses(kg, dump):
    form = {"id": "L1-F1", "representations": {"de": {"value": "Bänke"}}, "grammaticalFeatures": ["Q3"]}
    sense = {"id": "L1-S1", "claims": {"P1": [claim("a", "Q4")]}}
    lexeme = {"id": "L1", "type": "lexeme", "language": "Q1", "lexicalCategory": "Q2", "claims": []}
    summary = load(kg, dump({**lexeme, "forms": [form], "senses": [sense]}))
    expected = ["P1 Q4", "grammaticalFeature Q3", "language Q1", "lexicalCategory Q2", "lexicalForm L1-F1"]
    assert links(kg) == [*expected, "sense L1-S1"]
    assert summary["links"] == summary["statements"] == 6
    assert column(kg, "MATCH ({name: 'L1'})-[:lexicalForm]->(form) RETURN form.label") == ["Bänke"]


def test_commons_files_have_the_iris_of_commons(kg, dump, tmp_path):
    statements = {"P180": [{**claim("a", "Q2", P9="M7"), "id": "M1$a"}], "P31": [{**claim("b", "Q5"), "id": "M1$b"}]}
    path = dump({"id": "M1", "type": "mediainfo", "statements": statements})
    load(kg, path, classes=["Q5"])
    commons = "https://commons.wikimedia.org/entity/"
    found = column(kg, "MATCH (a)-[r:P180]->(b) RETURN [a.uri, b.uri, r.P9, r.statementId]")
    assert found == [[commons + "M1", WD + "Q2", commons + "M7", "M1$a"]]
    kg.export(tmp_path / "export.ttl")
    assert commons + "statement/M1-a" in (tmp_path / "export.ttl").read_text()
    assert staged(tmp_path / "export.ttl")[0] == staged(path)[0]


@pytest.mark.parametrize(
    "record",
    [
        {"id": "e1", "subject": "G:1", "predicate": "related_to", "object": "M:1"},
        {"id": "P1", "name": "A product"},
        {"id": "P1", "type": "item"},
        {"id": "Q1", "type": "node", "labels": ["Person"]},
        {"id": "Q1", "labels": {"colour": "red"}},
        {"id": "7", "entities": {}},
        {"name": "a", "missing": False},
    ],
)
def test_other_json_is_no_wikidata(tmp_path, record):
    (tmp_path / "a.json").write_text(json.dumps(record))
    with pytest.raises(InputError, match="not a Wikidata entity"):
        staged(tmp_path / "a.json", format="wikidata")


def test_whole_numbers_may_be_spelled_otherwise(cases, tmp_path):
    path = cases / "12_wd_times_units.json"
    for spell in float, str:
        (tmp_path / "a.json").write_text(json.dumps(json.loads(path.read_text(), parse_int=spell)))
        assert staged(tmp_path / "a.json")[0] == staged(path)[0]
