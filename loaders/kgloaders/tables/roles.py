"""Judges by their values whether columns can have the roles that they were given, and guesses better ones."""

import re
from itertools import permutations
from typing import Any

from kgloaders.limits import MAX_TYPES
from kgloaders.tables.sample import MANY, Sample, Values
from kgloaders.tables.spellings import TYPES, fold, is_key_name, role_spelling, twin_names

Reading = dict[str, Any]  # role -> its column, or None

_DIRECTIONS = {"directed", "undirected", "mutual"}
_COMPARED_COLUMNS = 8
_NOTABLE_OVERLAP = 0.1


def not_types(values: Values, named: bool) -> str | None:
    """Why these are no relationship types. A column that is `named` the relation may number them."""
    if values.numeric and not (named and values.integer):
        return "holds numbers or dates"
    if values.mostly(lambda cell: fold(cell) in _DIRECTIONS, 1):
        return "holds directions"
    if values.nearly_distinct:
        return f"has another value in nearly every row, each a relationship type (the limit is {MAX_TYPES:,})"
    return None


def misplaced_types(subjects: Values, types: Values, objects: Values) -> str | None:
    """Why the column that stands in the relation's place seems to hold something else."""
    if subjects.integer and types.integer and objects.integer and _numbers_types(subjects, types, objects):
        return None
    if types.numeric or types.nearly_distinct or not types.type_names:
        if reason := not_types(types, named=False):
            return reason
        ends = subjects.shared(objects)
        shared = max(types.shared(subjects), types.shared(objects))
        if shared > max(ends, _NOTABLE_OVERLAP) or (shared > 3 * ends and shared * len(types) >= 3):
            return "holds the same names as one of the ends"
        if ends < _NOTABLE_OVERLAP / 10 and (
            _outdoes(objects, types, subjects, last=True) or _outdoes(subjects, types, objects, last=False)
        ):
            return "looks more like an end than another column does"
    return None


def _numbers_types(subjects: Values, types: Values, objects: Values) -> bool:
    fewest = min(len(subjects), len(objects))
    if len(types) == 1 or 10 * len(types) <= fewest:
        return True
    # The ends count the same entities, and there are fewer types than those.
    low, high = sorted((subjects.largest, objects.largest))
    if 3 * types.largest <= low and high <= 3 * low:
        return True
    return (2 * len(types) <= fewest or len(types) < min(fewest, 4)) and subjects.shared(objects) > 0


def _outdoes(rival: Values, types: Values, end: Values, last: bool) -> bool:
    """Whether `types` and `end` are the likelier ends, and `rival` the relation or a number about the pair."""
    alike = types.form == end.form != rival.form
    if last and rival.numeric:
        fractions = not rival.integer and rival.mostly(lambda cell: re.match(r"[01]?[.,]\d|[01]$", cell))
        return types.coded or fractions or len(types) >= MANY or (alike and types.form == "Aa" and len(types) > 2)
    if rival.numeric or len(rival) > len(types):
        return False
    if types.coded and (alike or rival.form == "A" or rival.type_names):
        return True
    if len(rival) == len(types):
        return len(rival) > 1 and rival.type_names
    if rival.type_names or (alike and types.form != "a") or (types.coded and not rival.coded and rival.form != "Aa"):
        return True
    if len(types) >= MANY and len(types) >= (2 if last else 10) * len(rival) and not types.phrases:
        return True
    # A few facts about one subject are common, and so are a few about one object.
    return len(types) >= (3 if last else 4) * len(rival) and len(end) >= len(types) * 0.75 and (last or len(rival) > 1)


def guess_roles(sample: Sample, header: list[str] | None, width: int, known: dict[str, int], typed: bool) -> Reading:
    """The likeliest subject and object, and if `typed` the predicate, which is None where no column fits."""
    taken = set(known.values())
    free = [at for at in range(width) if at not in taken and (not header or header[at])]
    roles: Reading = {role: known[role] for role in ("subject", "predicate", "object") if role in known}
    if header and not {"subject", "object"} & roles.keys():
        twins = [pair for pair in twin_names(header) if not taken & set(pair)][:MANY]
        # Of several pairs, the one that tells the most nodes apart.
        if pair := max(twins, key=lambda p: len(sample[p[0]].counts | sample[p[1]].counts), default=None):
            roles["subject"], roles["object"] = pair
    if header and typed and "predicate" not in roles:
        spellings = list(map(role_spelling, header))
        named = ((at, tier) for tier in TYPES for name in tier for at in free if spellings[at] == name)
        if fit := next(((at,) for at, tier in named if not not_types(sample[at], tier is not TYPES[-1])), None):
            roles["predicate"] = fit[0]
    free = [at for at in free if at not in roles.values()][:_COMPARED_COLUMNS]
    missing = [role for role in ("subject", "object") if role not in roles]
    readings = []
    for ends in permutations(free, len(missing)):
        reading = roles | dict(zip(missing, ends, strict=True))
        if len(ends) < 2 or ends[0] < ends[1]:
            others = [at for at in free if at not in ends] if typed and "predicate" not in roles else []
            readings += [{"predicate": at} | reading for at in (*others, None)]
    return max(readings, key=lambda reading: _likelihood(sample, header, width, reading), default={})


def _likelihood(sample: Sample, header: list[str] | None, width: int, reading: Reading) -> float:
    """A rough score. It orders suggestions, and never decides how a table is read."""
    start, middle, end = reading["subject"], reading["predicate"], reading["object"]
    subjects, objects = sample[start], sample[end]
    score = 2 * min(subjects.shared(objects) / _NOTABLE_OVERLAP, 1) * (1 - subjects.numeric / 2)
    score += (subjects.form == objects.form) * (0.5 if subjects.form == "a" else 1) - 0.1 * (start + end)
    for at in start, end:
        values = sample[at]
        score -= 3 * (values.numeric and not values.integer) + 2 * values.type_names + 3 * (not values)
        score -= 3 * values.mostly(lambda cell: cell[0] in "{[") + 3 * (width > 3 and _numbers_rows(sample, header, at))
        score += bool(header and is_key_name(header[at]))
    if middle is None:
        return score - 0.5
    types = sample[middle]
    # Types are numbered from 0, and ratings from 1.
    numbered = not header and subjects.integer and objects.integer and types.integer
    numbered = numbered and ("0" in types.counts or 10 < types.largest < min(subjects.largest, objects.largest))
    score -= 4 * bool(not types or not_types(types, numbered)) + 3 * _numbers_rows(sample, header, middle)
    score += 2 * types.type_names + 2 * (1 - len(types) / max(len(subjects), len(objects), 1))
    score += 2 * (types.form == "A" and "A" not in (subjects.form, objects.form))
    score += 3 * (numbered and types.largest < min(subjects.largest, objects.largest))
    if not types.numeric:
        score -= 2 * min(max(types.shared(subjects), types.shared(objects)) / _NOTABLE_OVERLAP, 1)
    # Under a header, a column that follows the ends is seldom their relation unless it is named so.
    return score + 0.5 * (start < middle < end) - 2 * bool(header and middle > max(start, end) and width > 3)


def _numbers_rows(sample: Sample, header: list[str] | None, at: int) -> bool:
    """Whether the column holds the ids of the rows themselves: a count, or a text made of the row's other cells."""
    values = sample[at]
    if header and fold(header[at]) in ("id", "edgeid", "rowid", "index"):
        return True
    if at or len(values) < max(values.rows, 2):
        return False
    first = sample.rows.row(0)
    if sum(len(cell) > 2 and cell in first[0] for cell in first[1:_COMPARED_COLUMNS]) > 1:
        return True
    counted = [re.search(r"\d{1,18}$", cell) for cell in list(values.counts)[:MANY]]
    if not all(counted) or (values.coded and any(sample[other].form == values.form for other in (1, 2))):
        return False
    numbers = [int(match[0]) for match in counted if match]
    return numbers[0] <= 1 and numbers == list(range(numbers[0], numbers[0] + len(numbers)))
