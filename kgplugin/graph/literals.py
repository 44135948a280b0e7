"""Literal qualifier values as categories, so that a model can learn a vector for each."""

import math
import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Sequence

_DATE = re.compile(r"([+-]?\d{4,})-\d\d-\d\d")
_ORDERED = re.compile(r"(.*)[=~](-?\d+(?:\.\d+)?(?:e[+-]\d+)?)", re.DOTALL)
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


def ordered_literals(tokens: Sequence[str]) -> dict[str, list[tuple[float, int]]]:
    """For each qualifier, its numbers and years as (number, place among the tokens), ascending."""
    found = defaultdict(list)
    for place, token in enumerate(tokens):
        if match := _ORDERED.fullmatch(token):
            found[match[1]].append((float(match[2]), place))
    return {name: sorted(values) for name, values in found.items()}


def nearest_literals(tokens: Sequence[str], known: Sequence[str]) -> dict[int, int]:
    """For each token that is a number between two known ones of its qualifier, the place of the nearer."""
    scales, nearest = ordered_literals(known), {}
    for name, values in ordered_literals(tokens).items():
        scale = scales.get(name, [])
        for number, place in values:
            if 0 < (above := bisect_left(scale, (number, -1))) < len(scale):
                nearest[place] = min(scale[above - 1 : above + 1], key=lambda pair: abs(pair[0] - number))[1]
    return nearest
