"""Loading over existing data: the user's edits, new versions of a source, loads at once and interrupts."""

import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

import kgplugin
from kgplugin.errors import Cancelled, InputError
from kgplugin.local import offline_import
from kgplugin.progress import Progress
from kgplugin.store.loading import nodes as node_writer
from kgplugin.store.loading import relationships as relationship_writer
from tests.docs_examples import statements
from tests.loaders.graphs import graph, write
from tests.loaders.support import EX, PREFIXES, clear, column, load
from tests.support import everything, wipe

# Two versions of a source, in each kind of file.
VERSIONS = {
    "table": [
        {"a_csv": "head,relation,tail,confidence,year\na,p,b,0.9,1\na,p,c,0.5,1\nb,q,gone,,\nc,p,a,,2\n"},
        {"a_csv": "head,relation,tail,confidence,year\na,p,b,0.4,1\na,p,c,0.5,1\nc,p,a,,3\nc,q,new,,\n"},
    ],
    "rdf": [
        {"a_ttl": PREFIXES + ":a a :C ; :label 'A' ; :n 1, 2 ; :p :b {| :confidence 0.9 ; :by :x |}, [ :v 1 ], :c ."},
        {"a_ttl": PREFIXES + ":a a :D ; :label 'B' ; :n 2 ; :p :b {| :confidence 0.4 |} . << :a :p :c >> :by :y ."},
    ],
    "graph": [
        {
            "n_csv": "id:ID,:LABEL,name,day:date\na,C,A,2020-01-01\nb,C,B,\ngone,C,,\n",
            "r_csv": ":START_ID,:END_ID,:TYPE,n:int\na,b,p,1\na,b,p,1\na,b,p,2\nb,gone,q,\n",
        },
        {
            "n_csv": "id:ID,:LABEL,name,day:date\na,D,Z,\nb,C,B,2021-01-01\nnew,C,,\n",
            "r_csv": ":START_ID,:END_ID,:TYPE,n:int\na,b,p,1\na,b,p,3\nb,new,q,\n",
        },
    ],
    "apoc": [
        {"a_csv": "_id,_labels,name,_start,_end,_type\n0,:C,A,,,\n1,:C,B,,,\n2,,C,,,\n,,,0,1,p\n,,,0,2,p\n"},
        {"a_csv": "_id,_labels,name,_start,_end,_type\n0,:D,A,,,\n1,:C,Z,,,\n,,,0,1,p\n,,,1,0,p\n"},
    ],
}


@pytest.mark.parametrize("kind", VERSIONS)
def test_replace_gives_the_graph_of_the_new_version_alone(kg, tmp_path, kind):
    alone = []
    for version in reversed(VERSIONS[kind]):
        clear(kg)
        load(kg, write(tmp_path, **version))
        alone.insert(0, graph(kg))
    new = write(tmp_path, **VERSIONS[kind][1])
    summary = load(kg, new)
    assert summary["differences"] >= 3
    assert summary["nodesDeleted"] == summary["relationshipsDeleted"] == summary["conflicts"] == 0
    for version in 1, 0, 1:
        summary = load(kg, write(tmp_path, **VERSIONS[kind][version]), replace=True)
        assert (graph(kg), summary["conflicts"], summary["differences"]) == (alone[version], 0, 0)
    before = everything(kg)
    for replace in False, True:
        assert load(kg, new, replace=replace)["differences"] == 0
        assert everything(kg) == before


def test_without_replace_a_corrected_confidence_is_reported_and_adds_no_edge(kg, cli, tmp_path):
    cli("load", *write(tmp_path, a_tsv="a\tp\tb\t0.9\n"))
    kg.cypher("MATCH ()-[r]->() SET r.mine = 1")
    files = write(tmp_path, a_tsv="a\tp\tb\t0.4\n")
    output = cli("load", *files).output
    assert "1 difference(s)" in output
    assert "(a)-[:p]->(b): confidence: the database has 0.9, the source 0.4" in output
    assert column(kg, "MATCH ()-[r]->() RETURN r.confidence") == [0.9]
    cli("load", *files, "--replace")
    cli("load", *write(tmp_path, other_tsv="a\tp\tb\t0.1\n"))
    assert column(kg, "MATCH ()-[r]->() RETURN [r.confidence, r.mine] ORDER BY r.confidence") == [[0.1, None], [0.4, 1]]


@pytest.mark.parametrize("replace", [False, True])
@pytest.mark.parametrize(
    "files",
    [
        {"a_csv": "head,relation,tail,confidence,year\na,p,b,0.9,1\n"},
        {"a_ttl": PREFIXES + ":a :p :b {| :confidence 0.9 ; :year 1 |} ."},
        {"a_csv": ":START_ID(A),:END_ID(B),:TYPE,confidence:double,year:int\na,b,p,0.9,1\n"},
    ],
)
def test_an_edited_link_is_kept_and_not_repeated(kg, tmp_path, files, replace):
    load(kg, paths := write(tmp_path, **files))
    kg.cypher("MATCH ()-[r]->() SET r.confidence = 0.2, r.year = 7")
    summary = load(kg, paths, replace=replace)
    assert column(kg, "MATCH ()-[r]->() RETURN [r.confidence, r.year]") == [[0.2, 7]]
    assert "confidence: the database has 0.2, the source 0.9" in summary["firstConflicts"][0]


def test_the_users_properties_and_names_are_kept_and_reported(kg, tmp_path):
    load(kg, write(tmp_path, a_ttl=PREFIXES + ":a :p :b ; :size 1 ."))
    kg.cypher("MATCH (a)-->() SET a.name = 'Mine', a.age = 5, a.same = 3, a.size = 9")
    more = write(tmp_path, b_ttl=PREFIXES + ":a :label 'Theirs' ; :age 6 ; :same 3 ; :size 2 ; :new true .")
    summary = load(kg, more)
    assert summary["firstConflicts"] == [
        f"{EX}a, age: the database has 5, the source 6",
        f"{EX}a, name: the database has 'Mine', the source 'Theirs'",
        f"{EX}a, size: the database has 9, the source [1, 2]",
    ]
    query = "MATCH (a)-->() RETURN [a.name, a.age, a.same, a.size, a.new]"
    assert load(kg, [], labels=write(tmp_path, names_tsv=f"{EX}a\tLabel\n"))["conflicts"] == 1
    assert column(kg, query) == [["Mine", 5, 3, 9, True]]
    load(kg, write(tmp_path, b_ttl=PREFIXES + ":b :new true ."), replace=True)
    assert column(kg, query) == [["Mine", 5, 3, 9, None]]


def test_node_files_add_to_the_users_nodes_and_take_back_only_their_own(kg, tmp_path):
    kg.cypher("CREATE (:Person {id: 1, name: 'Mine', age: 5})-[:KNOWS]->(:Person {id: 2}), (:Film {id: 1})")
    before = graph(kg)
    header = {"n_csv": "id:ID(Person),:LABEL,name,age:int,new\n", "r_csv": ":START_ID(Person),:END_ID(Person),n:int\n"}

    def reload(nodes, edges):
        nodes, edges = write(tmp_path, n_csv=header["n_csv"] + nodes, r_csv=header["r_csv"] + edges)
        return load(kg, [], nodes=nodes, relationships=f"KNOWS={edges}", replace=True)

    summary = reload("1,Person;Actor,Theirs,5,x\n2,Person\n3,Person\n4,Person\n", "1,2,7\n2,3\n")
    assert summary["firstConflicts"] == ["Actor:Person 1, name: the database has 'Mine', the source 'Theirs'"]
    assert column(kg, "MATCH (a:Actor)-[r]->() RETURN [a.id, a.name, a.new, r.n]") == [[1, "Mine", "x", 7]]
    kg.cypher("MATCH (n {id: '4'}) CREATE (n)-[:MINE]->(n)")
    assert "Person 4: it is no longer in the source" in reload("2,Person\n", "")["firstConflicts"][0]
    assert column(kg, "MATCH (n)-[:MINE]->() DETACH DELETE n RETURN count(*)") == [1]
    assert graph(kg) == before
    assert column(kg, "SHOW INDEXES YIELD labelsOrTypes WHERE 'Person' IN labelsOrTypes") == []


def test_replace_leaves_the_users_links(kg, tmp_path):
    load(kg, write(tmp_path, base_ttl=PREFIXES + ":a :q :b, :c, :d ."))
    kg.cypher("MATCH (a)-->(b) WHERE b.name <> 'd' CREATE (a)-[:p]->(b)")
    load(kg, write(tmp_path, a_ttl=PREFIXES + ":a :p :b, :d, :c {| :year 1 |} ."))
    kg.cypher("MATCH ()-[r:p]->({name: 'd'}) SET r.mine = true")
    assert load(kg, write(tmp_path, a_ttl=PREFIXES + ":x :y :z ."), replace=True)["conflicts"] == 1
    query = "MATCH ()-[r:p]->(b) RETURN [b.name, keys(r)] ORDER BY b.name"
    assert column(kg, query) == [["b", []], ["c", []], ["d", ["mine"]]]


@pytest.mark.parametrize("header", ["head,relation,tail", ":START_ID(N),:TYPE,:END_ID(N)"])
def test_what_two_sources_state_goes_with_the_last_of_them(kg, tmp_path, header):
    def reload(name, rows):
        load(kg, write(tmp_path, **{name: f"{header}\n{rows}"}), replace=True)
        return column(kg, "MATCH ()-[r]->() RETURN [count(r), COUNT { (:!_Kg) }]")[0]

    assert reload("first_csv", "a,p,b\nx,p,x") == reload("second_csv", "a,p,b\nx,p,x") == [2, 3]
    assert reload("first_csv", "x,p,x") == [2, 3]
    assert reload("second_csv", "x,p,x") == [1, 1]


def test_replace_removes_ends_that_were_given_labels(kg, tmp_path):
    for rows in "1,1\n2,2\n", "1,1\n":
        files = write(tmp_path, a_csv=f"source,target\n{rows}")
        load(kg, files, relation="RATED", subject_label="User", object_label="Item", replace=True)
    assert column(kg, "MATCH (n:Resource) RETURN n.uri ORDER BY n.uri") == ["Item:1", "User:1"]


def test_a_source_is_known_by_its_path_or_by_a_name(kg, cli, tmp_path):
    (tmp_path / "v2").mkdir()
    (old,), (new,) = write(tmp_path, a_tsv="a\tp\tb\n"), write(tmp_path / "v2", a_tsv="a\tp\tc\n")
    cli("load", old)
    assert f"--source {old}" in cli("load", new, "--replace", code=1).output
    assert "--source NAME" in cli("load", "-", "--replace", input="a\tp\td\n", code=1).output
    cli("load", new, "--replace", "--source", old)
    for target in "de":
        cli("load", "-", "--replace", "--source", "feed", input=f"a\tp\t{target}\n")
    assert column(kg, "MATCH ()-->(b) RETURN b.name ORDER BY b.name") == ["c", "e"]
    listed, forget = statements("reloading.md")
    assert column(kg, listed) == [old, "feed"]
    kg.cypher(forget)
    assert column(kg, listed) == [old]


def test_what_was_loaded_before_sources_were_recorded(kg, tmp_path):
    load(kg, old := write(tmp_path, a_tsv="a\tp\tb\t0.9\na\tp\tc\t0.5\n"))
    kg.cypher("MATCH (s:_KgSource), (l:_KgLayout) DELETE s REMOVE l._kgRecorded")
    kg.cypher("MATCH ()-[r {confidence: 0.9}]->() SET r.confidence = 0.8")
    assert "now recorded" in load(kg, old)["notes"][0]
    load(kg, write(tmp_path, a_tsv="a\tp\tb\t0.7\n"), replace=True)
    assert column(kg, "MATCH ()-[r]->(b) RETURN [b.name, r.confidence]") == [["b", 0.8]]


def test_the_users_resources_get_no_constraint_unasked(kg, tmp_path):
    wipe(kg)
    kg.cypher("CREATE (:Resource {uri: 'a', name: 'Mine'})")
    load(kg, write(tmp_path, n_csv="id:ID\n1\n"))
    triples, before = write(tmp_path, a_tsv="a\tp\tb\n"), everything(kg)
    with pytest.raises(InputError, match="Resource nodes of your own") as refusal:
        kg.load(triples)
    assert everything(kg) == before
    assert column(kg, "SHOW CONSTRAINTS YIELD name") == ["kg_layout"]
    kg.cypher(str(refusal.value).split("`")[3])
    load(kg, triples)
    assert column(kg, "MATCH (a)-->() RETURN a.name") == ["Mine"]


@pytest.mark.parametrize("kind", ["table", "graph"])
def test_first_loads_at_once(kg, tmp_path, kind):
    load(kg, files := write(tmp_path, **VERSIONS[kind][0]))
    alone = graph(kg)
    wipe(kg)

    def run(_):
        with kgplugin.connect() as client:
            return client.load(files)["nodesCreated"]

    with ThreadPoolExecutor(4) as pool:
        assert sum(pool.map(run, range(4))) == column(kg, "MATCH (n:!_Kg) RETURN count(n)")[0]
    assert graph(kg) == alone
    assert column(kg, "MATCH (n:_KgLayout) RETURN count(n)") == [1]


@pytest.mark.parametrize("stop", [0.35, 0.75])
def test_a_cancelled_replacement_is_finished_by_running_it_again(kg, tmp_path, monkeypatch, stop):
    for module in node_writer, relationship_writer:
        monkeypatch.setattr(module, "BATCH_BYTES", 1)
    old, new = VERSIONS["graph"]
    load(kg, write(tmp_path, **new))
    whole = graph(kg)
    clear(kg)
    load(kg, write(tmp_path, **old))
    cancelling = Progress(lambda progress: progress.fraction > stop and progress.cancelled.set())
    with pytest.raises(Cancelled):
        load(kg, write(tmp_path, **new), replace=True, progress=cancelling)
    assert graph(kg) != whole
    load(kg, write(tmp_path, **new), replace=True)
    assert graph(kg) == whole


def test_a_dry_run_needs_no_server(cli, cases, tmp_path, monkeypatch):
    monkeypatch.setenv("KGPLUGIN_HOME", str(tmp_path / "home"))
    assert "2  differsFrom" in cli("load", cases / "15_names.tsv", "--dry-run").output
    assert "3 nodes and 2 relationships" in cli("load", cases / "11-nodes-and-edges.csv", "--dry-run").output
    assert not (tmp_path / "home").exists()


def test_ctrl_c_in_the_offline_import_leaves_the_database_empty(kg, cli, tmp_path, monkeypatch, request):
    if not kg.server:
        pytest.skip("needs the local server's files: unset KGPLUGIN_TEST_SERVER")
    monkeypatch.setattr(offline_import, "LEAST_LINKS", 1)
    # A shell's background job starts with the signal ignored.
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, previous))
    communicate = subprocess.Popen.communicate

    def interrupted(importer, *arguments, **options):
        signal.raise_signal(signal.SIGINT)
        return communicate(importer, *arguments, **options)

    monkeypatch.setattr(subprocess.Popen, "communicate", interrupted)
    assert "Interrupted. Nothing was written." in cli("load", *write(tmp_path, a_tsv="a\tp\tb\n"), code=130).output
    assert everything(kg) == []
