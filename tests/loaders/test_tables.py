"""Tables, statement lists and label files, read with no database."""

import csv
import io

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from xopen import xopen

from kgloaders import source
from kgloaders.errors import InputError
from tests.loaders.support import staged

CLEAN = "head,relation,tail,confidence,year\nada,knows,bo,0.5,2001\nbo,likes,007,,\n"


def triples(path, **options):
    return [statement[:3] for statement in staged(path, **options)[0]]


def test_names_stay_as_written(cases):
    assert triples(cases / "15_names.tsv") == [
        ('"Big Single', "size", "12 inch"),
        ("#1 Hit", "madeBy", "Acme, Inc."),
        ("007", "differsFrom", "7"),
        ("1e3", "differsFrom", "1000"),
        ("NA", "borders", "ZA"),
        ("nan", "is a", "flat bread"),
        ("null", "synonymOf", "None"),
    ]


def test_quoted_cells_and_physical_lines(cases):
    with pytest.raises(InputError, match=r"16_quoted\.csv, line 5: the object is empty"):
        staged(cases / "16_quoted.csv")
    statements, report = staged(cases / "16_quoted.csv", skip_invalid=True)
    assert [s[:3] for s in statements] == [("Acme, Inc.", "owns", 'The "Best" Shop'), ("Two\nLines", "near", "NA")]
    assert "line 6: expected 3 fields, found 4" in report.first_rejects[1]


def test_confidences(cases):
    statements, report = staged(cases / "17_confidences.tsv", skip_invalid=True)
    assert [(s.subject[-1], s.confidence, s.details().qualifiers[0][1]) for s in statements] == [
        ("A", 0.4, "doc2"),
        ("A", 0.9, "doc1"),
        ("B", 0, "doc3"),
        ("C", None, "doc4"),
        ("F", 0.7, "doc7"),
        ("G", 0.001, "doc8"),
    ]
    assert report.skipped.total() == 1
    assert "line 7: the confidence '85'" in report.first_rejects[0]
    assert "line 8: the confidence 'NaN'" in report.first_rejects[1]


@pytest.mark.parametrize(
    "text",
    [
        CLEAN.replace(",", ";").replace("0.5", "0,5"),
        CLEAN.replace(",", "\t").replace("0.5", "50%"),
        CLEAN.replace(",", " | "),
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("head,relation,tail,confidence", "HEAD, Relation ,Tail,Confidence"),
        "My graph,,,,\n\n" + CLEAN.replace("\nbo", "\n,,,,\n\nbo"),
        "sep=;\n" + CLEAN.replace(",", ";"),
        CLEAN.replace("\n", ",,\n"),
        "".join('"' + line.replace(",", '"\t"') + '"\n' for line in CLEAN.splitlines()),
        "year,object,subject,predicate,conf\n2001,bo,ada,knows,.5\n,007,bo,likes\n",
        "," + CLEAN.replace("\nada", "\n0,ada").replace("\nbo", "\n1,bo"),
    ],
)
def test_files_as_people_save_them_read_like_the_clean_one(table, text):
    assert staged(table(text))[0] == staged(table(CLEAN))[0]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (CLEAN.encode("utf-16"), "UTF-16"),
        ("a,p,café\n".encode("cp1252"), "not UTF-8"),
        (b"PK\x03\x04...", "spreadsheet"),
        ('a,p,b\nc,p,"d\ne,p,f\n', "line 2: a quote opens a cell"),
        ("a,p,b,doc1\nc,p,d,doc2\n", "--confidence none"),
        ("source,target\na,b\n", "--relation"),
        ("relation,tail,source,year\np,b,doc1,2001\n", "which column is the subject"),
        ("a,_kgRun,b\n", "reserved"),
        (f"a,p,{'x' * 4001}\n", "line 1: the object is longer than the limit"),
    ],
)
def test_what_cannot_be_read_names_its_cause(table, text, cause):
    with pytest.raises(InputError, match=cause):
        staged(table(text))


def test_a_spreadsheets_quotes_in_tab_separated_text(table):
    text = 'a\tp\t"Acme, Inc."\nb\tp\t"The ""Best"""\nc\tp\t"Heroes"\n'
    assert [tail for _, _, tail in triples(table(text))] == ["Acme, Inc.", 'The "Best"', '"Heroes"']


def test_columns_by_name_or_position(table):
    path = table("Drug,Trial,Disease,Score,Note\nasa,t1,flu,0.5,x\n")
    options = {"subject": "drug", "object": "3", "relation": "treats", "confidence": "Score"}
    (statement,), report = staged(path, **options, qualifiers=[], entity_qualifiers=["Trial"])
    assert (*statement[:3], statement.confidence) == ("asa", "treats", "flu", 0.5)
    assert statement.details().qualifiers == [("Trial", "t1", None)]
    assert "left out: Note" in report.notes[0]
    with pytest.raises(InputError, match=r"no column 'Illness'\. Its columns are: Drug, Trial"):
        staged(path, subject="Drug", object="Illness")


def test_an_unusual_header_is_asked_about(table):
    path = table("drug,effect,disease\na,treats,b\nc,treats,d\n")
    with pytest.raises(InputError, match="--no-header"):
        staged(path)
    assert len(triples(path, header=False)) == 3
    assert len(triples(path, header=True)) == 2


def test_qualifier_cells_are_typed_only_when_nothing_is_lost(table):
    cells = {
        "7": "integer",
        "007": "string",
        "1.50": "decimal",
        "2020-01-31": "date",
        "1e3": "string",
        "1,234": "string",
    }
    statements, report = staged(table("s\tp\to\tq\n" + "".join(f"a\tp\tb\t{cell}\n" for cell in cells)))
    assert dict(statement.details().qualifiers[0][1:] for statement in statements) == cells
    assert report.warnings.total() == 1


def test_statement_lists(table):
    statements, report = staged(table("a,p,b\na,p,b,q,c,r,d\na,p,b,r,d,q,c\n", "train.txt"))
    assert [s.details().qualifiers for s in statements] == [[("q", "c", None), ("r", "d", None)], []]
    assert report.skipped.total() == 1
    with pytest.raises(InputError, match="line 2: expected a triple and then pairs"):
        staged(table("a,p,b\na,p,b,q\n"), format="statements")


def test_parquet_and_data_frames(table, tmp_path):
    frame = pd.read_csv(io.StringIO(CLEAN), dtype={"tail": str})
    pq.write_table(pa.Table.from_pandas(frame), tmp_path / "table.parquet")
    for item in frame, tmp_path / "table.parquet", pa.Table.from_pandas(frame):
        assert staged(item)[0] == staged(table(CLEAN))[0]
    assert triples(pd.DataFrame([("a", "p", 1), (2, "p", "b")])) == [("2", "p", "b"), ("a", "p", "1")]


@pytest.mark.parametrize("compression", ["gz", "bz2", "xz", "zst"])
def test_compression_is_told_by_content(table, tmp_path, compression):
    path = tmp_path / f"table.csv.{compression}"
    with xopen(path, "w", threads=0) as file:
        file.write(CLEAN + "".join(f"e{number},p,e{number * 7919}\n" for number in range(2000)))
    assert len(triples(path)) == len(triples(io.BytesIO(path.read_bytes()))) == 2002
    with pytest.raises(InputError, match="cut short"):
        staged(table(path.read_bytes()[:-50], path.name), skip_invalid=True)
    with pytest.raises(InputError, match=path.name):
        staged(table(path.read_bytes()[:40] + bytes(500), path.name))


names = st.text('ab,;"\t\n é#', min_size=1, max_size=5).filter(lambda name: name == name.strip())


@settings(max_examples=40)
@given(st.sets(st.tuples(names, names, names), min_size=1, max_size=12))
def test_any_names_survive_csv_across_chunks(table, monkeypatch, rows):
    monkeypatch.setattr(source, "CHUNK", 40)
    text = io.StringIO()
    csv.writer(text).writerows([("s", "p", "o"), *sorted(rows)])
    assert set(triples(table(text.getvalue()), separator=",")) == rows
