"""Literals as the values that Neo4j and its drivers can hold. What cannot be held exactly stays text."""

import math
import re
from collections.abc import Callable
from datetime import date, datetime, time
from decimal import Decimal
from typing import NamedTuple

from kgloaders.statements import GLOBE, QUANTITY, TIME
from kgloaders.wikidata import values as wikidata


class Constructed(NamedTuple):
    """A value that Cypher builds from text with the function of this name."""

    function: str  # date, datetime, localdatetime, time, localtime, duration or point
    text: str


Native = str | int | float | bool | Constructed

_ZONE = r"(Z|[+-](?:0\d|1[0-3]):[0-5]\d|[+-]14:00)?"
_CLOCK = r"\d\d:\d\d:\d\d(?:\.\d+)?"
_DAY = r"-?\d{4,}-\d\d-\d\d"


def _match(pattern: str, text: str) -> re.Match[str]:
    if match := re.fullmatch(pattern, text.strip(), re.ASCII):
        return match
    raise ValueError(text)


def _integer(text: str) -> Native:
    digits = _match(r"[+-]?\d+", text)[0]
    return int(digits) if len(digits) < 40 and -(2**63) <= int(digits) < 2**63 else text


def _decimal(text: str) -> Native:
    number = float(digits := _match(r"[+-]?(\d+\.?\d*|\.\d+)", text)[0])
    return number if Decimal(repr(number)) == Decimal(digits) else text


def _double(text: str) -> Native:
    number = float(_match(r"[+-]?((\d+\.?\d*|\.\d+)([eE][+-]?\d+)?|INF)|NaN", text)[0])
    return number if math.isfinite(number) else text


def _date(text: str) -> Native:
    day = _match(f"({_DAY}){_ZONE}", text)[1]
    return Constructed("date", date.fromisoformat(day).isoformat()) if _driver_holds(day) else text


def _date_time(text: str) -> Native:
    day, clock, zone = _match(f"({_DAY})T({_CLOCK}){_ZONE}", text).groups()
    if not _driver_holds(day) or clock.startswith("24") or len(clock) > 18:
        return text
    datetime.fromisoformat(f"{day}T{clock}")
    return Constructed("datetime" if zone else "localdatetime", text.strip())


def _time(text: str) -> Native:
    clock, zone = _match(f"({_CLOCK}){_ZONE}", text).groups()
    if clock.startswith("24") or len(clock) > 18:
        return text
    time.fromisoformat(clock)
    return Constructed("time" if zone else "localtime", text.strip())


def _driver_holds(day: str) -> bool:
    return len(day) == 10 and not day.startswith("0000")


def _duration(text: str) -> Native:
    simple = r"P(?=.)(\d{1,6}Y)?(\d{1,6}M)?(\d{1,6}D)?(T(?=.)(\d{1,6}H)?(\d{1,6}M)?(\d{1,9}(\.\d{1,9})?S)?)?"
    return Constructed("duration", text) if re.fullmatch(simple, text, re.ASCII) else text


def _wikidata_time(text: str) -> Native:
    day = wikidata.gregorian_day(text)
    return Constructed("date", day.isoformat()) if day else text.partition(" ")[0]


def _wikidata_quantity(text: str) -> Native:
    amount = text.partition(" ")[0]
    return _integer(amount) if amount[1:].isdecimal() else _double(amount)


def _wikidata_globe(text: str) -> Native:
    latitude, longitude, _, globe = text.split(" ")
    on_earth = globe == wikidata.EARTH and abs(float(latitude)) <= 90 and abs(float(longitude)) <= 180
    return Constructed("point", f"{latitude} {longitude}") if on_earth else text


_INTEGERS = "integer long int short byte nonNegativeInteger positiveInteger nonPositiveInteger negativeInteger"
_CONVERTERS: dict[str, Callable[[str], Native]] = {
    **dict.fromkeys(f"{_INTEGERS} unsignedLong unsignedInt unsignedShort unsignedByte".split(), _integer),
    "decimal": _decimal,
    "double": _double,
    "float": _double,
    "boolean": lambda text: _match("true|false|1|0", text)[0] in ("true", "1"),
    "gYear": lambda text: _integer(_match(rf"(-?\d+){_ZONE}", text)[1]),
    "date": _date,
    "dateTime": _date_time,
    "dateTimeStamp": _date_time,
    "time": _time,
    **dict.fromkeys(("duration", "dayTimeDuration", "yearMonthDuration"), _duration),
    TIME: _wikidata_time,
    QUANTITY: _wikidata_quantity,
    GLOBE: _wikidata_globe,
}
CHECKED_DATATYPES = {datatype for datatype in _CONVERTERS if not datatype.startswith("!")}


def is_well_formed(text: str, datatype: str | None) -> bool:
    try:
        _CONVERTERS.get(datatype or "", str)(text)
    except ValueError:
        return False
    return True


def native(text: str, datatype: str | None) -> Native:
    if datatype not in _CONVERTERS:
        return text
    try:
        return _CONVERTERS[datatype](text)
    except ValueError:
        return text


def _kind(value: Native) -> object:
    return value.function if isinstance(value, Constructed) else type(value)


def native_list(values: list[tuple[str, str | None]]) -> list[Native]:
    """Several values of one property. A Neo4j list has one type, so a mixed one holds text."""
    natives = [native(*value) for value in values]
    kinds = set(map(_kind, natives))
    if len(kinds) == 1:
        return natives
    numbers = [float(value) for value in natives if isinstance(value, int | float) and float(value) == value]
    if kinds == {int, float} and len(numbers) == len(natives):
        return list(numbers)
    return [
        value.text if isinstance(value, Constructed) else value if isinstance(value, str) else text
        for value, (text, _) in zip(natives, values, strict=True)
    ]
