"""A table is read rightly or refused, and the flags in a refusal lead to the right graph."""

import io
import json
import random
import re
import shlex

import click
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from kgloaders import source
from kgloaders.errors import InputError
from kgloaders.limits import MAX_RECORD_BYTES
from kgloaders.options import ReadOptions
from kgloaders.read import stage
from kgloaders.staging import Staging
from kgloaders.tables.rows import MAX_COLUMNS
from kgloaders.tables.triples import read_triples
from kgplugin.cli.read_flags import with_read_flags
from kgplugin.graph.files import read_graph
from kgplugin.store.layout import forbidden_links
from tests.loaders.support import clear, column, contents, load, staged


@pytest.fixture
def reports(cases):
    return cases / "reports"


def advised(message):
    return shlex.split(re.search(r"^  (--.*)$", message, re.MULTILINE)[1])


def options_of(flags):
    command = click.command()(with_read_flags(lambda **options: options))
    return {name: value for name, value in command(flags, standalone_mode=False).items() if value not in (None, (), [])}


def facts(path, **options):
    return {" ".join(s[:3]) if s.asserted else "not " + " ".join(s[:3]) for s in staged(path, **options)[0]}


def facts_as_advised(path, **options):
    """It must be refused, and the rows that the refusal shows must be among those that its flags give."""
    with pytest.raises(InputError, match="Nothing was loaded") as refusal:
        staged(path, **options)
    found = facts(path, **options | options_of(advised(str(refusal.value))))
    shown = re.findall(r"^  (not )?\((.*)\)-\[:(.*)\]->\((.*)\)$", str(refusal.value), re.MULTILINE)
    assert shown and {no + " ".join(triple) for no, *triple in shown} <= found
    return found


def split(text):
    return set(text.split("; "))


@pytest.mark.parametrize(
    ("name", "flags", "nodes", "types"),
    [
        ("03a-wide-header.csv", "", 4, {"protein_protein": 2, "indication": 2}),
        ("03a-wide-header.csv", "--header", 4, {"protein_protein": 2, "indication": 2}),
        ("03a-wide-header.csv", "--subject x_id --object y_id", 4, {"protein_protein": 2, "indication": 2}),
        ("03b-pair-scores.txt", "", 3, {"RELATED_TO": 3}),
        ("04a-relation-last.txt", "", 80, {"/film/film/genre": 20, "/film/film/country": 20}),
        ("04b-assertion-id-first.csv", "", 4, {"/r/IsA": 2, "/r/PartOf": 1}),
        ("06-predicate-and-relation.tsv", "", 4, {"biolink:interacts_with": 2, "biolink:part_of": 1}),
        ("07-overlapping-ids.csv", "", 4, {"RELATED_TO": 3}),
        ("07-overlapping-ids.csv", "--subject userId --object itemId --relation RATED", 4, {"RATED": 3}),
        ("09-count-line.txt", "--skip-invalid", 9, {"0": 3, "1": 3}),
        ("18-direction-column.csv", "", 3, {"knows": 1, "manages": 1}),
    ],
)
def test_a_refusal_writes_nothing_and_its_flags_load_the_right_graph(kg, cli, reports, name, flags, nodes, types):
    command = "load", reports / name, *flags.split()
    refusal = cli(*command, code=1).output
    assert contents(kg) == []
    cli(*command, *advised(refusal))
    assert column(kg, "MATCH (n:Resource) RETURN count(n)") == [nodes]
    assert dict(column(kg, "MATCH ()-[r]->() WITH type(r) AS type, count(r) AS n RETURN [type, n]")) == types


@pytest.mark.parametrize(
    ("name", "options", "expected"),
    [
        ("03d-source-column.csv", {}, "Q1 LIVED_IN Q2; Q3 BORN_IN Q2"),
        ("08-comment-lines.tsv", {}, "A:1 skos:exactMatch B:1; A:2 skos:closeMatch B:2"),
        ("09-count-line.txt", {"object": "2", "predicate": "3"}, "0 0 1; 2 1 3; 4 0 5; 0 1 3; 6 0 7; 2 1 8"),
        ("14b-windows-1252.csv", {"encoding": "cp1252"}, "Zoë lives in Köln; René lives in Besançon"),
        ("17-edges.jsonl", {}, "G:1 biolink:related_to M:1; G:1 biolink:related_to M:2"),
        ("19-prefixed.ntx", {}, "not http://example.org/y/Ann spouse http://example.org/y/Bob"),
    ],
)
def test_reported_files_that_are_read(reports, name, options, expected):
    assert facts(reports / name, **options) == split(expected)


def test_other_columns_keep_their_meaning(reports):
    assert [s.confidence for s in staged(reports / "08-comment-lines.tsv")[0]] == [0.9, 0.6]
    assert [s.confidence for s in staged(reports / "14b-windows-1252.csv", encoding="cp1252")[0]] == [0.9, 0.7]
    assert staged(reports / "03d-source-column.csv")[0][0].details().qualifiers == [("source", "wikipedia", "string")]
    statement = staged(reports / "06-predicate-and-relation.tsv", predicate="predicate")[0][0]
    assert statement.details().qualifiers == [("relation", "RO:0002434", "string")]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        # An unknown header
        ("drug,effect,disease\nasa,treats,flu\nzinc,causes,rash", "asa treats flu; zinc causes rash"),
        ("Wer;Was;Wen\nann;kennt;bo\ncy;mag;di", "ann kennt bo; cy mag di"),
        ("gene_a,gene_b,kind\nTP53,MDM2,binds\nMDM2,ATM,binds", "TP53 binds MDM2; MDM2 binds ATM"),
        ("compound,illness,rel\nasa,flu,treats\nzinc,rash,treats", "asa treats flu; zinc treats rash"),
        ("tf\tregulated\tmode\nG1\tG2\tup\nG2\tG3\tup", "G1 up G2; G2 up G3"),
        ("left,right,since\nann,bo,2001\nbo,cy,2003", "ann RELATED_TO bo; bo RELATED_TO cy"),
        # Another order
        ("ann,bo,knows\nbo,cy,knows", "ann knows bo; bo knows cy"),
        ("knows,ann,bo\nlikes,bo,cy", "ann knows bo; bo likes cy"),
        ("Q1,Q2,P31\nQ3,Q4,P17", "Q1 P31 Q2; Q3 P17 Q4"),
        ("Ann,Rome,bornIn\nBo,Oslo,bornIn", "Ann bornIn Rome; Bo bornIn Oslo"),
        (
            "Ann,Acme,WORKS_AT\nBo,Bolt,FOUNDED\nCy,Core,WORKS_AT",
            "Ann WORKS_AT Acme; Bo FOUNDED Bolt; Cy WORKS_AT Core",
        ),
        ("r1,ann,knows,bo\nr2,cy,knows,di", "ann knows bo; cy knows di"),
        ("0,ann,knows,bo\n1,cy,likes,di", "ann knows bo; cy likes di"),
        # No relation at all
        ("ann,bo\nbo,cy", "ann RELATED_TO bo; bo RELATED_TO cy"),
        ("Ann Lee,Bo Ray\nBo Ray,Cy Ash", "Ann Lee RELATED_TO Bo Ray; Bo Ray RELATED_TO Cy Ash"),
        ("asa,flu,0.9\nzinc,rash,0.4", "asa RELATED_TO flu; zinc RELATED_TO rash"),
        ("7\t242\t3\t881250949\n8\t302\t4\t891717742", "7 RELATED_TO 242; 8 RELATED_TO 302"),
        ("source,target,weight\nann,bo,3\ncy,di,1", "ann RELATED_TO bo; cy RELATED_TO di"),
        ("Source,Target,Type\nann,bo,Directed", "ann RELATED_TO bo"),
        ("source,relation,target\nann,0.5,bo", "ann RELATED_TO bo"),
        # Two candidates
        ("source,target,type,label\nann,bo,knows,old friends", "ann knows bo"),
        ("from,to,source,target,type\nann,bo,web,ann,knows\nbo,cy,web,x,knows", "ann knows bo; bo knows cy"),
        # Ids of two kinds
        (
            "customerID,type,productID\nA1,buys,B2\nB2,buys,C3",
            "Customer:A1 buys Product:B2; Customer:B2 buys Product:C3",
        ),
        # A column that may negate
        ("a,p,b,1\na,p,c,-1", "a p b; not a p c"),
        ("a,p,b,True\na,p,c,False", "a p b; not a p c"),
        ("head,relation,tail,label\na,p,b,1\na,p,c,0", "a p b; not a p c"),
        ("head,relation,tail,qualifier\na,p,b,\na,p,c,NOT", "a p b; not a p c"),
        ("head,relation,tail,is_negative\na,p,b,no\na,p,c,yes", "a p b; not a p c"),
        ("head,relation,tail,confidence,label\na,p,b,1,1\na,p,c,1,0", "a p b; not a p c"),
        ("subject,predicate,object,predicate_modifier\na,p,b,\na,p,c,Not", "a p b; not a p c"),
        # No confidence
        ("a,p,b,2001\nc,p,d,2003", "a p b; c p d"),
    ],
)
def test_doubtful_tables(table, text, expected):
    assert facts_as_advised(table(text + "\n")) == split(expected)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("ann,knows,bo", "ann knows bo"),
        ("e1,r1,e2\ne2,r2,e3", "e1 r1 e2; e2 r2 e3"),
        ("entity1,rel1,entity2\nentity3,rel1,entity4", "entity1 rel1 entity2; entity3 rel1 entity4"),
        ("user1,rated,item1\nuser2,bought,item2", "user1 rated item1; user2 bought item2"),
        ("ada,born,1815\nada,knows,bo\nada,wrote,notes", "ada born 1815; ada knows bo; ada wrote notes"),
        ("a,p,b\na,q,b\na,r,b", "a p b; a q b; a r b"),
        ("0,0,1\n1,1,2\n2,0,3", "0 0 1; 1 1 2; 2 0 3"),
        ("Q1,P2044,8848\nQ2,P1082,12", "Q1 P2044 8848; Q2 P1082 12"),
        ("Paris,capital of,France\nann,knows,bo", "Paris capital of France; ann knows bo"),
        ("a,p,b,2001-01-01,2003-01-01\nc,p,d,2002-01-01,", "a p b; c p d"),
        ("#ai,tags,post\n#ml,tags,post", "#ai tags post; #ml tags post"),
        ("head,relation,tail\n0,5,1", "0 5 1"),
        ("source,interaction,target\nann,pp,bo", "ann pp bo"),
        ("source,from,to,type\nweb,ann,bo,knows", "ann knows bo"),
        ("source,target,type,start,end\nann,bo,knows,2001,2003", "ann knows bo"),
        ("head,relation,tail,type,p,verified\nann,knows,bo,social,0.01,false", "ann knows bo"),
        ("subject_name,subject_id,predicate,object_name,object_id\nAnn,1,knows,Bo,2", "1 knows 2"),
        ("subject,predicate,object,isNegated\na,p,b,0\na,p,c,YES", "a p b; not a p c"),
        ('# an "odd, comment\n# with, three, cells\nhead,relation,tail\na,p,b', "a p b"),
        ("% made by hand\n% 2 rows\na p b\nc p d", "a p b; c p d"),
        ("#\n" * 300 + "# tail\trelation\thead\nb\tp\ta", "a p b"),
        ("Links from source to target\n\nhead relation tail\na p b\nc p d", "a p b; c p d"),
        ("My links\n2\na\tp\tb\nc\tp\td", "a p b; c p d"),
        ("4 2\na p b\nc p d", "a p b; c p d"),
        (
            '{"from": "a", "type": "p", "to": 1}\n{"to": 2, "from": "a", "type": "p", "negated": true}',
            "a p 1; not a p 2",
        ),
        ('{"start": {"id": 1}, "end": {"id": 2}, "type": "p", "tags": ["x"]}', "1 p 2"),
    ],
)
def test_plain_tables_need_no_flags(table, text, expected):
    assert facts(table(text + "\n", "table")) == split(expected)


@pytest.mark.parametrize("order", ["hrt", "htr", "rht"])
@pytest.mark.parametrize("names", ["numbers", "codes", "words", "two kinds of words"])
@pytest.mark.parametrize("name", ["links.tsv", "links.txt"])
def test_larger_tables_in_each_order(table, order, names, name):
    pick = random.Random(0).randrange

    def spell(prefix, number):
        word = "".join("abcdefghij"[int(digit)] for digit in str(number))
        return str(number) if names == "numbers" else f"{prefix}{number}" if names == "codes" else prefix + word

    tails = "place" if names == "two kinds of words" else "n"
    rows = [{"h": spell("n", pick(150)), "r": spell("r", pick(6)), "t": spell(tails, pick(150))} for _ in range(400)]
    path = table("".join(("," if "txt" in name else "\t").join(row[at] for at in order) + "\n" for row in rows), name)
    assert (facts if order == "hrt" else facts_as_advised)(path) == {" ".join(row.values()) for row in rows}


def test_what_only_the_end_of_a_file_shows(table, monkeypatch):
    monkeypatch.setattr(source, "CHUNK", 100)
    rows = "".join(f"{number},p,{number + 100},1\n" for number in range(60))
    assert "not 3 p 4" in facts_as_advised(table(f"head,relation,tail,label\n{rows}3,p,4,0\n"))
    path = table(f"user,type,item,n\n{rows}100,p,1,1\n")
    assert "User:100 p Item:1" in facts_as_advised(path, subject="user", object="item")
    assert "100 p 1" in facts(path, subject="user", object="item", shared_ids=True)


def test_the_flags_quote_a_columns_name(table):
    path = table("source,target,type,$(x) it's\na,b,p,NOT\n")
    assert facts_as_advised(path) == {"not a p b"}
    assert facts(path, negated="none") == {"a p b"}


def test_a_negated_row_is_a_denial(kg, reports, tmp_path):
    denied = "MATCH (s:_KgDenial) RETURN s._kgSubject + s._kgType + s._kgObject"
    assert load(kg, reports / "05-negated-rows.tsv")["links"] == 518
    assert column(kg, "MATCH ({name: 'u0'})-[r:LIKES]->({name: 'i1'}) RETURN r") == []
    assert len(forbidden_links(kg.database)) == 12
    before = contents(kg)
    load(kg, reports / "05-negated-rows.tsv")
    assert contents(kg) == before
    kg.export(tmp_path / "all.nt")
    clear(kg)
    assert load(kg, tmp_path / "all.nt")["links"] == 518
    assert len(column(kg, denied)) == 12 and "u0LIKESi1" in column(kg, denied)


def test_a_negation_that_is_neither_true_nor_false(table):
    with pytest.raises(InputError, match="line 2: the negation 'maybe' is neither"):
        staged(table("head,relation,tail,negated\na,p,b,maybe\n"))


def test_labels_keep_the_ends_apart(kg, reports, table):
    path = reports / "07-overlapping-ids.csv"
    options = {"subject": "userId", "object": "itemId", "relation": "RATED"}
    options |= {"subject_label": "User", "object_label": "An `item`"}
    items = table("item_id,item_title\n3,Three\n")
    with pytest.raises(InputError, match="which end"):
        load(kg, path, **options, labels=items)
    load(kg, path, **options)
    load(kg, [], labels=items, subject_label="An `item`")
    before = contents(kg)
    load(kg, path, **options)
    assert contents(kg) == before
    query = "MATCH (u:User)-[r:RATED]->(i:`An ``item```) RETURN [u.uri, u.name, i.name, r.rating] ORDER BY r.rating"
    assert column(kg, query) == [["User:3", "3", "1", 2], ["User:1", "1", "1", 4], ["User:1", "1", "Three", 4.5]]
    assert kg.context().snapshot().graph.num_entities == 4
    assert [len(members) for members in read_graph(path, ReadOptions(**options)).labels.values()] == [2, 2]


def test_a_label_files_key_is_the_column_that_names_the_entities(kg, reports, table):
    options = {"subject": "x_index", "object": "y_index"}
    load(kg, reports / "10-edges.csv", **options, labels=reports / "10-nodes.csv")
    names = "MATCH (n:Resource) RETURN n.name ORDER BY n.uri"
    assert column(kg, names) == ["GENA", "GENB", "Alphazol", "fever, recurring"]
    clear(kg)
    load(kg, table("9001,p,DB90001\n"), labels=reports / "10-nodes.csv")
    assert column(kg, names) == ["GENA", "Alphazol"]


def test_labels_for_no_entity_fail(kg, table):
    labels = table("x,Ex\n", "labels.csv")
    with Staging(ReadOptions()) as staging, pytest.raises(InputError, match="none is an entity of this load"):
        stage(table("a,p,b\n"), staging, [labels])
    load(kg, table("a,p,b\n"))
    with pytest.raises(InputError, match="nothing to load"):
        load(kg, [], labels=labels)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "nothing to load"),
        ("head,relation,tail\n", "nothing to load"),
        ("head,relation,tail\na,p,b\nc,p,\nd,p,\n", "2 of 3 records are invalid.*line 3"),
        ("<a:s> <a:p> <a:o> .\nbroken\nbroken too\n", "2 of 3 records are invalid"),
    ],
)
def test_a_load_of_nothing_or_mostly_rejects_fails(kg, table, tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        load(kg, table(text, "data"), skip_invalid=True, rejects=str(tmp_path / "rejects"))
    assert contents(kg) == []


def test_skipping_is_not_advised_where_most_rows_are_invalid(table):
    with pytest.raises(InputError, match=r"Most rows are invalid, so nothing was loaded\.$"):
        staged(table("head,relation,tail\na,p,b\nc,p,\nd,p,\n"))


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("16-owl-xml.owl", None, "is OWL/XML.*RDF/XML or Turtle"),
        ("12-edge-ids.tsv", None, "is KGTK"),
        ("14b-windows-1252.csv", None, "--encoding"),
        ("a.xml", '<?xml version="1.0"?>\n<!-- c -->\n<graphml xmlns="x">', "GraphML"),
        ("a.gexf", '<gexf version="1.3">', "GEXF"),
        ("a.ofn", "Prefix(:=<http://example.org/>)\nOntology(<a:b>)", "functional syntax"),
        ("a.obo", "format-version: 1.2\n\n[Term]\nid: X:1\n", "OBO"),
        ("a.gml", "graph [\n node [ id 1 ]\n]", "GML"),
        ("a.dot", "digraph g {\na -> b\n}", "DOT"),
        ("a.net", "*Vertices 2\n1 a\n2 b\n*Arcs\n1 2 1", "Pajek"),
        ("a.mtx", "%%MatrixMarket matrix coordinate\n2 2 1\n1 2 1", "Matrix Market"),
        ("a.cypher", "// films\nCREATE (a:Film {title: 'A'});", "Cypher"),
        ("a.json", '{\n"nodes": [{"id": "Q1", "labels": ["A"]}],\n"links": []\n}', "other JSON is not supported"),
        ("a.json", '[{"id": "e1", "source": "a", "target": "b"}]', "other JSON is not supported"),
        ("a.json", '{"nodes": [{"id": "a"}], "links": [{"source": "a", "target": "a"}]}', "not a node"),
        ("a.jsonl", '{"id": "Q1", "name": "Ann"}\n', "cannot tell"),
        ("a.jsonl", '{"from": "a", "type": "p", "to": ["b", "c"]}\n', "not a node"),
        ("a.jsonl", '{"from": "a", "type": "p", "to": "b"}\n{"from": \n', "line 2: .* not valid JSON"),
        ("a.tsv", 'a\tp\t"two\nlines"\nc\tp\td\n', "save the table as CSV"),
        ("a.csv", "id,name,kind\n1,Ann,person\n2,Bo,person\n", "as --labels"),
        ("a.tsv", 'subject\tpredicate\tobject\na\tlabel\t"Ann"@en\n', "not a node"),
    ],
)
def test_what_is_not_supported_is_named(table, reports, name, text, cause):
    with pytest.raises(InputError, match=cause):
        staged(reports / name if text is None else table(text, name))


def test_utf16_by_its_flag(table):
    assert facts(table("head\trelation\ttail\nZoë\tp\tb\n".encode("utf-16")), encoding="utf-16") == {"Zoë p b"}


def parquet(columns):
    pq.write_table(pa.table(columns), stream := io.BytesIO())
    return stream.getvalue()


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: "a," * 100_000 + "a\n", "more columns than the limit"),
        (lambda: '"a",' * 100_000 + "a\n", "more columns than the limit"),
        (lambda: "a,p,b\n" * 3 + "," * MAX_COLUMNS, "line 4: there are more columns"),
        (lambda: json.dumps(dict.fromkeys(map(str, range(100_000)), 1)), "more columns than the limit"),
        (lambda: parquet({f"c{at}": [1] for at in range(MAX_COLUMNS + 1)}), "more columns than the limit"),
        (lambda: parquet({"s": ["a"], "p": ["p"], "o": ["x" * (MAX_RECORD_BYTES + 1)]}), "limit of 16 MiB"),
        (lambda: "a,p," + f'"{"x" * 2**20}\n",' * 17, "limit of 16 MiB"),
    ],
)
def test_limits(table, make, cause):
    with pytest.raises(InputError, match=cause):
        staged(table(make(), "table"), skip_invalid=True)


@pytest.mark.parametrize(
    "text",
    [
        "u0\tLIKES\ti6\nu0\tLIKES\ti1\nu0\tLIKES\ti6",
        "u0 LIKES i6 0.3\n\nu0 LIKES i1 7\nu0 LIKES i6\n",
        "\ufeffTo check\r\nType;Source;Target;note\r\nLIKES;u0;i6;x\r\nLIKES;u0;i1\r\nLIKES;u0;i6;\r\n",
    ],
)
def test_triples_keep_their_order_and_repeats(table, text):
    assert read_triples(table(text, "pairs.txt")) == [
        ("u0", "LIKES", "i6"),
        ("u0", "LIKES", "i1"),
        ("u0", "LIKES", "i6"),
    ]


def test_triples_need_not_look_like_a_graph(table):
    assert read_triples(table("e1,r,e2")) == [("e1", "r", "e2")]
    assert read_triples(table("source,type,target\n1,2,3")) == read_triples(table("1,2,3")) == [("1", "2", "3")]
    assert len(read_triples(table("".join(f"a,r{number},b\n" for number in range(50))))) == 50
    for text, cause in ("a,p,b\nc,p\n", "line 2"), ("user,action,item\nu1,p,i1\n", "header"), ("a,b", "line 1"):
        with pytest.raises(InputError, match=cause):
            read_triples(table(text))
