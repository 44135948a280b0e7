"""Decides what the columns of a plain node or edge table hold, or asks."""

import re
import shlex
from collections.abc import Collection
from dataclasses import replace
from itertools import filterfalse, islice

import msgspec
import pyarrow as pa

from kgloaders.property_graph.files import Table
from kgloaders.property_graph.header import Column, Role
from kgloaders.property_graph.options import GraphOptions
from kgloaders.property_graph.values import Parser, Value, from_python, parser
from kgloaders.report import excerpt
from kgloaders.tables.cells import is_ambiguous, typed_value
from kgloaders.tables.negation import is_negation_name, likely_marks

_ID = re.compile(r"(?:(.*?)[\W_]+)?((?i:id|index|idx|key|uri|iri|curie|uuid|identifier))|(.*[a-z\d])(I[Dd]|Key)")
_ANY_NODE = "", "node", "entity", "vertex"
_LABELS = "labels", "nodelabels", "nodelabel", "nodetype", "entitytype"
_MAYBE_LABELS = "label", "category", "kind", "type"
_ENDS = {
    "subject": "object",
    "head": "tail",
    "source": "target",
    "start": "end",
    "from": "to",
    "src": "dst",
    "node1": "node2",
    "x": "y",
}
_END_SUFFIX = re.compile(r"(node|entity)?(id|index|idx|key|uri|iri|curie|uuid|identifier|name)?")
_TYPES = re.compile(r"predicate|metaedge|interaction|(edge|rel|relation|relationship)(type|label)?|type|label")
_EXPONENT = re.compile(r"-?\d(\.\d+[eE][+-]?|[eE][+-])\d{1,3}")
_TYPE_OF_DATATYPE = {"integer": "long", "decimal": "double", "dateTime": "localdatetime"}
_NO_VALUE = re.compile(r"#?n/?a|nan|null|\\N", re.IGNORECASE)
_SAMPLE = 100


def fold(name: str) -> str:
    return re.sub(r"[\W_]+", "", name.casefold())


def _id_parts(name: str) -> tuple[str, str] | None:
    """What `user_id` and `productID` identify, and their ending."""
    match = _ID.fullmatch(name)
    return match and (match[1] or match[3] or "", (match[2] or match[4]).lower())


def kind_in(name: str) -> str | None:
    """The label that a key's name gives: `User` for `user_id`."""
    stem = (_id_parts(name) or [""])[0]
    words = re.findall(r"[^\W_]+", stem.lower() if stem.isupper() else stem)
    return None if fold(stem) in _ANY_NODE else "".join(word[0].upper() + word[1:] for word in words)


def _position(table: Table, name: str) -> int:
    for names, wanted in (table.header, name), (list(map(fold, table.header)), fold(name)):
        if wanted in names:
            return names.index(wanted)
    if name.isdecimal() and 1 <= int(name) <= len(table.header):
        return int(name) - 1
    raise table.question(f"there is no column '{name}'", "Name one of these, or give its position from 1")


def _named(table: Table, names: Collection[str]) -> list[int]:
    return [at for at, name in enumerate(table.header) if fold(name) in names]


def _either(table: Table, positions: list[int]) -> str:
    return f": {' or '.join(repr(table.header[at]) for at in positions)}" if positions else ""


def _columns(table: Table, roles: dict[int, Role]) -> list[Column]:
    return [Column(at, name, roles.get(at, "property" if name else "ignore")) for at, name in enumerate(table.header)]


def node_columns(table: Table, options: GraphOptions, edge_headers: list[list[str]]) -> tuple[list[Column], list[str]]:
    """With the labels of all its nodes. The first of those is their id space."""
    key = _position(table, options.id_column) if options.id_column else _key_position(table, edge_headers)
    labels = [label for label in (table.group.name or "").split(":") if label]
    kind = kind_in(table.header[key])
    label = _label_position(table, options, certain_only=bool(labels or kind), key=key)
    if not labels and kind and label is None:
        labels = [kind]
    columns = _columns(table, {key: "id"})
    columns[key] = replace(columns[key], space=labels[0] if labels else "")
    if label is not None:
        name = table.header[label]
        # Only a column that is called labels is no property too.
        columns = [column for column in columns if column.position != label or "label" not in fold(name)]
        columns.append(Column(label, name, "label", options={"delimiter": "|;"}))
    if not _named(table, ["name"]):
        columns += [Column(at, "name", type="string") for at in _named(table, ["nodename", "entityname"])[:1]]
    found = [f"'{table.header[key]}' is the key"] + [f"the label is {name}" for name in labels]
    found += [] if label is None else [f"'{table.header[label]}' gives the labels"]
    table.staging.report.note(f"{table.name}: {', '.join(found)}.")
    return columns, labels


def _key_position(table: Table, edge_headers: list[list[str]]) -> int:
    parts = {at: found for at, name in enumerate(table.header) if (found := _id_parts(name))}
    general = [at for at, (stem, _) in parts.items() if fold(stem) in _ANY_NODE]
    # With x_index and y_index, the key is node_index and not node_id.
    endings = {suffix for header in edge_headers for suffix, _, _ in _end_pairs(header)}
    referred = [at for at in general if parts[at][1] in endings]
    candidates = referred or [at for at in general if fold(table.header[at]) == "id"] or general or list(parts)
    if len(candidates) > 1 or (candidates and not general):
        unique = [at for at in candidates if len(set(table.counts(at))) == 1]
        candidates = [0] if 0 in unique or (candidates == [0]) else unique if general else []
    if not parts and fold(table.header[0]) in ("name", "title", "code", "node", "entity", "label"):
        candidates = [0]
    if len(candidates) != 1:
        raise table.question(
            f"cannot tell which column is the nodes' key{_either(table, candidates or list(parts))}",
            "Name it with --id-column, and give --no-header if the first row is data",
        )
    return candidates[0]


def _label_position(table: Table, options: GraphOptions, certain_only: bool, key: int) -> int | None:
    if options.label_column:
        return None if options.label_column == "none" else _position(table, options.label_column)
    candidates = _named(table, _LABELS)
    if not candidates and not certain_only:
        candidates = [at for at in _named(table, _MAYBE_LABELS) if at != key and not _names_nodes(table, at)]
        biolink = [at for at in candidates if "biolink:" in next(table.distinct(at), "")]
        candidates = biolink[:1] or candidates
    if len(candidates) > 1:
        raise table.question(
            f"cannot tell which column gives the nodes' labels{_either(table, candidates)}",
            "Name it with --label-column, or give --label-column none",
        )
    return candidates[0] if candidates else None


def _names_nodes(table: Table, position: int) -> bool:
    """In Gephi's tables, and many others, a `label` is a node's name."""
    distinct, rows = table.counts(position)
    if fold(table.header[position]) != "label" or (distinct < _SAMPLE and _named(table, ("name", "title"))):
        return False
    return distinct > 0.9 * rows


def _end_pairs(header: list[str]) -> list[tuple[str, int, int]]:
    """Columns whose names are those of a start and an end, with their shared ending."""
    names, pairs = list(map(fold, header)), []
    for start, end in _ENDS.items():
        for at, name in enumerate(names):
            suffix = name.removeprefix(start)
            if name.startswith(start) and (match := _END_SUFFIX.fullmatch(suffix)) and end + suffix in names:
                pairs.append((match[2] or "", at, names.index(end + suffix)))
    return pairs


def has_general_ends(header: list[str], start: int, end: int) -> bool:
    """Whether their names, unlike `user` and `item`, say nothing of two kinds of node."""
    return header[start].startswith("column") or any({start, end} == set(pair[1:]) for pair in _end_pairs(header))


def relationship_columns(table: Table, options: GraphOptions, keys: Collection[str]) -> list[Column]:
    """`keys` are the names of the nodes' key properties."""
    start, end = _end_positions(table, options, keys)
    roles: dict[int, Role] = {start: "start", end: "end"}
    if options.predicate:
        roles[_position(table, options.predicate)] = "type"
    elif not table.group.name and not options.relation:
        roles[_type_position(table, roles)] = "type"
    if len(roles) < 2 + ("type" in roles.values()):
        raise table.question("one column was chosen for two roles", "Check --subject, --predicate and --object")
    found = ", ".join(f"'{table.header[at]}' is the {role}" for at, role in roles.items())
    table.staging.report.note(f"{table.name}: {found}.")
    columns = _columns(table, roles)
    if negation := _negation(table, options, roles):
        columns[negation.position], roles[negation.position] = negation, "negated"
    confidence = _position(table, options.confidence) if options.confidence not in (None, "none") else None
    if confidence is not None:
        columns[confidence] = replace(columns[confidence], name="confidence")
    if options.qualifiers is None:
        return columns
    kept = {*roles, confidence, *(_position(table, name) for name in options.qualifiers)}
    return [column for column in columns if column.position in kept]


def _negation(table: Table, options: GraphOptions, taken: Collection[int]) -> Column | None:
    if options.negated == "none":
        return None
    if options.negated:
        name, _, mark = options.negated.partition("=")
        return Column(_position(table, name), name, "negated", options={"mark": mark} if mark else {})
    free = {at: name for at, name in enumerate(table.header) if at not in taken}
    for at in (at for at, name in free.items() if is_negation_name(name)):
        return Column(at, free[at], "negated")
    for at, name in free.items():
        if marks := likely_marks(name, pa.array(islice(table.distinct(at), _SAMPLE), pa.string())):
            flag = shlex.quote(f"{name}={','.join(marks)}")
            raise table.question(
                f"the column '{name}' may say that a row does not hold",
                f"If it does, give --negated {flag}, and else --negated none",
            )
    return None


def _end_positions(table: Table, options: GraphOptions, keys: Collection[str]) -> tuple[int, int]:
    if options.subject and options.object:
        return _position(table, options.subject), _position(table, options.object)
    pairs = _end_pairs(table.header)
    endings = {(_id_parts(key) or ("", fold(key)))[1] for key in keys}
    if len(pairs) > 1:
        pairs = [pair for pair in pairs if pair[0] in endings] or [pair for pair in pairs if not pair[0]] or pairs
    by_key = _named(table, {fold(key) for key in keys if kind_in(key)})
    if not options.subject and not options.object:
        if len(pairs) == 1:
            return pairs[0][1:]
        if not pairs and len(by_key) == 2:
            return by_key[0], by_key[1]
    candidates = [at for pair in pairs for at in pair[1:]] or by_key
    raise table.question(
        f"cannot tell which columns are the start and the end{_either(table, candidates)}",
        "Name them with --subject and --object, and give --no-header if the first row is data",
    )


def _type_position(table: Table, taken: Collection[int]) -> int:
    def holds_types(at: int) -> bool:
        values = list(islice(table.distinct(at), _SAMPLE))
        distinct, rows = table.counts(at)
        directions = set(map(fold, values)) <= {"directed", "undirected", "mutual"}
        numbers = all(typed_value(value)[1] in ("integer", "decimal") for value in values)
        return not rows or not (directions or numbers or distinct > max(0.9 * rows, 20))

    named = [at for at, name in enumerate(table.header) if _TYPES.fullmatch(fold(name)) and at not in taken]
    candidates = list(filter(holds_types, named))
    # KGX keeps the source's own term in `relation`.
    candidates = [at for at in candidates if fold(table.header[at]) == "predicate"] or candidates
    if len(candidates) != 1:
        raise table.question(
            f"cannot tell which column is the relationships' type{_either(table, candidates or named)}",
            f"Name it with --predicate or, if all rows share one type, give --relationships TYPE={table.name}",
        )
    return candidates[0]


def _typed(cell: str) -> tuple[str, str]:
    """A cell's type, and its text as that type's parser takes it."""
    if _EXPONENT.fullmatch(cell):
        return "double", cell
    text, datatype = typed_value(cell)
    type_ = _TYPE_OF_DATATYPE.get(datatype, datatype)
    return "datetime" if type_ == "localdatetime" and re.search(r"T.*[Z+-]", text) else type_, text


def _json_list(cell: str) -> Value:
    return from_python(msgspec.json.decode(cell, type=list[str | int | float | bool]))


def inferred_parser(table: Table, column: Column) -> Parser:
    """A column has a type only if all of its values do, and lose nothing by it. Among those, `NA` is no value."""
    types: set[str] = set()
    rounded = False
    for cell in filterfalse(_NO_VALUE.fullmatch, table.distinct(column.position)):
        type_, text = ("list", cell) if cell[0] == "[" and "lists" in column.options else _typed(cell)
        try:
            value = _json_list(text) if type_ == "list" else parser(type_)(text)
        except (ValueError, msgspec.DecodeError):
            return str
        types.add(type_)
        rounded |= type_ == "long" and float(value) != value
        if type_ == "string" or (len(types) > 1 and (rounded or types != {"long", "double"})):
            if is_ambiguous(cell):
                table.staging.report.note(
                    f"{table.name}: '{column.name}' was kept as text, since {excerpt(cell)} is a date or number in a "
                    "local spelling. Write 2024-02-01 or 1234.5."
                )
            return str
    if not types:
        return str
    parse = _json_list if types == {"list"} else parser("double" if len(types) > 1 else types.pop())
    return lambda cell: None if _NO_VALUE.fullmatch(cell) else parse(_typed(cell)[1])
