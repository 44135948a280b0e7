"""OWL's annotated axioms, encodings, and JSON-LD's remote contexts."""

import gzip
import json

import pyoxigraph as ox
import pytest

from kgloaders.errors import InputError
from kgloaders.rdf import contexts
from tests.loaders.support import EX, PREFIXES, canonical, column, contents, exported, load, staged

OWL = PREFIXES + "@prefix owl: <http://www.w3.org/2002/07/owl#> .\n"
SCHEMA = {"@context": {"@vocab": "http://schema.org/"}}


@pytest.fixture
def write(tmp_path):
    def write(name, content):
        (tmp_path / name).write_text(content if isinstance(content, str) else json.dumps(content), encoding="utf-8")
        return tmp_path / name

    return write


def test_an_axioms_annotations_are_on_its_link(kg, cases, tmp_path):
    path = cases / "13-annotated-axiom.owl"
    load(kg, path)
    first = contents(kg)
    link = "MATCH ({name: 'leaf'})-[r:subClassOf]->({name: 'Organ'}) RETURN [r.confidence, r.source]"
    assert column(kg, link) == [[0.8, "REF:1"]]
    assert column(kg, "MATCH (n:Axiom) RETURN n") == []
    load(kg, path)
    assert contents(kg) == first
    assert canonical(exported(kg, tmp_path)) == canonical(ox.parse(path=path, format=ox.RdfFormat.RDF_XML))


def axiom(target, source):
    roles = f"owl:annotatedSource :a ; owl:annotatedProperty :p ; owl:annotatedTarget {target}"
    return f"[] a owl:Axiom ; {roles} ; :source '{source}' .\n"


def test_axioms_on_values_and_on_copied_class_expressions(write):
    def some(name):
        return f"[ owl:onProperty :part ; owl:someValuesFrom [ owl:unionOf (:x :{name}) ] ]"

    facts = f":a :p 'text', {some('y')}, {some('z')} .\n"
    statements, report = staged(write("a.ttl", OWL + facts + axiom("'text'", 1) + axiom(some("z"), 2) + axiom(":b", 3)))
    by_source = {s.details().qualifiers[0][1]: s for s in statements if s.detail}
    assert [by_source[source].asserted for source in "123"] == [True, True, False]
    assert report.skipped == {"repeats an earlier record": 7}
    objects = {(s.subject, s.predicate): s.object for s in statements}
    node = by_source["2"].object
    for step in "someValuesFrom", "unionOf", "rest", "first":
        node = objects[node, step]
    assert node == EX + "z"


@pytest.mark.parametrize(
    ("encoding", "name"), [("ISO-8859-1", "Zoë"), ("windows-1252", "Zoë €"), ("UTF-16", "Zoë"), ("Shift_JIS", "東京")]
)
def test_rdf_xml_is_read_in_its_declared_encoding(cases, tmp_path, encoding, name):
    path = cases / "14a-declared-latin1.rdf"
    assert [statement.object for statement in staged(path)[0] if statement.datatype] == ["Zoe"]
    text = path.read_text().replace("ISO-8859-1", encoding).replace("Zoe", name)
    (tmp_path / "a.owl.gz").write_bytes(gzip.compress(text.encode(encoding)))
    statements, report = staged(tmp_path / "a.owl.gz")
    assert ([statement.object for statement in statements if statement.datatype], report.stored) == ([name], 3)


def test_rdf_xml_that_is_cut_short(cases, write):
    with pytest.raises(InputError, match="cut short"):
        staged(write("a.rdf", (cases / "14a-declared-latin1.rdf").read_text().replace("</rdf:RDF>", "")))


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.ttl", '<a:s> <a:p> "Köln" .'),
        ("a.nt", '<a:s> <a:p> "Köln" .'),
        ("a.jsonld", '{"@id": "a:s", "a:p": "Köln"}'),
        ("a.rdf", '<a:C xmlns:a="a:"><a:p>Köln</a:p></a:C>'),
        ("a.json", '{"id": "Q1", "type": "item", "labels": {"en": {"value": "Köln"}}}'),
    ],
)
def test_an_encoding_is_given_and_never_guessed(tmp_path, name, text):
    for encoding in "utf-16", "cp1252":
        (tmp_path / name).write_text(text, encoding=encoding)
        assert "Köln" in [statement.object for statement in staged(tmp_path / name, encoding=encoding)[0]]
    with pytest.raises(InputError, match=r"not UTF-8 text.*--encoding"):
        staged(tmp_path / name)
    for unknown in "klingon", "zlib":
        with pytest.raises(InputError, match="not a known text encoding"):
            staged(tmp_path / name, encoding=unknown)


def test_a_local_context_stands_for_a_remote_one(cases, write):
    path, context = cases / "15-well-known-context.jsonld", write("schema.jsonld", SCHEMA)
    with pytest.raises(InputError, match=r"nothing is fetched.*--context"):
        staged(path)
    for entry in str(context), f"http://schema.org/={context}":
        statements, report = staged(path, context=[entry])
        assert report.stored == 5
        assert {s.object for s in statements if s.predicate == "name"} == {"A Book", "Ann A"}
    with pytest.raises(InputError, match=r"remote @context 'https://schema\.org'"):
        staged(path, context=[f"https://example.org/other={context}"])


def test_contexts_in_lists_imports_and_other_contexts(write):
    scoped = {"@id": "a:q", "@context": "urn:two"}
    one = write("one.json", {"@context": {"@version": 1.1, "p": "a:p", "q": scoped}})
    two = write("two.json", {"@context": ["urn:three"]})
    three = write("three.json", {"@context": {"r": "a:r"}})
    literal = {"@type": "@json", "@value": {"@context": "urn:none"}}
    path = write("a.jsonld", {"@context": [{"@import": "urn:one"}], "@id": "a:s", "p": literal, "q": {"r": 1}})
    statements, _ = staged(path, context=[f"urn:one={one}", f"urn:two={two}", f"urn:three={three}"])
    assert sorted(statement.predicate for statement in statements) == ["p", "q", "r"]
    with pytest.raises(InputError, match="remote @context 'urn:two'"):
        staged(path, context=[str(one)])
    with pytest.raises(InputError, match="includes itself"):
        staged(path, context=[f"urn:one={one}", f"urn:two={two}", f"urn:three={two}"])


def test_a_context_that_every_record_names_is_read_once(write, monkeypatch):
    monkeypatch.setattr(contexts, "MAX_CONTEXT_BYTES", 100)
    given = [str(write("schema.jsonld", SCHEMA))]
    records = [{"@context": "https://schema.org", "@id": f"a:{number}", "name": "x"} for number in range(9)]
    assert staged(write("a.jsonld", records), context=given)[1].stored == 9
    assert staged(write("a.jsonld", {"@id": "a:s", "name": "x"}), context=given)[1].stored == 1
    with pytest.raises(InputError, match="limit"):
        staged(write("a.jsonld", {"@graph": records}), context=given)


def test_the_procedure_takes_contexts_only_from_the_import_folder(kg, server, cases, write):
    folder, outside = server.folder / "import", write("schema.jsonld", SCHEMA)
    (folder / "book.jsonld").write_text((cases / "15-well-known-context.jsonld").read_text())
    (folder / "schema.jsonld").write_text(outside.read_text())
    (folder / "link.jsonld").unlink(missing_ok=True)
    (folder / "link.jsonld").symlink_to(outside)

    def run(entry):
        return kg.wait(kg.call("load", "book.jsonld", context=[entry])[0]["jobId"])

    for entry in str(outside), "https://schema.org=link.jsonld":
        with pytest.raises(InputError, match="import folder"):
            run(entry)
    assert run("https://schema.org=schema.jsonld")["stored"] == 5
