"""Gives a prediction's qualifiers, which it holds as JSON, the types that they have on a fact."""

import json
import re

from kgplugin.errors import DatabaseError
from kgplugin.store.database import Database, quote
from kgplugin.store.reserved import is_fact
from kgplugin.store.writeback.predictions import TYPED

_TEMPORAL = re.compile(r"\d[-:]\d|^P.*\d[YMWDHS]$")
_CONSTRUCTORS = {
    "DATE": "date",
    "ZONED DATETIME": "datetime",
    "LOCAL DATETIME": "localdatetime",
    "ZONED TIME": "time",
    "LOCAL TIME": "localtime",
    "DURATION": "duration",
}


def type_qualifiers(database: Database, prediction: int, type_: str, qualifiers: str | None) -> list[str]:
    """Set the prediction's `TYPED` property for each qualifier that lacks it, and return their names.

    A date that was given as text, as on the command line, becomes a date where the stored facts hold dates.
    """
    given = json.loads(qualifiers or "{}")
    for name, value in given.items():
        expression = "$value"
        if function := _constructor(database, type_, name, value if isinstance(value, list) else [value]):
            expression = f"[text IN $value | {function}(text)]" if isinstance(value, list) else f"{function}($value)"
        database.write(
            f"MATCH ()-[p]->() WHERE id(p) = $id AND p[$key] IS NULL SET p[$key] = {expression}",
            {"id": prediction, "key": TYPED + name, "value": value},
        )
    return list(given)


def _constructor(database: Database, type_: str, name: str, values: list[object]) -> str | None:
    if not values or not all(isinstance(value, str) and _TEMPORAL.search(value) for value in values):
        return None
    for pattern in f"r:{quote(type_)}", "r":
        if example := database.read(
            f"MATCH ()-[{pattern}]->() WHERE r[$name] IS NOT NULL AND {is_fact('r')} "
            "RETURN valueType(([] + r[$name])[0]) AS type LIMIT 1",
            {"name": name},
        ):
            function = _CONSTRUCTORS.get(example[0]["type"].removesuffix(" NOT NULL"))
            return function if function and _can_parse(database, function, values) else None
    return None


def _can_parse(database: Database, function: str, texts: list[object]) -> bool:
    """Asked in a read, since a failure would end the open transaction."""
    try:
        database.read(f"RETURN [text IN $texts | toString({function}(text))] AS parsed", {"texts": texts})
    except DatabaseError:
        return False
    return True
