"""What holds for loads of every format: the command, the procedure, batches, kills and the offline import."""

import json
import random
import shutil
import signal
import subprocess
import sys

import pytest

from kgplugin.errors import Cancelled, InputError
from kgplugin.graph.files import read_graph, read_graphs
from kgplugin.local import offline_import
from kgplugin.progress import Progress
from kgplugin.store.loading import batches
from tests.docs_examples import statements
from tests.loaders.support import EX, PREFIXES, clear, column, contents, load


@pytest.fixture
def mixed(tmp_path):
    """Links, annotations, literals, classes and blank nodes, with one hub."""
    pick = random.Random(0).randrange
    lines = [f":hub :p :e{number} ." for number in range(40)]
    for number in range(30):
        lines.append(f":e{pick(20)} a :C{pick(3)} ; :size {pick(5)} ; :r{pick(4)} :e{pick(20)}, [ :v {number} ] .")
        lines.append(f":e{pick(20)} :r{pick(4)} :e{pick(20)} {{| :by :e{pick(30)} ; :confidence 0.{pick(9)} |}} .")
    (tmp_path / "mixed.ttl").write_text(PREFIXES + "\n".join(lines))
    return tmp_path / "mixed.ttl"


def test_the_command_reads_standard_input_and_reports(kg, cli, cases):
    text = (cases / "15_names.tsv").read_bytes()
    assert "           2  differsFrom" in cli("load", "-", "--dry-run", input=text).output
    assert contents(kg) == []
    summary = json.loads(cli("load", "-", "--json", input=text).stdout)
    assert [summary[key] for key in ("read", "stored", "skipped", "rejected", "nodesCreated")] == [7, 7, 0, 0, 14]
    assert column(kg, "MATCH ({uri: 'nan'})-[r:`is a`]->(b) RETURN [b.name, keys(r)]") == [["flat bread", []]]
    assert "line 3" in cli("load", cases / "08_broken_middle.nt", code=1).output
    assert "There is no file nowhere.ttl" in cli("load", "nowhere.ttl", code=1).output


def test_confidences_reach_the_models_graph(kg, cases, tmp_path):
    load(kg, cases / "17_confidences.tsv", skip_invalid=True, rejects=str(tmp_path / "rejects"))
    rows = column(kg, "MATCH (a)-[r]->() RETURN [a.name, r.confidence, r.source] ORDER BY r.source")
    assert rows[:4] == [["drugA", 0.9, "doc1"], ["drugA", 0.4, "doc2"], ["drugB", 0, "doc3"], ["drugC", None, "doc4"]]
    assert kg.context().snapshot().graph.positive.sum() == 5


def test_label_files(kg, tmp_path):
    (tmp_path / "links.tsv").write_text("/m/1\tp\t/m/2\n")
    (tmp_path / "labels.tsv").write_text("/m/1\tOne\n/m/9\tNine\n")
    summary = load(kg, tmp_path / "links.tsv", labels=tmp_path / "labels.tsv")
    assert (summary["stored"], summary["skippedBecause"]) == (2, {"labels no entity": 1})
    assert column(kg, "MATCH (n:Resource) RETURN n.name ORDER BY n.uri") == ["One", "/m/2"]
    (tmp_path / "labels.csv").write_text("name,id,kind\nUno,/m/1,number\n")
    load(kg, [], labels=[tmp_path / "labels.csv"])
    assert column(kg, "MATCH (n {uri: '/m/1'}) RETURN [n.name, n.kind]") == [["Uno", "number"]]


def test_names_stay_text_in_cypher(kg, tmp_path):
    name = "a`]->() DETACH DELETE a //\\u0060 $x"
    (tmp_path / "odd.tsv").write_text(f"head\trelation\ttail\t{name}\n{name}\t{name}\tb\t2020-01-01\n")
    load(kg, tmp_path / "odd.tsv")
    assert column(kg, "MATCH (a)-[r]->() RETURN [a.uri, type(r), r[$key].year]", key=name) == [[name, name, 2020]]


def graph_facts(graph):
    keys, qualifiers = graph.keys.to_pylist(), graph.qualifiers
    values = keys + list(qualifiers.literals)
    pairs = [[] for _ in graph.head]
    for statement, name, value in zip(qualifiers.statement, qualifiers.name, qualifiers.value, strict=True):
        pairs[statement].append((qualifiers.names[name], values[value]))
    rows = zip(graph.head, graph.type, graph.tail, graph.confidence, pairs, strict=True)
    return sorted((keys[h], graph.types[r], keys[t], str(c), sorted(q)) for h, r, t, c, q in rows)


def test_files_give_the_graph_that_the_database_gives(kg, mixed, cases):
    paths = [mixed, *(cases / name for name in ("03_same_triple_twice.ttl", "10_wd_ranks.json", "13a_wd_dump.json"))]
    load(kg, paths)
    assert graph_facts(read_graph(paths)) == graph_facts(kg.context().snapshot().graph)


def test_groups_of_files_share_one_numbering(tmp_path):
    (tmp_path / "train.txt").write_text("b,p,c,q,z\n")
    (tmp_path / "test.txt").write_text("a,r,b\n")
    train, test = read_graphs([tmp_path / "train.txt", tmp_path / "test.txt"])
    assert (train.keys.to_pylist(), train.types) == (test.keys.to_pylist(), test.types) == (list("abcz"), ("p", "r"))
    assert (train.head[0], train.qualifiers.value[0], test.type[0], test.tail[0]) == (1, 3, 1, 1)


@pytest.mark.parametrize("many_types", [0, 50])
def test_small_batches_and_a_cancelled_load_end_in_the_same_graph(kg, mixed, monkeypatch, many_types):
    monkeypatch.setattr(batches, "_MANY_TYPES", many_types)
    load(kg, mixed)
    whole = contents(kg)
    clear(kg)
    monkeypatch.setattr(batches, "BATCH_ROWS", 30)
    with pytest.raises(Cancelled):
        load(kg, mixed, progress=Progress(lambda progress: progress.fraction > 0.6 and progress.cancelled.set()))
    assert 0 < len(contents(kg)) < len(whole)
    load(kg, mixed)
    assert contents(kg) == whole


KILLED_IN_THE_THIRD_BATCH = """
import os, signal, sys, kgplugin
from kgplugin.store.loading import batches, edits
batches.BATCH_ROWS, send, sent = 40, edits.Edits.send, []
def send_then_die(self, database):
    sent.append(send(self, database))
    if len(sent) == 3:
        os.kill(os.getpid(), signal.SIGKILL)
edits.Edits.send = send_then_die
kgplugin.connect().load(sys.argv[1])"""


def test_a_killed_load_is_finished_by_running_it_again(kg, mixed, tmp_path, monkeypatch):
    load(kg, mixed)
    whole = contents(kg)
    clear(kg)
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    assert subprocess.run([sys.executable, "-c", KILLED_IN_THE_THIRD_BATCH, mixed]).returncode == -signal.SIGKILL
    assert 0 < len(contents(kg)) < len(whole)
    load(kg, mixed)
    assert contents(kg) == whole


def test_the_procedure_loads_as_a_job_and_two_at_once_repeat_nothing(kg, server, mixed):
    (server.folder / "import" / "mixed data.ttl").write_bytes(mixed.read_bytes())
    jobs = [kg.call("load", name)[0]["jobId"] for name in ("mixed data.ttl", ["file:///mixed%20data.ttl"])]
    summaries = [kg.wait(job) for job in jobs]
    by_procedure = contents(kg)
    clear(kg)
    assert load(kg, mixed)["relationshipsCreated"] == sum(summary["relationshipsCreated"] for summary in summaries)
    assert contents(kg) == by_procedure


def test_the_procedure_reads_only_the_import_folder(kg, server, mixed):
    link = server.folder / "import" / "link.ttl"
    link.unlink(missing_ok=True)
    link.symlink_to(mixed)
    for name in str(mixed), "../conf/neo4j.conf", "link.ttl", mixed.as_uri(), "-":
        with pytest.raises(InputError, match="import folder"):
            kg.call("load", name)
    (link.parent / "links.tsv").write_text("a\tp\tb\n")
    with pytest.raises(InputError, match="import folder"):
        kg.call("load", "links.tsv", labels=[str(mixed)])
    with pytest.raises(InputError, match="Unknown config key 'skipInvalids'"):
        kg.call("load", "links.tsv", skip_invalids=True)


def test_a_newer_layout_is_refused(kg, mixed, tmp_path):
    load(kg, mixed)
    kg.cypher("MATCH (n:_KgLayout) SET n._kgVersion = 2")
    for work in lambda: load(kg, mixed), lambda: kg.export(tmp_path / "a.nt"), kg.context().snapshot:
        with pytest.raises(InputError, match="layout version 2"):
            work()


def test_the_offline_import_gives_the_graph_that_batches_give(kg, mixed, cases, tmp_path, monkeypatch):
    if not kg.server:
        pytest.skip("needs the local server's files: unset KGPLUGIN_TEST_SERVER")
    paths = [mixed, cases / "15_names.tsv", cases / "16_quoted.csv", tmp_path / "weighed.tsv"]
    paths[-1].write_text('a\\\t say "p"\t x,y \t0.25\n')
    options = {"skip_invalid": True, "rejects": str(tmp_path / "rejects")}
    monkeypatch.setattr(offline_import, "LEAST_LINKS", 10)
    kg.cypher("CREATE (:Mine)")
    assert "neo4j-admin" not in str(load(kg, paths, **options)["notes"])
    kg.cypher("MATCH (n:Mine) DELETE n")
    by_batches = contents(kg)
    clear(kg)
    assert "neo4j-admin" in str(load(kg, paths, **options)["notes"])
    assert contents(kg) == by_batches
    assert kg.context().snapshot().graph.num_statements == column(kg, "MATCH ()-[r]->() RETURN count(r)")[0]


def test_the_manuals_queries(kg, server, cases):
    shutil.copy(cases / "13a_wd_dump.json", server.folder / "import" / "mayors.json")
    loaded, office = map(kg.cypher, statements("loading.md"))
    assert loaded == [{"result.stored": 3}]
    assert office == [{"person.name": "Sample Name", "since": 2001, "replacing": ["Q900000002"]}]
    load(kg, cases / "02_quoted_not_asserted.ttl")
    quoted, names = map(kg.cypher, statements("layout.md"))
    assert [list(row.values()) for row in quoted] == [["owns", EX + "acme", EX + "tabloid"]]
    assert {"name": "owns", "iri": EX + "owns"} in names
