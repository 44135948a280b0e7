"""Properties as columns and as features."""

from datetime import date

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy import sparse

from kgplugin.errors import InputError
from kgplugin.graph.properties.features import Encoding, encode, encodings_of
from kgplugin.graph.properties.values import read_properties


def column_of(values):
    keys = [f"n{number}" for number in range(len(values))]
    return read_properties(pa.array(keys), {"key": keys, "p": values}, "key").find("p")


def likeness(values, encoding=None):
    column = column_of(values)
    rows = encode(column, encoding or encodings_of(column)[0]).of_entities(len(values))
    return (rows @ rows.T).toarray() if sparse.issparse(rows) else rows @ rows.T


def test_a_frame_is_matched_by_key():
    frame = pd.DataFrame({"id": ["b", "other", "a"], "size": [2, 9, None], "tags": [["x", "y"], [], ["z"]]})
    properties = read_properties(pa.array(["a", "b"]), frame, "id")
    size, tags = properties
    assert (size.entities.tolist(), size.values.tolist()) == ([1], [2])
    assert (tags.entities.tolist(), tags.values.to_pylist()) == ([0, 1, 1], ["z", "x", "y"])
    assert properties.moved(np.array([-1, 0])).find("tags").values.to_pylist() == ["x", "y"]
    with pytest.raises(InputError, match="column 'Id'"):
        read_properties(pa.array(["a"]), frame, "Id")
    with pytest.raises(InputError, match="is the key of a node"):
        read_properties(pa.array(["c"]), frame, "id")


@pytest.mark.parametrize(
    "values",
    [
        list(range(1950, 2050)),
        [str(year) for year in range(1950, 2050)],
        [date(year, 1, 1) for year in range(1950, 2050)],
        [f"{year}-01-01 00:00:00.000" for year in range(1950, 2050)],
        [{"latitude": 50.0, "longitude": step / 10} for step in range(100)],
    ],
)
def test_ordered_values_are_like_their_neighbours(values):
    row = likeness(values)[51]
    assert row[51] == pytest.approx(1)
    assert row[52] > row[60] > row[99] == 0


def test_words_ignore_case_and_accents_and_grams_survive_endings():
    texts = ["Café Noir", "cafe noir!", "cafes", "東京都", "京都", None, "?"]
    words, grams = likeness(texts, Encoding.WORDS), likeness(texts, Encoding.GRAMS)
    assert words[0, 1] == pytest.approx(1)
    assert words[1, 2] == 0 < grams[1, 2]
    assert words[3, 4] > 0.5
    assert not words[5:].any()


def test_an_identifier_has_nothing_to_share():
    column = column_of([f"user{number}" for number in range(100)])
    assert not any(encode(column, encoding).is_shared for encoding in encodings_of(column))


def test_the_values_decide_the_encodings():
    assert encodings_of(column_of(["red", "green"] * 10)) == (Encoding.VALUES,)
    assert encodings_of(column_of([[0, 1] * 4, [1, 0] * 4])) == (Encoding.VECTOR,)
    assert encodings_of(column_of([[1, 2], [3]])) == (Encoding.BINS,)
