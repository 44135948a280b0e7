"""Checks Cypher's spellings of times and durations, and gives each value one spelling, so that texts can be compared.

Every function raises ValueError for text that Neo4j would refuse.
"""

import re
from datetime import date, datetime, time, timedelta
from fractions import Fraction
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

_DATE = re.compile(
    r"(?P<year>\d{4}|[+-]\d{1,9}(?=-|$))"
    r"(?:-?(?:(?P<ordinal>\d{3})|(?P<month>\d\d|(?<=-)\d(?=-))(?:-?(?P<day>\d\d?))?|W(?P<week>\d\d)(?:-?(?P<weekday>\d))?))?",
    re.ASCII,
)
_TIME = re.compile(
    r"T?(\d\d?)(?::?(\d\d)(?::?(\d\d)(?:[.,](\d{1,9}))?)?)?(Z|[+-]\d\d(?::?\d\d(?::\d\d)?)?)?(?:\[([\w/+-]+)\])?",
    re.ASCII,
)
_AMOUNT = r"(?:([+-]?\d{1,19}(?:[.,]\d{1,18})?)%s)?"
_DURATION = re.compile(
    f"([+-]?)P(?=.){''.join(_AMOUNT % unit for unit in 'YMWD')}(?:T(?=.){''.join(_AMOUNT % unit for unit in 'HMS')})?",
    re.ASCII | re.IGNORECASE,
)
_DAY = 86_400
_DAYS_A_MONTH = Fraction(2_629_746, _DAY)
_CYCLE = 400  # years after which the calendar repeats


def _match(pattern: re.Pattern[str], text: str) -> re.Match[str]:
    if match := pattern.fullmatch(text.strip()):
        return match
    raise ValueError(text)


def date_text(text: str) -> str:
    parts = {name: int(digits) for name, digits in _match(_DATE, text).groupdict().items() if digits}
    like = 2000 + parts["year"] % _CYCLE
    if "week" in parts:
        day = date.fromisocalendar(like, parts["week"], parts.get("weekday", 1))
    elif "ordinal" in parts:
        if (day := date(like, 1, 1) + timedelta(parts["ordinal"] - 1)).year != like:
            raise ValueError(text)
    else:
        day = date(like, parts.get("month", 1), parts.get("day", 1))
    year = parts["year"] + day.year - like
    return f"{year:{'04' if 0 <= year <= 9999 else '+05'}}-{day:%m-%d}"


def _clock(text: str) -> tuple[str, str | None, str | None]:
    """The time of day, its offset and its zone's name."""
    hour, minute, second, fraction, offset, zone = _match(_TIME, text).groups()
    clock = time(int(hour), int(minute or 0), int(second or 0)).isoformat()
    return clock + f".{fraction or ''}".rstrip("0").rstrip("."), offset and _offset(offset), zone


def _offset(text: str) -> str:
    digits = text[1:].replace(":", "").ljust(6, "0")
    if digits > "180000" or digits[2] > "5" or digits[4] > "5":
        raise ValueError(text)
    return f"{text[0]}{digits[:2]}:{digits[2:4]}:{digits[4:]}".removesuffix(":00") if int(digits) else "Z"


def local_time_text(text: str) -> str:
    clock, offset, zone = _clock(text)
    if offset or zone:
        raise ValueError(text)
    return clock


def time_text(text: str, default_zone: str = "Z") -> str:
    clock, offset, zone = _clock(text)
    if zone:
        raise ValueError(text)
    return clock + (offset or _clock(f"00{default_zone}")[1] or "Z")


def _day_and_time(text: str) -> tuple[str, str]:
    day, _, rest = text.strip().replace(" ", "T", 1).partition("T")
    return date_text(day), rest or "00"


def local_datetime_text(text: str) -> str:
    day, rest = _day_and_time(text)
    return f"{day}T{local_time_text(rest)}"


def datetime_text(text: str, default_zone: str = "Z") -> str:
    day, rest = _day_and_time(text)
    clock, offset, zone = _clock(rest)
    if not offset and not zone:
        offset, zone = (_offset(default_zone), None) if re.match(r"Z$|[+-]", default_zone) else (None, default_zone)
    if not zone:
        return f"{day}T{clock}{offset}"
    return f"{day}T{clock}{_needed_offset(day, clock, offset, zone)}[{zone}]"


def _needed_offset(day: str, clock: str, offset: str | None, zone: str) -> str:
    """A zone's name gives the offset, except in the hour that is repeated when clocks go back."""
    try:
        rules = ZoneInfo(zone)
    except (ZoneInfoNotFoundError, OSError):
        raise ValueError(zone) from None
    # Zone databases disagree about earlier years.
    if not offset or day < "1970":
        return ""
    local = datetime.fromisoformat(f"{day}T{clock[:8]}").replace(tzinfo=rules)
    first, second = (_offset(local.replace(fold=fold).strftime("%z")) for fold in (0, 1))
    if offset not in (first, second):
        raise ValueError(offset)
    return "" if offset == first else offset


def duration_text(text: str) -> str:
    sign, *amounts = _match(_DURATION, text).groups()
    years, months, weeks, days, hours, minutes, seconds = (
        Fraction((amount or "0").replace(",", ".")) * (-1 if sign == "-" else 1) for amount in amounts
    )
    months += 12 * years
    days += 7 * weeks + (months - int(months)) * _DAYS_A_MONTH
    seconds += 3600 * hours + 60 * minutes + (days - int(days)) * _DAY
    if (abs(months) * _DAYS_A_MONTH + abs(days)) * _DAY + abs(seconds) >= 2**63:
        raise ValueError(text)
    whole, nanoseconds = divmod(round(abs(seconds) * 10**9), 10**9)
    fraction = f".{nanoseconds:09}".rstrip("0").rstrip(".")
    return f"P{int(months)}M{int(days)}DT{'-' if seconds < 0 else ''}{whole}{fraction}S"
