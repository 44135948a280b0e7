"""Columns that say that their row does not hold."""

import re
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from kgloaders.tables.spellings import fold

_YES = ["true", "t", "yes", "y", "1", "+1", "1.0"]
_NO = ["false", "f", "no", "n", "0", "0.0"]
_DENYING_WORDS = ["not", "negated", "denied", "refuted"]
_NEGATIVE = [*_NO, "-1", "-1.0", "negative", "neg", "absent", "incorrect", "wrong", "invalid"]
_POSITIVE = [*_YES, "positive", "pos", "present", "correct", "right", "valid", "affirmed"]

_NEGATES = re.compile(r"(is)?(negated|negation|not)(boolean)?")
_MAY_NEGATE = re.compile(r"(is)?(neg|negative|negate|denied|refuted|retracted|excluded|absent|false|fake)(boolean)?")
_MAY_AFFIRM = re.compile(
    r"(is|ground|gold)?(label|class|y|true|truth(value)?|valid(ity)?|correct|holds|exists|fact|positive|polarity"
    r"|asserted|assertion|affirmed|present|gold)(boolean)?"
)


def is_negation_name(name: str) -> bool:
    return bool(_NEGATES.fullmatch(fold(name)))


@dataclass(frozen=True)
class Negation:
    column: int
    mark: str | None  # the value that negates; else the column holds true and false

    def read(self, cells: pa.Array) -> tuple[pa.Array, pa.Array]:
        """Which cells negate their row, and which are not understood."""
        cells = pc.utf8_lower(cells)
        marks = [*_YES, *_DENYING_WORDS, "x"] if self.mark is None else self.mark.lower().split(",")
        denied = pc.is_in(cells, pa.array(marks))
        understood = pc.or_(denied, pc.is_in(cells, pa.array([*_NO, ""])))
        return denied, pc.and_(pc.invert(understood), self.mark is None)


def likely_marks(name: str | None, cells: pa.Array) -> list[str]:
    """The values with which a column seems to negate rows. `name` is None if the table has no header."""
    if name is None or _MAY_AFFIRM.fullmatch(fold(name)):
        marks, others = _NEGATIVE, _POSITIVE
    elif _MAY_NEGATE.fullmatch(fold(name)):
        marks, others = _YES, _NO
    else:
        marks, others = [], []
    values = pc.unique(pc.utf8_lower(cells.filter(pc.less(pc.binary_length(cells), 12))))
    if 0 < len(values) < 6 and pc.all(pc.is_in(values, pa.array([*marks, *others, *_DENYING_WORDS, ""]))).as_py():
        # With no name to go by, 0 and 1 are mere numbers.
        marks = [mark for mark in marks if name or mark not in ("0", "0.0", "f", "n")]
    else:
        marks = []
    return sorted(values.filter(pc.is_in(values, pa.array([*marks, *_DENYING_WORDS]))).to_pylist())
