"""Wikidata's compound values, each as one text of space-separated parts.

time      `+1987-06-00T00:00:00Z 10 Q1985727`: as in the JSON, precision, calendar, and unless all are zero
          the time zone, `before` and `after`
quantity  `+1.80 Q11573 +1.79 +1.81`: amount, unit (`1` for none), and the bounds if it has any
globe     `52.5 13.4 0.01 Q2`: latitude, longitude, precision (`-` if unknown), globe
"""

import re
from contextlib import suppress
from datetime import date

ENTITY = "http://www.wikidata.org/entity/"
COMMONS_ENTITY = "https://commons.wikimedia.org/entity/"
# Commons uses Wikidata's properties and items, but has IRIs of its own for its files and their statements.
SITES = "http://www.wikidata.org/", "https://commons.wikimedia.org/"
ENTITIES, STATEMENT, REFERENCE, VALUE = (
    tuple(site + path for site in SITES) for path in ("entity/", "entity/statement/", "reference/", "value/")
)
PROP = "http://www.wikidata.org/prop/"
DIRECT = PROP + "direct/"
NO_VALUE_CLASS = PROP + "novalue/"
WIKIBASE = "http://wikiba.se/ontology#"
GREGORIAN, JULIAN, EARTH = "Q1985727", "Q1985786", "Q2"
YEAR, MONTH, DAY = 9, 10, 11  # precisions
PRECISIONS = range(15)

TIMESTAMP = re.compile(r"([+-]?\d+)-(\d\d)-(\d\d)T(\d\d:\d\d:\d\dZ)")
_JULIAN_DAY_OF_YEAR_0 = 1721425
_DAYS_IN_400_YEARS = 146097


def entity_iri(short: str) -> str:
    return short if ":" in short else (COMMONS_ENTITY if short[:1] == "M" else ENTITY) + short


def pattern_of(prefixes: tuple[str, ...]) -> str:
    return f"^({'|'.join(map(re.escape, prefixes))})"


def julian_to_ordinal(year: int, month: int, day: int) -> int:
    """A day of the Julian calendar, counted as `date.toordinal` counts."""
    year, month = year + 4800 - (month < 3), (month + 9) % 12
    return day + (153 * month + 2) // 5 + 365 * year + year // 4 - 32083 - _JULIAN_DAY_OF_YEAR_0


def ordinal_to_julian(ordinal: int) -> tuple[int, int, int]:
    days = ordinal + _JULIAN_DAY_OF_YEAR_0 + 32082
    year = (4 * days + 3) // 1461
    days -= 1461 * year // 4
    month = (5 * days + 2) // 153
    return year - 4800 + month // 10, (month + 2) % 12 + 1, days - (153 * month + 2) // 5 + 1


def gregorian_day(time: str) -> date | None:
    """The first day of the period that a time names, if it is in the years 1 to 9999."""
    timestamp, precision, calendar = time.split(" ")[:3]
    if not (match := TIMESTAMP.fullmatch(timestamp)):
        return None
    year = int(match[1])
    month = max(int(match[2]), 1) if int(precision) >= MONTH else 1
    day = max(int(match[3]), 1) if int(precision) >= DAY else 1
    try:
        if calendar == JULIAN and int(precision) >= DAY and year > 0:
            return date.fromordinal(julian_to_ordinal(year, month, day))
        return date(year, month, day)
    except (ValueError, OverflowError):
        return None


def statement_iri(id_: str) -> str:
    return STATEMENT[id_[:1] == "M"] + id_.replace("$", "-")


def statement_id(iri: str) -> str:
    """The id as the JSON spells it, with `$` after the entity's."""
    return re.sub(r"^(\w+(?:-[FS]\d+(?=-))?)-", r"\1$", iri.partition("/entity/statement/")[2])


def short_id(iri: str) -> str:
    return iri.removeprefix(ENTITY).replace(" ", "%20")[:1000]


def best_rank(ranks: list[str]) -> str:
    """The rank that is best among one property's statements. A deprecated one never is."""
    return "preferred" if "preferred" in ranks else "normal"


def time_from_rdf(instant: str, precision: int, calendar: str) -> str:
    """RDF writes times in the Gregorian calendar, with a year 0 and with 01 for an unknown month or day."""
    if not (match := TIMESTAMP.fullmatch(instant)):
        return instant
    year, month, day = int(match[1]), int(match[2]), int(match[3])
    if calendar == JULIAN and precision >= DAY:
        with suppress(ValueError):
            year, month, day = ordinal_to_julian(_ordinal(year, month, day))
    year -= year <= 0 and precision >= YEAR
    return f"{year:+05d}-{month * (precision >= MONTH):02d}-{day * (precision >= DAY):02d}T{match[4]}"


def time_to_rdf(timestamp: str, precision: int, calendar: str) -> str:
    if not (match := TIMESTAMP.fullmatch(timestamp)):
        return timestamp
    year, month, day = int(match[1]), max(int(match[2]), 1), max(int(match[3]), 1)
    year += year < 0 and precision >= YEAR
    if calendar == JULIAN and precision >= DAY:
        cycles, ordinal = divmod(julian_to_ordinal(year, month, day) - 1, _DAYS_IN_400_YEARS)
        gregorian = date.fromordinal(ordinal + 1)
        year, month, day = gregorian.year + 400 * cycles, gregorian.month, gregorian.day
    return f"{'-' * (year < 0)}{abs(year):04d}-{month:02d}-{day:02d}T{match[4]}"


def _ordinal(year: int, month: int, day: int) -> int:
    """`date.toordinal` for any year. The Gregorian calendar repeats every 400."""
    cycles, year = divmod(year - 1, 400)
    return date(year + 1, month, day).toordinal() + cycles * _DAYS_IN_400_YEARS
