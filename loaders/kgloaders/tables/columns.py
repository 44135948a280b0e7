"""Finds a table's header and decides what each column holds."""

import re
from dataclasses import dataclass

from kgloaders.errors import InputError
from kgloaders.limits import MAX_NAME_CHARACTERS
from kgloaders.names import is_reserved
from kgloaders.options import ReadOptions

# Earlier spellings win, so that `source` is a qualifier beside `head`.
_SPELLINGS = {
    "subject": "head subject subj sub s h node1 entity1 e1 source src from start",
    "predicate": "relation predicate pred rel p r relationship relationtype property metaedge edge edgetype type label",
    "object": "tail object obj o t node2 entity2 e2 target dst destination to end",
    "confidence": "confidence conf probability prob",
}
_MOST_TITLE_ROWS = 10
EXPORTED_COLUMNS = ["head", "relation", "tail", "confidence"]
NUMBER = r"^[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?$"


@dataclass(frozen=True)
class Columns:
    subject: int
    predicate: int | None
    object: int
    confidence: int | None
    qualifiers: dict[int, tuple[str, bool]]  # position -> name, and whether its values are entities
    width: int
    ignored: list[str]


def _fold(name: str) -> str:
    return re.sub(r"[\W_]+", "", name.casefold()) or name


def _known_position(role: str, header: list[str]) -> int | None:
    folded = [re.sub(r"(?<=...)(id|name|entity|uri)$", "", _fold(cell)) for cell in header]
    return next((folded.index(name) for name in _SPELLINGS[role].split() if name in folded), None)


def _is_header(row: list[str], options: ReadOptions) -> bool:
    named = [options.subject, options.predicate, options.object, *(options.qualifiers or ())]
    named += [*options.entity_qualifiers, None if options.confidence == "none" else options.confidence]
    if wanted := {_fold(name) for name in named if name and not name.isdecimal()}:
        return len([cell for cell in row if cell]) > 1 and bool(wanted & set(map(_fold, row)))
    found = [row[at] for role in _SPELLINGS if (at := _known_position(role, row)) is not None]
    # Single letters are also names in toy graphs, so they count only as a whole set.
    letters = "".join(cell.casefold() for cell in found if len(cell) == 1)
    return letters in ("spo", "hrt", "sro") or len(found) - len(letters) >= 2


def find_header(sample: list[list[str]], options: ReadOptions) -> int | None:
    """Which of the first rows is the header. Those above it are a title."""
    if options.header is False or not sample:
        return None
    usual = sorted(map(len, sample))[len(sample) // 2]
    for index, row in enumerate(sample[:_MOST_TITLE_ROWS]):
        if _is_header(row, options):
            return index
        if sum(map(bool, row)) >= min(usual, 3) and not row[0].startswith("#"):
            numeric_below = len(sample) > index + 1 and all(
                len(below) == 4 and re.match(NUMBER, below[3]) for below in sample[index + 1 :]
            )
            worded = len(row) == 4 and row[3].isalpha() and row[3].casefold() not in ("nan", "na", "inf", "null")
            return index if options.header or (numeric_below and worded) else None
    return None


def choose_columns(file: str, header: list[str] | None, width: int, options: ReadOptions) -> Columns:
    names = header or [f"column{position}" for position in range(1, width + 1)]
    listed = f"Its columns are: {', '.join(names[:30])}." if header else f"It has {width} columns and no header."

    def position(name: str) -> int:
        for candidates, wanted in ((names, name), ([_fold(cell) for cell in names], _fold(name))):
            if wanted in candidates:
                return candidates.index(wanted)
        if name.isdecimal() and 1 <= int(name) <= len(names):
            return int(name) - 1
        raise InputError(f"{file} has no column '{name}'. {listed}")

    roles = ["subject", "object"] if options.relation else ["subject", "predicate", "object"]
    optional = [] if options.confidence == "none" else ["confidence"]
    chosen = {role: position(name) for role in roles + optional if (name := getattr(options, role))}
    entities = {position(name) for name in options.entity_qualifiers}
    asked = {position(name) for name in options.qualifiers or ()} | entities
    for role in roles + optional:
        known = _known_position(role, header or [])
        # After the object, `source` is where the row came from.
        if role == "subject" and known is not None and _fold(names[known]) == "source":
            tail = next((at for at, name in enumerate(names) if _fold(name) in ("tail", "object")), known)
            known = None if tail < known else known
        if role not in chosen and known is not None and known not in {*chosen.values(), *asked}:
            chosen[role] = known
    free = [at for at in range(len(names)) if at not in {*chosen.values(), *asked} and names[at]]
    missing = [role for role in roles if role not in chosen]
    if len(free) < len(missing) or (header and chosen.keys() & roles and missing and len(free) > len(missing)):
        raise InputError(
            f"{file}: cannot tell which column is the {missing[-1] if len(free) else missing[0]}. {listed} Name them "
            "with --subject, --predicate and --object, or give --relation if all rows share one."
        )
    chosen.update(zip(missing, free, strict=False))
    free = free[len(missing) :]
    if not header and width == len(roles) + 1 and free and optional and "confidence" not in chosen:
        chosen["confidence"] = free.pop()
    if len(set(chosen.values())) < len(chosen):
        raise InputError(f"{file}: one column was chosen for two roles. {listed}")

    kept = sorted(asked if options.qualifiers is not None else asked | set(free))
    for at in kept:
        if is_reserved(names[at]) or len(names[at]) > MAX_NAME_CHARACTERS or names.count(names[at]) > 1:
            raise InputError(f"{file}: the column name '{names[at][:60]}' is repeated, reserved or too long.")
    return Columns(
        chosen["subject"],
        chosen.get("predicate"),
        chosen["object"],
        chosen.get("confidence"),
        {at: (names[at], at in entities) for at in kept},
        len(names),
        [names[at] for at in free if at not in kept],
    )
