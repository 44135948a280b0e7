"""The W3C suites for RDF 1.1, RDF 1.2 and 2021's RDF-star.

Most tests share one load, each in named graphs of its own. With KGPLUGIN_W3C_APART=1 each gets an empty database.
"""

import os
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote, urlparse

import pyarrow as pa
import pyoxigraph as ox
import pytest

from kgloaders.errors import InputError
from kgloaders.formats import format_of
from kgloaders.options import ReadOptions
from kgloaders.rdf.documents import read_rdf
from kgloaders.rdf.sink import Sink
from kgloaders.source import Source
from kgloaders.staging import Staging
from tests.loaders.support import as_in_2021, canonical, clear, exported, load

_QUOTING = "reified-syntax-1", "reified-syntax-2", "reified-syntax-3", "syntax-09"
# Negative tests that load, as docs/loading.md explains.
ACCEPTED = {
    # Valid in 2021's N-Triples-star and N-Quads-star.
    *(f"tests/rdf12/rdf-n-triples/syntax/ntriples12-bad-{name}.nt" for name in _QUOTING),
    *(f"tests/rdf12/rdf-n-quads/syntax/nquads12-bad-{name}.nq" for name in _QUOTING),
    # Valid in RDF 1.2.
    "star-cg/turtle/syntax/turtle-star-syntax-bad-02.ttl",
    "star-cg/trig/syntax/trig-star-syntax-bad-02.trig",
}
_MANIFEST = """
PREFIX mf: <http://www.w3.org/2001/sw/DataAccess/tests/test-manifest#>
PREFIX rdf: <http://www.w3.org/1999/02/22-rdf-syntax-ns#>
SELECT ?kind ?action ?result ?base {
    ?manifest mf:entries/rdf:rest*/rdf:first ?test . ?test a ?kind ; mf:action ?action
    OPTIONAL { ?test mf:result ?result } OPTIONAL { ?manifest mf:assumedTestBase ?base }
} ORDER BY ?action"""


class Case(NamedTuple):
    source: Source
    negative: bool
    result: Path | None

    def expected(self):
        if "star-cg" in self.source.name:
            return (
                as_in_2021(ox.parse(path=self.result, format=ox.RdfFormat.TRIG))
                if self.result.suffix == ".nt"
                else as_in_2021(star_quads(self.result))
            )
        return list(ox.parse(path=self.result, format=ox.RdfFormat.N_QUADS))


def star_quads(path):
    """The parser reads no N-Quads-star, but in these files a graph name is the last IRI of a line."""
    lines = (line.rstrip(" .").rsplit(" ", 1) for line in path.read_text().splitlines() if line.strip())
    return ox.parse("\n".join(f"{graph} {{ {triple} }}" for triple, graph in lines), ox.RdfFormat.TRIG)


@pytest.fixture(scope="module")
def suite(data):
    def path(iri):
        return Path(unquote(urlparse(iri.value).path))

    found = []
    for manifest in sorted(data.glob("w3c-*/**/manifest.ttl")):
        store = ox.Store()
        store.load(path=manifest, base_iri=manifest.absolute().as_uri(), lenient=True)
        for kind, action, result, base in store.query(_MANIFEST):
            file = path(action)
            iri = base.value + file.relative_to(manifest.absolute().parent).as_posix() if base else action.value
            source = Source(file.relative_to(data.absolute()).as_posix(), file, iri)
            found.append(Case(source, "Negative" in kind.value, result and path(result)))
    assert len(found) > 1400
    return found


def test_negative_tests_are_refused(suite):
    accepted = set()
    with Staging(ReadOptions()) as staging:
        for case in (case for case in suite if case.negative):
            try:
                read_rdf(case.source, format_of(case.source, None), 0, staging)
                accepted.add(case.source.name.removeprefix("w3c-rdf-"))
            except InputError as error:
                assert case.source.name in str(error)
    assert accepted == ACCEPTED


def test_positive_tests_load_and_come_back_isomorphic(suite, kg, tmp_path, monkeypatch):
    cases = [case for case in suite if not case.negative]
    expected = {case: case.expected() for case in cases if case.result}
    apart = [
        case
        for case in cases
        if "KGPLUGIN_W3C_APART" in os.environ
        or any(isinstance(quad.graph_name, ox.BlankNode) for quad in expected.get(case, ()))
    ]
    actual = {}
    for case in apart:
        load(kg, case.source)
        actual[case] = exported(kg, tmp_path)
        clear(kg)
    together = [case for case in cases if case not in actual]
    actual |= load_together(together, kg, tmp_path, monkeypatch)
    assert [case.source.name for case in expected if canonical(actual[case]) != canonical(expected[case])] == []


def load_together(cases, kg, folder, monkeypatch):
    """Each graph's name is prefixed with its test's number on the way in, and the export is split by it."""
    add, add_table = Sink.add, Sink.add_table
    numbers = {case.source.name: number for number, case in enumerate(cases)}

    def tag(sink, graph=None):
        return f"urn:test:{numbers[sink.source.name]}:{graph.value if isinstance(graph, ox.NamedNode) else ''}"

    def add_tagged(sink, quads, **flags):
        add(sink, (ox.Quad(*quad.triple, ox.NamedNode(tag(sink, quad.graph_name))) for quad in quads), **flags)

    def add_table_tagged(sink, table):
        add_table(sink, table.set_column(4, "graph", table["graph"].fill_null(pa.scalar(tag(sink)))))

    monkeypatch.setattr(Sink, "add", add_tagged)
    monkeypatch.setattr(Sink, "add_table", add_table_tagged)
    load(kg, [case.source for case in cases])
    by_number = defaultdict(list)
    for quad in exported(kg, folder):
        number, graph = quad.graph_name.value.split(":", 3)[2:]
        by_number[int(number)].append(ox.Quad(*quad.triple, ox.NamedNode(graph) if graph else None))
    return {case: by_number[number] for number, case in enumerate(cases)}
