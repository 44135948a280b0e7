"""Turns a doubt into a refusal, with flags that were tried on the first rows and the links that they give."""

import shlex
from collections.abc import Callable
from typing import Any

from msgspec.structs import replace

from kgloaders.errors import InputError
from kgloaders.options import ReadOptions
from kgloaders.tables.columns import Columns, describe_columns
from kgloaders.tables.doubts import Doubt, UnclearRoles
from kgloaders.tables.ends import keys_of
from kgloaders.tables.layout import Layout
from kgloaders.tables.roles import guess_roles
from kgloaders.tables.spellings import is_key_name, is_label_name

_PLACEHOLDER_TYPE = "RELATED_TO"
_SHOWN_ROWS = 3
_MOST_DOUBTS = 6


def refusal(doubt: Doubt, options: ReadOptions, layout_with: Callable[[ReadOptions], Layout]) -> InputError:
    """One answer may bring up the next doubt, so all are answered before any is shown."""
    layout = layout_with(options)
    name, columns = layout.source.name, None
    doubts, answers = [doubt], dict[str, Any]()
    while len(doubts) <= _MOST_DOUBTS and (answer := _answer(doubts[-1], layout)):
        answers |= answer
        try:
            layout = layout_with(replace(options, **answers))
            columns = layout.columns()
            break
        except Doubt as further:
            doubts.append(further)
        except InputError as error:
            doubts.append(Doubt(str(error).removeprefix(name).strip(": ."), {}))
    lines = [f"{name}: {doubt}. Nothing was loaded. {describe_columns(layout.header, layout.width)}"]
    lines += [f"Also, {further}." for further in doubts[1:]]
    if columns:
        lines += ["Add these flags if they read it rightly:", f"  {_flags(answers)}", "Its first rows would be:"]
        lines += [f"  {link}" for link in _links(layout, columns)]
    else:
        lines.append("Name its columns with --subject, --predicate and --object.")
    names = layout.header or []
    if (
        names
        and is_key_name(names[0])
        and any(map(is_label_name, names))
        and len(layout.sample[0]) == layout.sample[0].rows
    ):
        lines.append("If its rows are nodes and not links, give the file as --labels instead.")
    return InputError("\n".join([*lines, *dict.fromkeys(each.otherwise for each in doubts if each.otherwise)]))


def _answer(doubt: Doubt, layout: Layout) -> dict[str, Any]:
    if not isinstance(doubt, UnclearRoles):
        return doubt.options
    options = layout.options
    guess = guess_roles(layout.sample, layout.header, layout.width, doubt.known, not options.relation)
    roles = [role for role in ("subject", "predicate", "object") if guess.get(role) is not None]
    answer = {role: layout.column_option(guess[role]) for role in roles if not getattr(options, role)}
    return answer | (
        {"relation": _PLACEHOLDER_TYPE} if guess and "predicate" not in roles and not options.relation else {}
    )


def _flags(options: dict[str, Any]) -> str:
    flags = ([f"--{name.replace('_', '-')}", *([] if value is True else [value])] for name, value in options.items())
    return shlex.join(word for flag in flags for word in flag)


def _links(layout: Layout, columns: Columns) -> list[str]:
    options, rows = layout.options, layout.rows.select(slice(_SHOWN_ROWS))
    subjects = keys_of(rows.column(columns.subject), options.subject_label).to_pylist()
    objects = keys_of(rows.column(columns.object), options.object_label).to_pylist()
    types = (
        [options.relation or ""] * len(rows)
        if columns.predicate is None
        else rows.column(columns.predicate).to_pylist()
    )
    negation = columns.negation
    denied = negation.read(rows.column(negation.column))[0].to_pylist() if negation else [False] * len(rows)
    return [
        f"{'not ' * no}({_shown(subject)})-[:{_shown(type_)}]->({_shown(object_)})"
        for no, subject, type_, object_ in zip(denied, subjects, types, objects, strict=True)
    ]


def _shown(cell: str) -> str:
    return repr(cell[:60])[1:-1]
