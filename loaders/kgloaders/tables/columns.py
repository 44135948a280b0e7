"""Decides what each column holds, from the user's options and the header."""

from collections import Counter
from dataclasses import dataclass

from kgloaders.errors import InputError
from kgloaders.limits import MAX_NAME_CHARACTERS
from kgloaders.names import is_reserved
from kgloaders.options import ReadOptions
from kgloaders.report import excerpt
from kgloaders.tables.doubts import UnclearRoles
from kgloaders.tables.negation import Negation, is_negation_name
from kgloaders.tables.sample import Sample
from kgloaders.tables.spellings import (
    CONFIDENCES,
    END_PAIRS,
    OBJECTS,
    SUBJECTS,
    TYPES,
    best_named,
    fold,
    is_label_name,
    role_spelling,
)

EXPORTED_COLUMNS = ["head", "relation", "tail", "confidence"]
ROLES = "subject", "predicate", "object"
_LISTED_COLUMNS = 30


@dataclass(frozen=True)
class Columns:
    subject: int
    predicate: int | None
    object: int
    confidence: int | None
    negation: Negation | None
    qualifiers: dict[int, tuple[str, bool]]  # position -> name, and whether its values are entities
    names: list[str]
    ignored: list[str]
    placed: set[str]  # the roles that only their place gave to a column

    @property
    def width(self) -> int:
        return len(self.names)


def describe_columns(header: list[str] | None, width: int) -> str:
    if not header:
        return f"It has {width} columns and no header."
    return f"Its columns are: {', '.join(name[:60] for name in header[:_LISTED_COLUMNS])}."


def choose_columns(
    file: str, header: list[str] | None, width: int, options: ReadOptions, sample: Sample | None = None
) -> Columns:
    names = header or [f"column{position}" for position in range(1, width + 1)]
    listed, folded = describe_columns(header, width), list(map(fold, names))

    def position(name: str) -> int:
        for candidates, wanted in ((names, name), (folded, fold(name))):
            if wanted in candidates:
                return candidates.index(wanted)
        if name.isdecimal() and 1 <= int(name) <= len(names):
            return int(name) - 1
        raise InputError(f"{file} has no column '{name}'. {listed}")

    roles = ["subject", "object"] if options.relation else list(ROLES)
    optional = [role for role in ("confidence", "negated") if getattr(options, role) != "none"]
    given = {role: getattr(options, role) for role in roles + optional}
    given["negated"], marked, mark = (given.get("negated") or "").partition("=")
    chosen = {role: position(name) for role, name in given.items() if name}
    if len(set(chosen.values())) < len(chosen):
        raise InputError(f"{file}: one column was chosen for two roles. {listed}")
    entities = {position(name) for name in options.entity_qualifiers}
    asked = {position(name) for name in options.qualifiers or ()} | entities

    def free() -> list[int]:
        taken = {*chosen.values(), *asked}
        return [at for at, name in enumerate(names) if name and at not in taken]

    if header:
        if header[:4] == EXPORTED_COLUMNS:
            own = {role: at for at, role in enumerate([*ROLES, "confidence"]) if role in roles + optional}
            chosen |= {role: at for role, at in own.items() if role not in chosen and at in free()}
        _choose_by_name(header, [role for role in roles + optional if role not in chosen], free(), chosen, sample)
    placed = [role for role in roles if role not in chosen]
    named = dict(chosen)
    if placed:
        rest = free()
        chosen.update(zip(placed, rest, strict=False))
        order = [chosen.get(role) for role in roles]
        # Under a header, a place speaks only where the columns stand in the usual order with none to spare.
        unusual = header and (len(rest) > len(placed) or order != sorted(at or 0 for at in order))
        if len(rest) < len(placed) or unusual:
            missing = "predicate" if "predicate" in placed and len(rest) < len(placed) else placed[0]
            raise UnclearRoles(f"cannot tell which column is the {missing.replace('predicate', 'relation')}", named)
    if not header and width == len(roles) + 1 and free() and "confidence" in optional and "confidence" not in chosen:
        chosen["confidence"] = free()[-1]
        placed.append("confidence")

    kept = sorted(asked if options.qualifiers is not None else asked | set(free()))
    repeats = Counter(names[at] for at in kept)
    for at in kept:
        if is_reserved(names[at]) or len(names[at]) > MAX_NAME_CHARACTERS or repeats[names[at]] > 1:
            raise InputError(f"{file}: the column name '{names[at][:60]}' is repeated, reserved or too long.")
    return Columns(
        chosen["subject"],
        chosen.get("predicate"),
        chosen["object"],
        chosen.get("confidence"),
        Negation(chosen["negated"], mark if marked else None) if "negated" in chosen else None,
        {at: (names[at], at in entities) for at in kept},
        names,
        [names[at] for at in free() if options.qualifiers is not None],
        set(placed),
    )


def _choose_by_name(
    header: list[str], roles: list[str], free: list[int], chosen: dict[str, int], sample: Sample | None
) -> None:
    # `subject_name` gives way to `subject_id`.
    free = sorted(free, key=lambda at: is_label_name(header[at]) and fold(header[at]) != "label")
    spellings = list(map(role_spelling, header))
    rivals: dict[str, list[int]] = {}
    if "subject" in roles and "object" in roles and (pairs := _end_pairs(spellings, free, sample)):
        rivals["subject"], rivals["object"] = map(list, zip(*pairs, strict=True))
    for role, tiers in ("object", OBJECTS), ("subject", SUBJECTS), ("predicate", TYPES), ("confidence", CONFIDENCES):
        if role in roles and role not in rivals:
            rivals[role] = best_named(spellings, tiers, free)
            # After the object, `source` is where the row came from.
            if role == "subject" and (tail := rivals.get("object")) and spellings[tail[0]] in ("tail", "object"):
                rivals[role] = [at for at in rivals[role] if spellings[at] != "source" or at < tail[0]]
    if "negated" in roles:
        rivals["negated"] = [at for at in free if is_negation_name(header[at])][:1]
    doubtful = {}
    for role, found in rivals.items():
        others = [at for at in found[1:] if spellings[at] != spellings[found[0]] or header[at] == header[found[0]]]
        # A copy of a column is no rival.
        others = [at for at in others if not sample or sample[at].counts != sample[found[0]].counts]
        if others and role != "confidence":
            doubtful[role] = f"{excerpt(header[found[0]])} and {excerpt(header[others[0]])}"
        elif found:
            chosen[role] = found[0]
    for role, both in doubtful.items():
        raise UnclearRoles(f"{both} could each be the {role.replace('predicate', 'relation')}", chosen)


def _end_pairs(spellings: list[str], free: list[int], sample: Sample | None) -> list[tuple[int, int]]:
    first = {spellings[at]: at for at in reversed(free)}

    def is_period(start: int) -> bool:
        if not sample or spellings[start] not in ("from", "start"):
            return False
        return not sample[start] or sample[start].temporal or (spellings[start] == "start" and sample[start].numeric)

    for tier in END_PAIRS:
        if pairs := [(first[start], first[end]) for start, end in tier if start in first and end in first]:
            return [pair for pair in pairs if not is_period(pair[0])] or pairs
    return []
