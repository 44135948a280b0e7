import json

import pytest

from kgplugin.errors import InputError
from tests.support import create_towns, towns_with_model, train


def by_shape(rows):
    return {(row["shape"], row["missingEdges"]): row for row in rows}


def test_queries_are_drawn_from_held_out_edges(kg):
    hidden = create_towns(kg, people=240)
    train(kg, method="rules", minutes=1)
    own = by_shape(kg.query.evaluate("m", per_shape=3))
    assert own["1p", None]["queries"] == own["1p", 1]["queries"] == 3
    assert {("2i", None), ("avg_p", None), ("avg_n", None)} < own.keys()

    test = [[person, "CITIZEN_OF", country] for person, country in hidden]
    given = by_shape(kg.query.evaluate("m", per_shape=3, test=[*test, ["nobody", "CITIZEN_OF", "c1"]]))
    assert given["1p", None]["mrr"] == 1
    with pytest.raises(InputError, match="no edge that model 'm' lacks"):
        kg.query.evaluate("m", test=[["t0", "IN", "c0"]])


def test_a_query_file_is_read_under_the_names_beside_it(kg, cli, tmp_path):
    assert ("p0", "c0") in towns_with_model(kg)
    (tmp_path / "id2ent.tsv").write_text("0\tc0\n1\tp0\n2\tt0\n3\tnobody\n")
    (tmp_path / "id2rel.tsv").write_text("0\tCITIZEN_OF\n1\tCITIZEN_OF_reverse\n2\tIN\n3\tIN_reverse\n")
    (tmp_path / "test.txt").write_text("1\t0\t0\n0\t1\t1\n")

    def evaluate(query, hard, code=0):
        path = tmp_path / "queries.jsonl"
        path.write_text(json.dumps({"type": "1p", "query": query, "easy": [], "hard": hard}))
        return cli("evaluate", "m", "--queries", path, "--json", code=code)

    rows = by_shape(map(json.loads, evaluate([1, [0]], [0]).stdout.splitlines()))
    assert rows["1p", None]["mrr"] == rows["1p", 1]["mrr"] == 1
    assert "'nobody', which the model's graph lacks" in evaluate([3, [0]], [0], code=1).stderr
    assert "already holds the hard answers" in evaluate([2, [2]], [0], code=1).stderr
    assert "line 1, is not a query" in evaluate([1, "x"], [0], code=1).stderr
