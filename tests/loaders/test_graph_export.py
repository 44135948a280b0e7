"""Any graph exports to a node and a relationship file, and comes back equal."""

import csv
from datetime import timedelta

import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from kgloaders.natives import Constructed
from kgplugin.errors import InputError
from kgplugin.store.statements import as_parameters, set_constructed
from tests.loaders.graphs import graph
from tests.loaders.support import clear, column, load

TEXT = st.text(" a;,\"'\n\r\t=-\\é😀:{", max_size=5) | st.sampled_from(["007", "true", "'=x", "[1]", "\0"])
NAMES = st.sampled_from(["name", "id", "a b", "x:int", "é(1)", "=f", " lead", "a;b"])
DAYS = st.dates().map(str)
CLOCKS = st.times().map(str) | st.just("01:02:03.000000004")
OFFSETS = st.sampled_from(["Z", "+01:00", "-09:30"])
DEGREES = st.floats(-90, 90).map(repr)


def built(function, *parts):
    return st.tuples(*(st.just(x) if isinstance(x, str) else x for x in parts)).map(
        lambda texts: Constructed(function, "".join(texts))
    )


SCALARS = [
    TEXT,
    st.integers(-(2**63), 2**63 - 1),
    st.floats(),
    st.booleans(),
    built("date", DAYS),
    built("localtime", CLOCKS),
    built("time", CLOCKS, OFFSETS),
    built("localdatetime", DAYS, "T", CLOCKS),
    built("datetime", st.sampled_from(["1999-12-31", "2020-10-25"]), "T", CLOCKS, OFFSETS | st.just("[Europe/Berlin]")),
    built("duration", "P-14M3DT", st.timedeltas(timedelta(-2), timedelta(2)).map(lambda x: f"{x.total_seconds():f}S")),
    built("coordinates", st.sampled_from(["4326 ", "7203 "]), DEGREES, " ", DEGREES),
    built("coordinates", "9157 1.0 2.0 ", DEGREES),
]
VALUES = st.one_of(*SCALARS, *(st.lists(scalar, max_size=3) for scalar in SCALARS[:-2]), st.binary(max_size=3))
PROPERTIES = st.dictionaries(NAMES, VALUES, max_size=4)
NODES = st.lists(st.tuples(st.sets(NAMES | st.just("Person"), max_size=2), PROPERTIES), min_size=6, max_size=12)
LINKS = st.lists(
    st.tuples(st.integers(0, 5), NAMES, st.integers(0, 5), PROPERTIES, st.integers(1, 2)), min_size=8, max_size=12
)
SET = f"SET x += $plain {set_constructed('x', '$constructed')}"


def create(kg, nodes, links):
    def run(query, properties, **more):
        plain, constructed = as_parameters(properties)
        return column(kg, f"CYPHER 5 {query} {SET} RETURN id(x)", plain=plain, constructed=constructed, **more)[0]

    ids = [run("CREATE (x) SET x:$($labels)", properties, labels=list(labels)) for labels, properties in nodes]
    for start, type_, end, properties, copies in links:
        for _ in range(copies):
            query = "MATCH (a), (b) WHERE id(a) = $a AND id(b) = $b CREATE (a)-[x:$($type)]->(b)"
            run(query, properties, a=ids[start % len(ids)], b=ids[end % len(ids)], type=type_)


@settings(max_examples=6, phases=[Phase.generate])
@given(NODES, LINKS, st.sampled_from(["csv", "tsv.gz", "parquet"]))
def test_any_graph_comes_back_equal(client, tmp_path_factory, nodes, links, suffix):
    clear(client)
    create(client, nodes, links)
    before, folder = graph(client), tmp_path_factory.mktemp("pair")
    files = {"nodes": folder / f"nodes.{suffix}", "relationships": folder / f"relationships.{suffix}"}
    client.export(None, **files)
    clear(client)
    load(client, [], **files)
    assert graph(client) == before
    again = load(client, [], **files, replace=True)
    assert (again["conflicts"], graph(client)) == (0, before)


def test_the_files_have_the_graphs_own_keys_and_facts(kg, cli, tmp_path):
    kg.cypher("""CREATE (a:Person {name: 'Ann', phone: '+1 2'})-[:SAW {at: [2, 1]}]->(b:Film {title: 'One'}),
        (a)-[:PREDICTED {type: 'MADE', _kgRun: 'r'}]->(b), (:_Kg:_KgRun {run: 'r'})""")
    files = "--nodes", tmp_path / "n.csv", "--relationships", tmp_path / "r.csv"
    assert "Wrote 2 nodes and 1 relationships" in cli("export", *files).output
    rows = [sorted(csv.reader(path.read_text().splitlines())) for path in files[1::2]]
    assert rows[0] == [
        [":ID", ":LABEL", "_kgKey:IGNORE", "name:string", "phone:string", "title:string", "_kgExact:IGNORE"],
        ["Film:One", "Film", "title", "", "", "One", ""],
        ["Person:Ann", "Person", "name", "Ann", "'+1 2", "", ""],
    ]
    assert rows[1][1:] == [["Person:Ann", "Film:One", "SAW", "2;1", ""]]
    before = graph(kg)
    cli("load", *files[1::2])
    assert graph(kg) == before
    with pytest.raises(InputError, match="only as RDF"):
        kg.export(None, nodes=files[1], relationships=files[3], predictions=True)
