"""Property values: from a cell's text, and as the JSON in which they are staged and compared.

In that JSON, what JSON lacks is an object of one type and its text, such as `{"date": "2020-02-01"}`.
"""

import math
import re
import struct
from collections.abc import Callable, Mapping
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from functools import partial
from typing import Any

import msgspec

from kgloaders.natives import Constructed
from kgloaders.property_graph import temporal

Value = Any  # text, a number, a boolean, bytes, a Constructed, or a list of one of those kinds
Parser = Callable[[str], Value]

COORDINATES = "coordinates"  # a Constructed point, as `SRID X Y [Z]`
_SRIDS = {"cartesian": 7203, "cartesian-3d": 9157, "wgs-84": 4326, "wgs-84-3d": 4979}
_CRS = {srid: name for name, srid in _SRIDS.items()}
_BITS = {"byte": 8, "short": 16, "int": 32, "long": 64}
_TIMES: dict[str, Callable[..., str]] = {
    "date": temporal.date_text,
    "localtime": temporal.local_time_text,
    "time": temporal.time_text,
    "localdatetime": temporal.local_datetime_text,
    "datetime": temporal.datetime_text,
    "duration": temporal.duration_text,
}
TYPES = {"string", "char", "boolean", "float", "double", "point", *_BITS, *_TIMES}

_INTEGER = re.compile(r"\s*[+-]?\d{1,30}\s*", re.ASCII)
_FLOAT = re.compile(r"\s*[+-]?((\d+\.?\d*|\.\d+)([eE][+-]?\d+)?|NaN|Infinity)\s*", re.ASCII)
_encode = msgspec.json.Encoder().encode


def _integer(bits: int, text: str) -> int:
    if not _INTEGER.fullmatch(text) or not -(2 ** (bits - 1)) <= int(text) < 2 ** (bits - 1):
        raise ValueError(text)
    return int(text)


def _float(text: str) -> float:
    if not _FLOAT.fullmatch(text):
        raise ValueError(text)
    return float(text)


def _boolean(text: str) -> bool:
    return bool(("false", "true").index(text.strip().lower()))


def options_in(text: str) -> dict[str, str]:
    """A map such as `{crs: 'WGS-84', x: 1}`."""
    entries = (entry.partition(":") for entry in text.strip().removeprefix("{").removesuffix("}").split(","))
    return {key.strip(" '\"").lower(): value.strip(" '\"") for key, _, value in entries if key.strip()}


def _point(text: str, defaults: Mapping[str, str]) -> Constructed:
    given = {**defaults, **options_in(text.strip().removeprefix("point(").removesuffix(")"))}
    on_earth = "latitude" in given
    axes = ["longitude", "latitude"] if on_earth else ["x", "y"]
    axes += [axis for axis in ("z", "height") if axis in given][:1]
    usual = ("wgs-84" if on_earth else "cartesian") + "-3d" * (len(axes) == 3)
    try:
        crs = _CRS[int(given["srid"])] if "srid" in given else given.get("crs", usual).lower()
        srid, numbers = _SRIDS[crs], [_float(given[axis]) for axis in axes]
    except KeyError:
        raise ValueError(text) from None
    off_earth = crs.startswith("wgs") and abs(numbers[1]) > 90
    if crs.endswith("3d") != (len(axes) == 3) or off_earth or not all(map(math.isfinite, numbers)):
        raise ValueError(text)
    return Constructed(COORDINATES, " ".join(map(repr, [srid, *numbers])))


def _single(text: str) -> float:
    try:
        return struct.unpack("f", struct.pack("f", _float(text)))[0]
    except OverflowError:
        raise ValueError(text) from None


def parser(type_: str, options: Mapping[str, str] | None = None, delimiter: str = ";") -> Parser:
    """For one of neo4j-admin's types, or an array of it. It raises ValueError for text that does not fit."""
    options = options or {}
    if type_.endswith("[]"):
        # The importer widens single values to 64 bits, but not arrays.
        name = type_[:-2]
        item = _single if name == "float" else partial(_integer, _BITS[name]) if name in _BITS else None
        parse = item or parser(name, options)
        if name == "byte":
            return lambda text: bytes(_integer(8, part) % 256 for part in text.split(delimiter))
        return lambda text: list(map(parse, text.split(delimiter)))
    if type_ in _BITS:
        return partial(_integer, 64)
    if type_ in _TIMES:
        zone = [options["timezone"]] if "timezone" in options and type_ in ("time", "datetime") else []
        return lambda text: Constructed(type_, _TIMES[type_](text, *zone))
    others: dict[str, Parser] = {"float": _float, "double": _float, "boolean": _boolean}
    return partial(_point, defaults=options) if type_ == "point" else others.get(type_, str)


def type_of(value: Value) -> str:
    """As neo4j-admin names it."""
    if isinstance(value, Constructed):
        return "point" if value.function == COORDINATES else value.function
    if isinstance(value, list):
        return f"{type_of(value[0]) if value else ''}[]"
    return {str: "string", bool: "boolean", int: "long", float: "double", bytes: "byte[]"}[type(value)]


def text_of(value: Value, delimiter: str = ";") -> str:
    """As `parser` reads it."""
    if isinstance(value, Constructed):
        if value.function != COORDINATES:
            return value.text
        srid, *numbers = value.text.split(" ")
        axes = "".join(f", {axis}: {number}" for axis, number in zip("xyz", numbers, strict=False))
        return f"{{crs: {_CRS[int(srid)]}{axes}}}"
    if isinstance(value, list | bytes):
        return delimiter.join(map(text_of, value if isinstance(value, list) else memoryview(value).cast("b")))
    if isinstance(value, float):
        return repr(value).replace("inf", "Infinity").replace("nan", "NaN")
    return str(value).lower() if isinstance(value, bool) else str(value)


def from_python(value: Any) -> Value:
    """A value of Parquet's or JSON's. What Neo4j cannot hold becomes text, and None stays None."""
    if isinstance(value, list | tuple):
        items = [from_python(item) for item in value if item is not None]
        types = set(map(type_of, items))
        if types == {"long", "double"} and all(float(item) == item for item in items):
            return list(map(float, items))
        if any(type_.endswith("[]") for type_ in types):
            return _as_json_text(value)
        return items if len(types) < 2 else list(map(text_of, items))
    if isinstance(value, datetime | time):
        local = "local" if value.tzinfo is None else ""
        return parser(local + ("datetime" if isinstance(value, datetime) else "time"))(value.isoformat())
    if isinstance(value, date):
        return Constructed("date", value.isoformat())
    if isinstance(value, timedelta):
        return parser("duration")(f"P{value.days}DT{value.seconds}.{value.microseconds:06}S")
    if isinstance(value, Decimal):
        return float(value) if Decimal(repr(float(value))) == value else str(value)
    if isinstance(value, int) and not -(2**63) <= value < 2**63:
        return str(value)
    if isinstance(value, dict):
        return _as_json_text(value)
    return value if isinstance(value, str | int | float | bytes | None) else str(value)


def _as_json_text(value: Any) -> str:
    return msgspec.json.encode(value, enc_hook=str).decode()


def _tagged(value: Value) -> Any:
    kind = type(value)
    if kind is list:
        return list(map(_tagged, value))
    if kind is Constructed:
        return {type_of(value): text_of(value)}
    return {type_of(value): text_of(value)} if kind is bytes or (kind is float and not math.isfinite(value)) else value


def _untagged(value: Any) -> Value:
    if type(value) is dict:
        ((type_, text),) = value.items()
        return parser(type_)(text) if text else b""
    return list(map(_untagged, value)) if type(value) is list else value


def to_json(value: Value) -> str:
    """Equal only for equal values of one type."""
    return _encode(_tagged(value)).decode()


def from_json(text: str) -> Value:
    return _untagged(msgspec.json.decode(text))


def properties_to_json(properties: Mapping[str, Value]) -> str:
    return _encode({key: _tagged(properties[key]) for key in sorted(properties)}).decode()


def properties_from_json(text: str) -> dict[str, Value]:
    return {key: _untagged(value) for key, value in msgspec.json.decode(text, type=dict).items()}
