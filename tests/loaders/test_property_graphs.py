"""Node and relationship files: neo4j-admin's, APOC's and plain tables."""

import json
import shutil
from collections import Counter
from datetime import date

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from kgplugin.errors import InputError
from kgplugin.local import offline_import
from tests.docs_examples import blocks, commands, statements
from tests.loaders.graphs import graph, write
from tests.loaders.support import clear, column, contents, load

PEOPLE_HEADER = (
    "personId:ID(Person){id-type:long},name,born:int,:LABEL,tags:string[],marks:int[],ratio:float,sizes:float[],"
    "ok:boolean,day:date,at:datetime{timezone:Europe/Berlin},local:localdatetime,clock:time,wall:localtime,"
    "span:duration,home:point{crs:WGS-84},raw:byte[],note:IGNORE\n"
)
PEOPLE = (
    '1," Ann ""A"", x",1970,Actor;Writer,b;a;b,3;1,0.1,0.1;2,true,2015-W30-2,2020-10-25T02:30,2020-01-02T03:04:05.006,'
    '21:40:32+01:00,2140,P1Y1.5M,"{latitude:55.6, longitude:12.9}",1;-2,x\n'
    '2,"two\r\nlines",,,"",,,,FALSE,2015-07,2020-06-01T12:00+02:00,,12:00,,-PT0.5S,'
    '"{x:1, y:2, z:3, crs:cartesian-3d}"\n'
    '3,"",,, a; b,"",1e3,,,2015202,2020-10-25T02:30+01:00[Europe/Berlin]\n'
)


def links(kg, key="name"):
    query = "MATCH (a)-[r]->(b) RETURN [a[$key], type(r), b[$key]] AS link ORDER BY link"
    return [" ".join(map(str, link)) for link in column(kg, query, key=key)]


def keys(kg):
    return sorted(kg.context().snapshot().graph.keys.to_pylist())


def test_the_graph_is_the_one_that_neo4j_admin_imports(kg, tmp_path):
    if not kg.server:
        pytest.skip("needs the local server's files: unset KGPLUGIN_TEST_SERVER")
    header, people, more, films, roles, likes = write(
        tmp_path,
        header_csv=PEOPLE_HEADER,
        people_csv=PEOPLE,
        more_csv="4,Zoë\n",
        films_csv=":ID(Film){label:Work},title,year:long\n1,First,1999\n2,=Second,-5\n",
        roles_csv=":START_ID(Person),roles:string[],:END_ID(Film),:TYPE\n1,A;B,1,ACTED_IN\n1,A;B,1,ACTED_IN\n2,,2,MADE\n",
        likes_csv=":START_ID(Person),:END_ID(Person),since:date\n4,4,2020-01-01\n3,1\n",
    )
    nodes = [f"Person:Entity={header},{people},{more}", f"Film:Entity={films}"]
    relationships = [roles, f"LIKES={likes}"]
    assert load(kg, [], nodes=nodes, relationships=relationships)["stored"] == 11
    ours, everything = graph(kg), contents(kg)
    again = load(kg, [], nodes=nodes, relationships=relationships)
    assert (again["conflicts"], again["differences"], contents(kg)) == (0, 0, everything)
    assert keys(kg) == ["Film:=Second", "Film:First", "Person:1", "Person:2", "Person:3", "Person:4"]
    # A copy of the graph with a further label goes through an export, so that one import checks both.
    kg.cypher("MATCH (n:Entity) SET n:Copy, n.title = replace(n.title, '=', '')")
    kg.cypher("MATCH (n:Copy) SET n.tags = CASE WHEN n.personId = 1 THEN n.tags END")
    copy, pair = graph(kg), {"nodes": tmp_path / "n.csv", "relationships": tmp_path / "r.csv"}
    assert kg.export(None, **pair)["notes"] == []
    kg.server.admin(
        *("database", "import", "full", offline_import._SCRATCH, "--overwrite-destination", "--multiline-fields=true"),
        *(f"--nodes={group}" for group in [*nodes, pair["nodes"]]),
        *(f"--relationships={group}" for group in [*relationships, pair["relationships"]]),
        f"--report-file={tmp_path / 'report'}",
    )
    kg.server.stop()
    offline_import._swap(kg.server.folder / "data", kg.database.name)
    offline_import.start_again(kg.server, kg.database)
    assert Counter(ours + copy) == Counter(graph(kg))


def test_id_spaces_keep_nodes_apart_with_no_flags(kg, cli, cases, tmp_path):
    cli("load", cases / "03c-id-spaces.csv")
    rows = "MATCH (a:Person)-[r]->(b:Film) RETURN [a.id, type(r), b.id, r.year] AS row ORDER BY row"
    expected = [["1", "ACTED_IN", "1", 1999], ["1", "ACTED_IN", "2", 2003], ["2", "DIRECTED", "1", 1999]]
    assert column(kg, rows) == expected
    assert keys(kg) == ["Film:1", "Film:2", "Person:1", "Person:2"]
    load(kg, write(tmp_path, people_csv="personId:ID(Person),name,:LABEL\n1,Ann,Person\n"))
    assert column(kg, "MATCH (a {personId: '1'})-->() RETURN a.name") == ["Ann", "Ann"]


def test_primekg(kg, cli, cases):
    cli("load", "--nodes", cases / "10-nodes.csv", "--relationships", cases / "10-edges.csv")
    assert links(kg) == [
        "Alphazol indication fever, recurring",
        "GENA protein_protein GENB",
        "GENB protein_protein GENA",
    ]
    assert column(kg, "MATCH (n:drug)-[r]->(:disease) RETURN [n.node_id, r.display_relation]") == [
        ["DB90001", "indication"]
    ]
    assert keys(kg) == list("0123")


def test_apocs_export(kg, cases, tmp_path):
    load(kg, cases / "11-nodes-and-edges.csv")
    rows = "MATCH (a:Person)-[r]->(b:Film) RETURN [a.name, type(r), r.roles, b.title, b.name] AS row ORDER BY row"
    assert column(kg, rows) == [
        ["Ann A", "ACTED_IN", ["Pilot"], "First", None],
        ["Bob B", "DIRECTED", None, "First", None],
    ]
    assert keys(kg) == ["Film:First", "Person:Ann A", "Person:Bob B"]
    before = graph(kg)
    load(kg, shutil.copy(cases / "11-nodes-and-edges.csv", tmp_path / "copy.csv"))
    assert graph(kg) == before
    # Another database's export has the same ids for other nodes.
    load(kg, write(tmp_path, other_csv="_id,_labels,born,_start,_end,_type\n1,:Person:Old,1900,,,\n2,,1900,,,\n"))
    assert column(kg, "MATCH (n {born: 1900}) RETURN [size(labels(n)), n.name] ORDER BY labels(n)") == [
        [0, None],
        [2, None],
    ]
    assert len(set(keys(kg)) - {None}) == 5


KGX_NODES = [
    {"id": "G:1", "category": ["biolink:Gene", "biolink:NamedThing"], "name": "one", "length": 7},
    {"id": "M:1", "category": ["biolink:Disease"], "name": "two", "length": None},
]
KGX_EDGES = [
    {"subject": "G:1", "predicate": "biolink:causes", "object": "M:1", "relation": "RO:1", "negated": False},
    {"subject": "M:1", "predicate": "biolink:treats", "object": "G:1", "relation": "RO:2", "negated": True},
]


@pytest.mark.parametrize("suffix", ["tsv", "jsonl", "parquet"])
def test_kgx_in_each_format(kg, tmp_path, suffix):
    paths = tmp_path / f"nodes.{suffix}", tmp_path / f"edges.{suffix}"
    for path, rows in zip(paths, (KGX_NODES, KGX_EDGES), strict=True):
        if suffix == "parquet":
            pq.write_table(pa.Table.from_pylist(rows), path)
        elif suffix == "jsonl":
            path.write_text("\n".join(map(json.dumps, rows)))
        else:
            cells = [["|".join(x) if isinstance(x, list) else str(x or "") for x in row.values()] for row in rows]
            path.write_text("\n".join(map("\t".join, [rows[0], *cells])))
    summary = load(kg, [], nodes=paths[0], relationships=paths[1])
    assert (summary["stored"], summary["skipped"]) == (3, 1)
    assert links(kg) == ["one biolink:causes two"]
    query = "MATCH (n:`biolink:Gene`:`biolink:NamedThing`)-[r]->() RETURN [n.length, properties(r)]"
    assert column(kg, query) == [[7, {"relation": "RO:1"}]]


def test_data_frames_and_keys_that_name_their_kind(kg):
    users = pd.DataFrame({"user_id": [1, 2], "joined": [date(2020, 1, 2), None], "height": [1.5, None]})
    items = pd.DataFrame({"item_id": [1, 2]})
    ratings = pd.DataFrame({"user_id": [1, 2], "item_id": [1, 1], "stars": [5, 3]})
    load(kg, [], nodes=[users, items], relationships={"RATED": ratings})
    query = "MATCH (u:User)-[r:RATED]->(i:Item) RETURN [u.user_id, u.joined.year, u.height, r.stars, i.item_id] AS row"
    assert column(kg, f"{query} ORDER BY row") == [[1, 2020, 1.5, 5, 1], [2, None, None, 3, 1]]
    assert keys(kg) == ["Item:1", "Item:2", "User:1", "User:2"]


def test_a_column_has_a_type_only_if_all_its_values_do(kg, tmp_path):
    text = "Exported today\n\nid;zip;price;p;day\na;01581;2;1e-05;2020-01-31\nb;19713;2,5;0.5;\n;;;;\n"
    (tmp_path / "n.csv").write_bytes(text.replace("a;", "ä;").encode("cp1252"))
    load(kg, [], nodes=tmp_path / "n.csv", encoding="cp1252")
    rows = column(kg, "MATCH (n:!_Kg) RETURN [n.id, n.zip, n.price, n.p, n.day.year] ORDER BY n.zip")
    assert repr(rows) == repr([["ä", "01581", 2.0, 1e-5, 2020], ["b", "19713", 2.5, 0.5, None]])


TWO_KINDS = {"user_csv": "id,name\n1,Ann\n", "item_csv": "id,name\n1,Pen\n"}


@pytest.mark.parametrize(
    ("nodes", "edges", "message", "answer"),
    [
        ("a,b\nx,Ann\ny,Pen\n", "source,target,type\nx,y,R\n", "--id-column", {"id_column": "a"}),
        ("id,kind,type\nx,A,B\ny,A,C\n", "source,target,type\nx,y,R\n", "--label-column", {"label_column": "kind"}),
        ("id,n\nx,1\ny,2\n", "a,b,type\nx,y,R\n", "--subject and --object", {"subject": "a", "object": "b"}),
        ("id,n\nx,1\ny,2\n", "source,target,type,label\nx,y,R,S\n", "--predicate", {"predicate": "type"}),
        ("id,n\nx,1\ny,2\n", "from,to,type,valid\nx,y,R,yes\ny,x,R,no\n", "valid=no", {"negated": "valid=no"}),
        ("id,n\nx,1\ny,2\n", "source,target,type\nx,y,Directed\n", "TYPE=", {"relation": "R"}),
    ],
)
def test_an_uncertain_role_is_asked_for(kg, tmp_path, nodes, edges, message, answer):
    files = dict(zip(("nodes", "relationships"), write(tmp_path, n_csv=nodes, e_csv=edges), strict=True))
    with pytest.raises(InputError, match=f"(?s)It starts:.*x \\| .*{message}"):
        kg.load([], **files)
    assert contents(kg) == []
    load(kg, [], **files, **answer)
    assert column(kg, "MATCH (a)-[:R]->(b) RETURN [coalesce(a.id, a.a), coalesce(b.id, b.a)]") == [["x", "y"]]


def test_an_id_of_two_kinds_is_asked_for(kg, tmp_path):
    users, items, edges = write(tmp_path, **TWO_KINDS, e_csv="source,target\n1,1\n")
    with pytest.raises(InputError, match="LABEL=FILE"):
        kg.load([], nodes=[users, items])
    files = {"nodes": [f"User={users}", f"Item={items}"], "relationships": f"HAS={edges}"}
    with pytest.raises(InputError, match=r"(?s)could be a Item or a User.*--subject-label"):
        kg.load([], **files)
    load(kg, [], **files, subject_label="User", object_label="Item")
    assert links(kg) == ["Ann HAS Pen"]


def test_an_end_of_a_kind_that_has_no_nodes_is_asked_for(kg, tmp_path):
    users, edges = write(tmp_path, u_csv="user_id,age\n1,5\n2,6\n", e_csv="user_id,item_id\n1,2\n")
    with pytest.raises(InputError, match="what kind of node 'item_id' names"):
        kg.load([], nodes=users, relationships=f"RATED={edges}", subject="user_id", object="item_id")


@pytest.mark.parametrize(
    ("nodes", "edges", "message"),
    [
        (":ID,born:int\n1,5\n2,x\n3,6\n", "1,3", "line 3: 'x' in column 'born' is no int"),
        (":ID,day:date\n1,\n2,2021-02-30\n3,\n", "1,3", "line 3: '2021-02-30' in column 'day' is no date"),
        (":ID,name\n1,a\n1,b\n3,c\n", "1,3", "line 3: the id '1' is also that of"),
        (":ID,name\n1,a\n2,b,c\n3,c\n", "1,3", "line 3: expected 2 fields, found 3"),
        (":ID,:LABEL\n1,A\n2,_KgRun\n3,A\n", "1,3", "line 3: the label '_KgRun' starts with the reserved"),
        (":ID\n1\n3\n", "1,3\n1,9", "line 3: no node has the end's id '9'"),
    ],
)
def test_an_invalid_row_stops_the_load_or_is_set_aside(kg, tmp_path, nodes, edges, message):
    nodes, edges = write(tmp_path, n_csv=nodes, e_csv=f":START_ID,:END_ID\n{edges}\n")
    with pytest.raises(InputError, match=message):
        kg.load([], nodes=nodes, relationships=f"R={edges}")
    assert contents(kg) == []
    summary = load(kg, [], nodes=nodes, relationships=f"R={edges}", skip_invalid=True, rejects=str(tmp_path / "r"))
    assert [summary[key] for key in ("rejected", "nodesCreated", "relationshipsCreated")] == [1, 2, 1]


def test_later_relationships_find_loaded_nodes_and_the_users_own(kg, tmp_path):
    nodes, edges = write(tmp_path, n_csv=":ID,name\n7,Ann\n", e_csv=":START_ID,:END_ID,:TYPE\n7,Mine,KNOWS\n")
    kg.cypher("CREATE (:Thing {name: 'Mine'})")
    load(kg, nodes)
    assert load(kg, edges)["nodesCreated"] == 0
    assert links(kg) == ["Ann KNOWS Mine"]


def test_the_manual(kg, cli, server, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, text in zip(("people", "films", "roles"), blocks("property-graphs.md", "csv"), strict=True):
        for folder in tmp_path, server.folder / "import":
            (folder / f"{name}.csv").write_text(text)
    for arguments in commands("property-graphs.md"):
        cli(*arguments)
    by_command = graph(kg)
    assert len(by_command) == 5
    for run in (
        lambda: exec(blocks("property-graphs.md", "python")[0], {"kg": kg}),
        lambda: kg.cypher(statements("property-graphs.md")[0]),
    ):
        clear(kg)
        run()
        assert graph(kg) == by_command
    with pytest.raises(InputError, match="import folder"):
        kg.call("load", [], nodes=[f"Person=people.csv,{tmp_path / 'people.csv'}"])


def test_a_fence_or_a_row_of_totals_is_no_node(kg, tmp_path):
    rows = "id,name,age\n1,Ann,30\n2,Bo,40\n"
    fenced, summed = write(tmp_path, fenced_csv=f"```csv\n{rows}```\n", summed_csv=f"{rows}Total,,70\n")
    with pytest.raises(InputError, match="line 4: the last row looks like the table's totals"):
        load(kg, [], nodes=[summed])
    assert load(kg, [], nodes=[fenced])["nodesCreated"] == 2


def test_marks_for_no_value_leave_a_column_its_type(kg, tmp_path):
    [towns] = write(tmp_path, towns_csv="id,people,country,note\n1,20,NA,NA\n2,NA,FR,NA\n3,#N/A,FR,NA\n")
    kg.load(nodes=[f"Town={towns}"])
    rows = column(kg, "MATCH (n:Town) RETURN [n.people, n.country, n.note] ORDER BY n.id")
    assert rows == [[20, "NA", "NA"], [None, "FR", "NA"], [None, "FR", "NA"]]
