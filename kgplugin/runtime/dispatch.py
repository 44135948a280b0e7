"""From a verb's name and Cypher values to its function."""

import inspect
import time
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, get_type_hints

from kgplugin.errors import InputError, unknown
from kgplugin.options import parse_options
from kgplugin.runtime.context import Context
from kgplugin.store.database import Database, NodeRef, RelationshipRef, Row
from kgplugin.verbs import NODE_MARK, RELATIONSHIP_MARK, VERBS


def dispatch(context: Context, name: str, arguments: Sequence[Any]) -> list[Row]:
    """Run a verb. The last argument is its config map."""
    function, parameters = _describe(name)
    if len(arguments) != len(parameters):
        raise InputError(f"kg.{name} takes ({', '.join(parameters)}).")
    *values, config = (_with_references(context.database, argument) for argument in arguments)
    for value, (parameter, kind) in zip(values, parameters.items(), strict=False):
        if kind is str and not isinstance(value, str):
            raise InputError(f"kg.{name} needs text for '{parameter}', not {'null' if value is None else repr(value)}.")
    context.workspace.calls.add(context.progress)
    try:
        return function(context, *values, parse_options(list(parameters.values())[-1], config))
    finally:
        context.workspace.last_used = time.monotonic()
        context.workspace.calls.discard(context.progress)


@cache
def _describe(name: str) -> tuple[Callable[..., list[Row]], dict[str, Any]]:
    if name not in VERBS:
        raise unknown("verb", name, VERBS)
    function = VERBS[name].load()
    hints = get_type_hints(function)
    return function, {parameter: hints[parameter] for parameter in list(inspect.signature(function).parameters)[1:]}


def _with_references(database: Database, value: Any) -> Any:
    """Bolt cannot send a node or relationship as a parameter, so clients send a marked id."""
    if isinstance(value, list | tuple):
        return [_with_references(database, item) for item in value]
    if not isinstance(value, dict):
        return value
    for mark, pattern, reference in (NODE_MARK, "(x)", NodeRef), (RELATIONSHIP_MARK, "()-[x]->()", RelationshipRef):
        if value.keys() == {mark}:
            if isinstance(value[mark], int):
                return reference(value[mark])
            rows = database.read(f"MATCH {pattern} WHERE elementId(x) = $id RETURN id(x) AS id", {"id": value[mark]})
            if not rows:
                raise InputError(f"There is no node or relationship '{value[mark]}' any more.")
            return reference(rows[0]["id"])
    return {key: _with_references(database, item) for key, item in value.items()}
