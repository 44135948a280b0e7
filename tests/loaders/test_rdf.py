"""RDF into Neo4j and out again."""

import gzip
import json
from datetime import UTC, datetime, timedelta

import pyoxigraph as ox
import pytest
import rdflib
from hypothesis import given, settings
from hypothesis import strategies as st

from kgloaders.errors import InputError
from kgloaders.rdf import blanks
from kgplugin.store.layout import qualifier_properties
from tests.loaders.support import EX, PREFIXES, as_in_2021, canonical, clear, column, contents, exported, load, staged


@pytest.fixture
def turtle(tmp_path):
    def write(text, name="data.ttl"):
        (tmp_path / name).write_text(PREFIXES + text, encoding="utf-8")
        return tmp_path / name

    return write


def node(kg, name):
    return column(kg, "MATCH (n:Resource {uri: $uri}) RETURN properties(n)", uri=EX + name)[0]


@pytest.mark.parametrize("number", ["01", "02", "03", "04", "05", "06a", "09b"])
def test_a_case_comes_back_isomorphic_and_a_second_load_changes_nothing(kg, cases, tmp_path, number):
    path = next(cases.glob(f"{number}_*"))
    load(kg, path)
    first = contents(kg)
    assert load(kg, path)["relationshipsCreated"] == 0
    assert contents(kg) == first
    text = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
    assert canonical(exported(kg, tmp_path)) == canonical(ox.parse(text, ox.RdfFormat.TURTLE))


def test_annotations_are_properties_and_their_values_are_nodes(kg, cases):
    assert load(kg, cases / "01_annotations.ttl")["statements"] == 3
    works = column(kg, "MATCH (:Person {name: 'ada', height: 171})-[r:worksAt]->({name: 'acme'}) RETURN r")[0]
    assert (works["role"], works["confidence"]) == (EX + "engineer", 0.9)
    assert column(
        kg, "MATCH ()-[r:worksAt]->(), (s:Resource) WHERE s.uri IN r.source RETURN s.name ORDER BY s.name"
    ) == ["hrFile", "press"]
    assert column(kg, "MATCH ()-[r:type]->() RETURN r.source") == [EX + "hrFile"]
    assert column(kg, "MATCH (s:_KgStatement {_kgType: 'height'}) RETURN s.unit") == [EX + "centimetre"]
    assert qualifier_properties(kg.database) == {"role": True, "source": True, "unit": True}


def test_quoted_triples_are_no_facts(kg, cases):
    load(kg, cases / "02_quoted_not_asserted.ttl")
    assert sorted(column(kg, "MATCH ()-[r]->() RETURN type(r)")) == ["disputes", "knows"]
    assert kg.context().snapshot().graph.types == ("disputes", "knows")


def test_two_reifiers_of_one_triple_are_two_relationships(kg, cases):
    summary = load(kg, cases / "03_same_triple_twice.ttl")
    terms = column(kg, "MATCH ()-[r:chairOf]->() RETURN [r.from, r.to, r.replaces] ORDER BY r.from")
    assert terms == [[2001, 2004, EX + "bo"], [2010, 2015, EX + "cy"]]
    assert "RDF 1.2" in summary["notes"][0]


def test_literals_are_native_where_they_fit(kg, cases):
    summary = load(kg, [cases / "04_values_and_languages.ttl", cases / "05_datatypes.ttl"])
    town, x = node(kg, "town"), node(kg, "x")
    assert (town["name"], len(town["name_value"]), town["contact"]) == ("River Town", 5, "desk@en")
    assert sorted(town["code"]) == ["007", "7", "7", "7.5"]
    assert (x["big"], x["price"]) == ("92233720368547758080", "0.10000000000000000001")
    assert (x["year"], x["flag"], x["count"]) == (-43, True, "twelve")
    assert x["seen"].to_native() == datetime(2021, 3, 3, 23, 36, 7, 123456, UTC)
    assert x["seen"].utcoffset() == timedelta(hours=5.5)
    assert summary["warnings"] == {"a value that is no valid xsd:integer was kept as written": 1}


def test_other_languages_can_be_skipped(cases):
    statements, report = staged(cases / "04_values_and_languages.ttl", languages=["de"], language="de")
    assert [statement.object for statement in statements if statement.predicate == "name"] == [
        "Flussstadt",
        "Rivertown",
    ]
    assert report.skipped == {"is in another language": 3}


def test_every_kind_of_native_value_survives(kg, turtle, tmp_path):
    values = {
        "date": ["2020-02-29", "2020-02-30", "-0044-03-15", "2020-01-01+02:00"],
        "dateTime": ["2020-01-01T00:00:00Z", "2020-01-01T10:00:00.123456789", "2020-01-01T24:00:00"],
        "time": ["10:00:00", "10:00:00.5-05:00"],
        "duration": ["P1Y2M3DT4H5M6.7S", "-P1D", "PT36H"],
        "double": ["INF", "NaN", "-0.0", "1e3"],
        "string": ["", "a\\u0000b", "`\\\\u0060"],
    }
    literals = [f'"{text}"^^<http://www.w3.org/2001/XMLSchema#{kind}>' for kind in values for text in values[kind]]
    lines = [f":s :p{i} {value} ; :q :o {{| :p{i} {value} |}} ." for i, value in enumerate(literals)]
    path = turtle("\n".join([*lines, f":s :dates {literals[0]}, {literals[3]} ; :all {', '.join(literals)} ."]))
    load(kg, path)
    assert [day.year for day in node(kg, "s")["dates"]] == [2020, 2020]
    assert canonical(exported(kg, tmp_path)) == canonical(ox.parse(path=path))


def test_blank_nodes_belong_to_their_document(kg, cases):
    parts = [cases / "06a_blank.nt", cases / "06b_blank.nt"]
    load(kg, parts)
    load(kg, parts[0])
    assert column(kg, "MATCH ({name: 'ada'})-->()-->(city) RETURN city.name") == ["northtown"]
    sizes = "MATCH (n:Resource) WHERE n.uri STARTS WITH '_:' RETURN [count(n), COUNT { ()-->() }]"
    assert column(kg, sizes) == [[2, 4]]
    clear(kg)
    for part in parts:
        load(kg, part, dump="streets")
    assert column(kg, sizes) == [[1, 4]]


def test_anonymous_nodes_get_the_same_keys_each_time_even_when_spilled(turtle, monkeypatch):
    path = turtle(":a :p [ :q (1 2 3 [ :r [] ]) ; :last 4 ] .")
    first = staged(path)[0]
    monkeypatch.setattr(blanks, "_HELD", 2)
    assert staged(path)[0] == first


def test_odd_iris(kg, cases, tmp_path):
    with pytest.raises(InputError, match=r"07_odd_iris\.nt, line 5"):
        load(kg, cases / "07_odd_iris.nt")
    summary = load(kg, cases / "07_odd_iris.nt", skip_invalid=True, rejects=str(tmp_path / "rejects"))
    assert [json.loads(line)["line"] for line in (tmp_path / "rejects").read_text().splitlines()] == [5, 6, 7]
    assert summary["relations"] == {"p": 2, "knows": 1, "two__knows": 1, "rel": 1}
    assert {"Acme_Inc.", "caf%C3%A9", "café"} < set(column(kg, "MATCH (n:Resource) RETURN n.name"))


def test_a_name_is_stable_across_loads(kg, turtle):
    load(kg, turtle("<http://z.org/people/knows> <http://z.org/people/knows> :b ."))
    load(kg, turtle(":a <http://xmlns.com/foaf/0.1/knows> :b ; <http://z.org/people/knows> :c ; :_kgId :d ; a :_Kg ."))
    types = column(kg, "MATCH (:example___Kg {name: 'a'})-[r]->(b) RETURN type(r) ORDER BY b.name")
    assert types == ["type", "foaf__knows", "knows", "example___kgId"]


def test_a_broken_line_stops_the_load_or_is_set_aside(kg, cases, tmp_path, monkeypatch):
    with pytest.raises(InputError, match=r"08_broken_middle\.nt, line 3"):
        load(kg, [cases / "01_annotations.ttl", cases / "08_broken_middle.nt"])
    assert contents(kg) == []
    monkeypatch.chdir(tmp_path)
    summary = load(kg, cases / "08_broken_middle.nt", skip_invalid=True)
    assert (summary["stored"], summary["rejected"]) == (4, 1)
    assert "never closed" in json.loads((tmp_path / summary["rejectsFile"]).read_text())["record"]


@pytest.mark.parametrize(("name", "cause"), [("09a_truncated.nt.gz", "cut short"), ("09c_web_page.ttl", "HTML")])
def test_damaged_files_are_refused_even_when_lenient(cases, name, cause):
    with pytest.raises(InputError, match=cause):
        staged(cases / name, skip_invalid=True)


def test_turtle_goes_on_after_a_broken_statement(turtle):
    statements, report = staged(turtle(":a :p :b .\n:b :p nowhere:c .\n:c :p :d .\n"), skip_invalid=True)
    assert [statement.subject for statement in statements] == [EX + "a", EX + "c"]
    assert "line 3" in report.first_rejects[0]
    with pytest.raises(InputError, match="cut short"):
        staged(turtle(":a :p :b .\n:b :p"), skip_invalid=True)


TWO_LINES = ":a :p :b . << :a :p :b >> :from 1 . << :a :p :b >> :note 'about ~ 2' ."


@pytest.mark.parametrize(
    ("text", "name", "options", "count"),
    [
        (TWO_LINES, "old.ttl", {}, 1),
        (TWO_LINES, "old.ttl", {"reifiers": "distinct"}, 2),
        ('VERSION "1.2"\n' + TWO_LINES, "new.ttl", {}, 2),
        (":a :p :b {| :from 1 |} . :a :p :b {| :from 1 |} .", "new.ttl", {}, 2),
        (":a :p :b {| :from 1 |} . :a :p :b {| :to 2 |} .", "old.ttls", {}, 1),
    ],
)
def test_which_generation_a_file_is_read_as(turtle, text, name, options, count):
    statements, report = staged(turtle(text, name), **options)
    assert [statement.is_link for statement in statements] == [True] * count
    assert ("2021" if count == 1 else "RDF 1.2") in report.notes[0]


def test_n_quads_star(tmp_path):
    line = '<< <a:s> <a:p> "x y"@en >> <a:{}> <<_:b<a:p><a:o>>> <a:g> . # comment\n'
    (tmp_path / "star.nq").write_text(line.format("q") + line.format("r"))
    statements, report = staged(tmp_path / "star.nq")
    assert report.stored == 2
    assert [(len(s.details().qualifiers), s.graph) for s in statements if s.datatype] == [(2, "a:g")]


def test_classic_reification(kg, turtle, tmp_path):
    path = turtle(""":a :p :b .
        :r a rdf:Statement ; rdf:subject :a ; rdf:predicate :p ; rdf:object :b ; :since 2001 ; :confidence 0.5 .
        [] rdf:subject :a ; rdf:predicate :p ; rdf:object :c ; :since 2002 .
        :half rdf:subject :a .""")
    load(kg, path)
    assert column(kg, "MATCH ()-[r:p]->(b) RETURN [b.name, r.since, r.confidence]") == [["b", 2001, 0.5]]
    assert canonical(exported(kg, tmp_path)) == canonical(ox.parse(path=path))


def test_the_confidence_predicate_can_be_chosen(turtle):
    path = turtle(":a :p :b {| :score 0.25 ; :confidence 85 |} .")
    (default,), report = staged(path)
    assert default.confidence is None
    assert "not a number from 0 to 1" in next(iter(report.warnings))
    assert staged(path, confidence=EX + "score")[0][0].confidence == 0.25


def test_facts_and_their_annotations_may_come_in_any_order(kg, turtle):
    parts = [
        turtle(":a :p :b ; :height 2 .", "facts.ttl"),
        turtle("<< :a :p :b ~ :r >> :since 2001 . << :a :height 2 >> :unit :m .", "meta.ttl"),
        turtle("<< :a :p :b ~ :r >> :confidence 0.5 .", "more.ttl"),
    ]
    load(kg, parts)
    together = contents(kg)
    assert column(kg, "MATCH (a)-[r]->() RETURN [a.height, r.since, r.confidence]") == [[2, 2001, 0.5]]
    for order in parts, parts[::-1]:
        clear(kg)
        for part in order:
            load(kg, part)
        assert [row for row in contents(kg) if "Layout" not in row] == [row for row in together if "Layout" not in row]


def test_an_edited_file_repeats_no_annotated_statement_and_keeps_the_users_properties(kg, turtle):
    load(kg, turtle(":a :p :b {| :q 1 |} . :a :p :c ."))
    kg.cypher("MATCH ()-[r]->() SET r.mine = true")
    load(kg, turtle(":a :p :b {| :q 1 |} . :a :p :c {| :q 2 |} ."))
    assert column(kg, "MATCH ()-[r]->() RETURN [r.q, r.mine] ORDER BY r.q") == [[1, True], [2, True]]


def test_an_rdflib_graph_loads_directly():
    text = PREFIXES + ":a :p [ :q 'x'@en, 5 ] ."
    first, second = (staged(rdflib.Graph().parse(data=text))[0] for _ in range(2))
    assert first == second
    assert sorted(statement.datatype or "" for statement in first) == ["", "@en", "integer"]
    dataset = rdflib.Dataset().parse(data=PREFIXES + ":a :p :b . :g { :a :p :b }", format="trig")
    assert [statement.graph for statement in staged(dataset)[0]] == [EX + "g", None]


def test_parsing_reads_no_other_file(tmp_path):
    (tmp_path / "context.jsonld").write_text('{"@context": {"p": "http://example.org/p"}}')
    (tmp_path / "a.jsonld").write_text('{"@context": "context.jsonld", "@id": "http://example.org/a", "p": 1}')
    with pytest.raises(InputError, match="nothing is fetched"):
        staged(tmp_path / "a.jsonld")
    (tmp_path / "a.rdf").write_text(f"""<!DOCTYPE r [<!ENTITY x SYSTEM "{(tmp_path / "context.jsonld").as_uri()}">]>
        <rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">
        <rdf:Description><rdf:value>&x;</rdf:value></rdf:Description></rdf:RDF>""")
    with pytest.raises(InputError, match=r"a\.rdf"):
        staged(tmp_path / "a.rdf")


@pytest.mark.parametrize("suffix", ["nt", "ttl"])
def test_what_real_dumps_hold_loads_by_default(tmp_path, suffix):
    path = tmp_path / f"dump.{suffix}"
    path.write_text("""<http://dbpedia.org/resource/A> <a:p> <http://example.org/juice100%> .
        <http://dbpedia.org/resource/A> <a:p> "x"^^<http://www.w3.org/1999/02/22-rdf-syntax-ns#langString> .
        <a:s> <a:p> "y"@zh-classical .\n""")
    statements, report = staged(path)
    assert (len(statements), report.warnings.total()) == (3, 2)
    path.write_text(path.read_text() + "<a:s> <a:p> <http://example.org/juice99%> .\n")
    with pytest.raises(InputError, match="line 4"):
        staged(path)


@pytest.mark.parametrize("folder", ["rdf-star", "rdf-plain"])
def test_real_files_come_back_isomorphic(kg, data, tmp_path, folder):
    for path in sorted((data / folder).iterdir()):
        if path.name == "beatles.ttls":
            with pytest.raises(InputError, match="line 14: The prefix xsd: has not been declared"):
                load(kg, path)
            continue
        suffix = path.name.removesuffix(".gz").rpartition(".")[2].replace("nt", "ttl")
        text = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
        quads = list(ox.parse(text, ox.RdfFormat.from_extension(suffix), base_iri=path.absolute().as_uri()))
        summary = load(kg, path)
        assert summary["read"] == sum(not isinstance(quad.object, ox.Triple) for quad in quads)
        assert canonical(exported(kg, tmp_path)) == canonical(as_in_2021(quads))
        clear(kg)


nodes = st.sampled_from([*map(ox.NamedNode, [EX + "a", EX + "b", EX + "r"]), ox.BlankNode("x"), ox.BlankNode("y")])
rdf = "http://www.w3.org/1999/02/22-rdf-syntax-ns#"
predicates = st.sampled_from([EX + "p", EX + "name", EX + "uri", EX + "confidence", rdf + "type"]).map(ox.NamedNode)
literals = st.sampled_from([ox.Literal(0.5), ox.Literal(1), ox.Literal("1"), ox.Literal("a", language="en")])
triple_terms = st.recursive(
    st.builds(ox.Triple, nodes, predicates, nodes | literals),
    lambda inner: st.builds(ox.Triple, nodes, predicates, inner),
    max_leaves=2,
)
graphs = st.sampled_from([None, None, None, ox.NamedNode(EX + "g"), ox.BlankNode("x")])
quads = st.builds(ox.Quad, nodes, predicates, nodes | literals | triple_terms, graphs) | st.builds(
    ox.Quad, nodes, st.just(ox.NamedNode(rdf + "reifies")), triple_terms, graphs
)


@settings(max_examples=25)
@given(st.lists(quads, min_size=6, max_size=25), st.booleans())
def test_any_dataset_comes_back_isomorphic(kg, tmp_path, dataset, asserts):
    reified = [ox.Quad(*quad.object, quad.graph_name) for quad in dataset if isinstance(quad.object, ox.Triple)]
    dataset = dataset + reified * asserts
    clear(kg)
    ox.serialize(dataset, tmp_path / "any.nq")
    load(kg, tmp_path / "any.nq")
    assert canonical(exported(kg, tmp_path)) == canonical(dataset)
