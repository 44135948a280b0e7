"""What the text of a cell means."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

NUMBER = r"^[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?$"

# Only text that its value would print as again is typed, so `007` and `1e3` stay text.
_TYPED = re.compile(
    r"(?P<integer>0|-?[1-9][0-9]*)|(?P<decimal>-?(?:0|[1-9][0-9]*)[.,][0-9]+)"
    r"|(?P<date>[0-9]{4}-[0-9]{2}-[0-9]{2})"
    r"|(?P<dateTime>[0-9]{4}-[0-9]{2}-[0-9]{2}[T ][0-9]{2}:[0-9]{2}:[0-9]{2}(?:\.[0-9]+)?(?:Z|[+-][0-9]{2}:[0-9]{2})?)"
    r"|(?P<boolean>true|false|TRUE|FALSE|True|False)"
)
_AMBIGUOUS = re.compile(
    r"-?[1-9]\d{0,2}(,\d{3})+(\.\d+)?|-?[1-9]\d{0,2}((\s\d{3})+(,\d+)?|(\.\d{3})+(\.\d{3}|,\d+))|[$€£]\s?\d[\d.,]*"
    r"|\d{1,2}[/.-]\d{1,2}[/.-]\d{2,4}|\d{4}[/.]\d{1,2}[/.]\d{1,2}|\d{1,2}[ -][A-Z][a-z]{2,8}[ -]\d{4}"
)
_FORMULA = r"'*[=+@-]"


def with_formula_guard(cell: str) -> str:
    """A spreadsheet would run a cell that starts like a formula, and shows one after an apostrophe as text."""
    return f"'{cell}" if re.match(_FORMULA, cell) and not re.match(NUMBER, cell) else cell


def without_formula_guard(cells: pa.Array) -> pa.Array:
    if not pc.any(pc.starts_with(cells, "'")).as_py():
        return cells
    return pc.replace_substring_regex(cells, f"^'({_FORMULA})", r"\1")


def is_ambiguous(cell: str) -> bool:
    """Numbers and dates in a local spelling, such as `1,234` and `01/02/2024`, which differs between countries."""
    return bool(_AMBIGUOUS.fullmatch(cell))


def typed_value(cell: str) -> tuple[str, str]:
    """A qualifier cell as text and datatype."""
    match = _TYPED.fullmatch(cell)
    if not match or not match.lastgroup or is_ambiguous(cell):
        return cell, "string"
    kind = match.lastgroup
    return cell.lower() if kind == "boolean" else cell.replace(",", ".").replace(" ", "T"), kind


def confidences(cells: pa.Array) -> tuple[pa.Array, NDArray[np.bool_]]:
    """The value of each cell, null where it is empty, and which cells are not a number from 0 to 1."""
    percent = pc.ends_with(cells, "%")
    text = pc.if_else(percent, pc.binary_join_element_wise(pc.utf8_rtrim(cells, "% \xa0"), "e-2", ""), cells)
    numbers = pc.if_else(pc.match_substring_regex(text, NUMBER), pc.replace_substring(text, ",", "."), None)
    values = pc.cast(pc.utf8_ltrim(numbers, "+"), pa.float64())
    valid = pc.and_(pc.greater_equal(values, 0), pc.less_equal(values, 1)).fill_null(False)
    return values, ~pc.or_(valid, pc.equal(cells, "")).to_numpy(zero_copy_only=False)
