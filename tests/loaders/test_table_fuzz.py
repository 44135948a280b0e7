"""Whatever a table holds, it is read or refused with a message."""

import io
import random
from contextlib import suppress

from kgloaders.errors import InputError
from kgloaders.options import ReadOptions
from kgloaders.read import stage
from kgloaders.staging import Staging

NAMES = "head relation tail source target type label negated id x_id y_id x_type userId itemId node1 node2 confidence"
VALUES = 'a b Ann Q1 Q2 P31 bornIn 0 1 -1 7 0.5 ² 2001-02-03 true NOT Directed # #a % " "a" {"a":1} {"a":1,"b":[]}'
OPTIONS = [{}] * 6 + [
    {"header": True},
    {"header": False},
    {"relation": "R"},
    {"subject": "2"},
    {"predicate": "3"},
    {"negated": "4"},
    {"subject_label": "A"},
    {"skip_invalid": True},
    {"format": "statements"},
]


def random_table(chance):
    width, separator = chance.randint(1, 6), chance.choice(",\t ")
    rows = [chance.choices(NAMES.split(), k=width)] * (chance.random() < 0.6)
    columns = [chance.sample([*VALUES.split(), ""], chance.randint(1, 4)) for _ in range(width)]
    rows += [list(map(chance.choice, columns)) for _ in range(chance.randint(0, 5))]
    text = "".join(separator.join(row[: chance.choice([9] * 12 + [0, 1, 2])]) + "\n" for row in rows)
    return io.BytesIO(text.encode())


def test_random_tables():
    chance, stored = random.Random(0), 0
    for _ in range(80):
        options = ReadOptions(**chance.choice(OPTIONS) | chance.choice(OPTIONS))
        with Staging(options) as staging, suppress(InputError):
            stage(random_table(chance), staging, [random_table(chance)] if chance.random() < 0.1 else [])
            report = staging.report
            assert report.read == report.stored + report.skipped.total() + report.rejected
            stored += report.stored
    assert stored
