"""Labels for the two ends of an edge list, which keep user 1 and item 1 apart."""

import re

import pyarrow as pa
import pyarrow.compute as pc

from kgloaders.options import ReadOptions
from kgloaders.report import excerpt
from kgloaders.tables.columns import Columns
from kgloaders.tables.doubts import Doubt
from kgloaders.tables.sample import Sample
from kgloaders.tables.spellings import is_key_name, kind_words, words

_IRI_START = "^(https?://|urn:|file:)"
# Roles that a node has towards another of its own kind.
_PEERS = re.compile(r"friend|follow\w*|manager|boss|supervisor|parent|child|cit(ed|ing)|sender|receiver|recipient")
_KIND_WORDS = ["type"], ["kind"], ["category"], ["class"]


def keys_of(ids: pa.Array, label: str | None) -> pa.Array:
    """`User:1` for 1. An IRI names one thing wherever it stands, so it stays as it is."""
    if not label:
        return ids
    unchanged = pc.or_(pc.match_substring_regex(ids, _IRI_START), pc.equal(ids, ""))
    return pc.if_else(unchanged, ids, pc.binary_join_element_wise(label, ids, ":"))


def _is_settled(options: ReadOptions) -> bool:
    return bool(options.subject_label or options.object_label or options.shared_ids)


def clashing_ids(header: list[str] | None, columns: Columns, options: ReadOptions) -> str | None:
    """If the ends' names say that they are of two kinds, a pattern for the values that they must not share."""
    if not header or _is_settled(options):
        return None
    names = header[columns.subject], header[columns.object]
    first, second = map(kind_words, names)
    # `follower` and `followee` are of one kind.
    if not first or not second or any(a[:5] == b[:5] for a in first for b in second):
        return None
    # Outside a column of ids, a name in words is the same thing in both.
    return "." if any(map(is_key_name, names)) else r"\d"


def overlap(header: list[str], columns: Columns, sample: Sample, shared: str) -> Doubt:
    names = header[columns.subject], header[columns.object]
    reason = f"{excerpt(shared)} is in both {excerpt(names[0])} and {excerpt(names[1])}, and would be one node"
    subjects, objects = sample[columns.subject], sample[columns.object]
    prefixed = subjects.coded and subjects.form == objects.form and not any(map(is_key_name, names))
    if prefixed or any(_PEERS.fullmatch(word) for name in names for word in words(name)):
        return Doubt(
            reason, {"shared_ids": True}, "If it is two nodes, give --subject-label and --object-label instead."
        )
    labels = ["".join(word.capitalize() for word in kind_words(name)) for name in names]
    options = {"subject_label": labels[0], "object_label": labels[1]}
    return Doubt(reason, options, "If it is one node, give --shared-ids instead of the labels.")


def id_of_two_kinds(header: list[str], columns: Columns, options: ReadOptions, sample: Sample) -> str | None:
    """A number that columns such as `x_type` and `y_type` give two kinds."""
    if _is_settled(options):
        return None
    parts = list(map(words, header))
    kinds: dict[str, str] = {}
    for end in columns.subject, columns.object:
        side = parts[end][:-1] if is_key_name(header[end]) else parts[end]
        if side and (found := [at for at, name in enumerate(parts) if name in [side + word for word in _KIND_WORDS]]):
            for id_, kind in zip(*(sample.rows.column(at).to_pylist() for at in (end, found[0])), strict=True):
                if kind and id_.isdecimal() and kinds.setdefault(id_, kind) != kind:
                    return f"{excerpt(id_)} is the id of a {excerpt(kinds[id_])} and of a {excerpt(kind)}"
    return None
