"""Literal qualifier values as categories, so that a model can learn a vector for each."""

import math
import re

_DATE = re.compile(r"([+-]?\d{4,})-\d\d-\d\d")
_YEARS = range(1000, 2200)
_SMALL_COUNTS = range(-20, 21)
_BUCKETS_A_DECADE = 3


def literal_token(name: str, value: object) -> str:
    """The category of one value. It depends on no other value, so it stays the same as the graph changes.

    A date becomes its year, and a quantity a third of its order of magnitude. Years and small counts stay exact.
    """
    if isinstance(value, bool):
        return f"{name}={str(value).lower()}"
    if not isinstance(value, int | float):
        date = _DATE.match(str(value))
        return f"{name}={int(date[1]) if date else value}"
    if not math.isfinite(value):
        return f"{name}={value}"
    if value == int(value) and (int(value) in _YEARS or int(value) in _SMALL_COUNTS):
        return f"{name}={int(value)}"
    bucket = round(math.log10(abs(value)) * _BUCKETS_A_DECADE) / _BUCKETS_A_DECADE
    return f"{name}~{math.copysign(10 ** min(bucket, 308), value):.1g}"
