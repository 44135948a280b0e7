"""Finds where a table starts, and whether its first row names the columns."""

import re
from collections import Counter

from kgloaders.options import ReadOptions
from kgloaders.tables.cells import NUMBER
from kgloaders.tables.sample import Sample, form_of, is_type_name
from kgloaders.tables.spellings import (
    CONFIDENCES,
    OBJECTS,
    SUBJECTS,
    TYPES,
    best_named,
    fold,
    is_column_name,
    role_spelling,
    twin_names,
)

_MOST_TITLE_ROWS = 100
_COMMENT = re.compile(r"(#|%|//|!)+(\s|$)|##")
_MOST_COMPARED_COLUMNS = 30


def usual_width(sample: list[list[str]]) -> int:
    """The commonest. Of two rows, the lower is more likely the table's."""
    return Counter(len(row) for row in reversed(sample) if len(row) > 1 or len(sample) == 1).most_common(1)[0][0]


def _like_below(cell: str, at: int, below: list[list[str]]) -> bool:
    """Whether the column holds it again, or ids of its form."""
    form = form_of(cell)
    cells = [row[at] for row in below if len(row) > at]
    return cell in cells or (form.endswith("0") and form in map(form_of, cells))


def _is_header(row: list[str], below: list[list[str]], options: ReadOptions) -> bool:
    named = [
        options.subject,
        options.predicate,
        options.object,
        *(options.qualifiers or ()),
        *options.entity_qualifiers,
    ]
    named += [name for name in (options.confidence, (options.negated or "").partition("=")[0]) if name != "none"]
    if wanted := {fold(name) for name in named if name and not name.isdecimal()}:
        return len([cell for cell in row if cell]) > 1 and bool(wanted & set(map(fold, row)))
    spellings, every = list(map(role_spelling, row)), list(range(len(row)))
    found = [at for tiers in (SUBJECTS, TYPES, OBJECTS, CONFIDENCES) for at in best_named(spellings, tiers, every)[:1]]
    # Single letters are also names in toy graphs, so they count only as a whole set.
    letters = "".join(spellings[at] for at in found if len(row[at]) == 1)
    if letters in ("spo", "hrt", "sro"):
        return True
    # So are `e1` and `node2`.
    below = [other for other in below if other != row]
    found = [at for at in found if len(row[at]) > 1]
    numbered = [at for at in found if row[at][-1].isdecimal()]
    if len(numbered) == len(found) and (not below or (len(row) > 1 and _like_below(row[1], 1, below))):
        return False
    return len(found) >= 2 and not (numbered and all(_like_below(row[at], at, below) for at in numbered))


def find_start(sample: list[list[str]], options: ReadOptions) -> tuple[int, bool]:
    """The table's first row among these, and whether it is a header. Titles, comments and counts lie above it."""
    if all(len(row) == 1 for row in sample):
        return 0, False
    usual = usual_width(sample)
    start, header = None, None
    for index, row in enumerate(sample[:_MOST_TITLE_ROWS]):
        below = sample[index + 1 :]
        filled = [cell for cell in row if cell]
        comment = _COMMENT.match(row[0])
        if options.header is not False and _is_header(row, below, options):
            header = index
            # A title may use a header's words.
            if len(row) == usual and not comment:
                break
        if comment or not below:
            continue
        if len(filled) < usual and (_is_title(filled, usual, below) or all(map(str.isdecimal, filled))):
            continue
        start = index if start is None else start
        if (len(row) == usual and row[0][:1] != "#") or (len(row) > 2 and _like_below(row[1], 1, below)):
            break
    if header is not None:
        return header, True
    if options.header:
        return next((at for at in range(start or 0, len(sample)) if len(sample[at]) >= usual), start or 0), True
    return min(len(sample), _MOST_TITLE_ROWS) - 1 if start is None else start, False


def _is_title(filled: list[str], usual: int, below: list[list[str]]) -> bool:
    """One cell, unless it is a row that was typed with another separator."""
    parts = re.split(r"[\s,;|]+", filled[0], maxsplit=usual)
    return len(filled) == 1 and not (len(parts) == usual and _like_below(parts[1], 1, below))


def reads_like_names(row: list[str], below: Sample) -> bool:
    """Whether a first row that has none of the known names is a header all the same."""
    row = row[:_MOST_COMPARED_COLUMNS]
    cells = [(cell, below[at]) for at, cell in enumerate(row) if cell]
    if not len(below.rows) or any(re.match(NUMBER, cell) for cell in row):
        return False
    if any(cell in values.counts or (values.coded and values.form == form_of(cell)) for cell, values in cells):
        return False
    if any(cell in below[at].counts for cell in row[:3:2] for at in (0, 2)):
        return False
    if sum(map(is_column_name, row)) >= 2 or any(twin_names(row)):
        return True
    # Words above numbers or above ids, or a whole row in another case than the rest.
    above_numbers = [cell for cell, values in cells if values.numeric and form_of(cell) != "#"]
    if len(below.rows) == 1:
        return any(map(is_column_name, above_numbers))
    recased = len(set(map(form_of, row))) == 1 and below[1].form not in (None, form_of(row[0]))
    return bool(above_numbers) or sum(values.coded for _, values in cells) >= 2 or recased


def stands_apart(row: list[str], below: Sample) -> bool:
    """No cell of the first row comes again, though every other row shares its relation."""
    if len(row) < 3 or len(below.rows) < 3 or min(below[1].counts.values(), default=0) < 2 or is_type_name(row[1]):
        return False
    if any(
        form_of(cell) == "#" or (below[at].coded and below[at].form == form_of(cell)) for at, cell in enumerate(row[:3])
    ):
        return False
    return not any(cell in below[at].counts for cell in row[:3] for at in range(3))
