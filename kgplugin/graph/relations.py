"""Directed relations: 2k walks relationship type k forwards, and 2k + 1 backwards.

Every function takes a number, an array or a tensor.
"""

from typing import Any, TypeVar

import numpy as np

Ids = TypeVar("Ids", bound=Any)


def directed(type_: Ids, backwards: Any = False) -> Ids:
    return 2 * type_ + backwards


def inverse(relation: Ids) -> Ids:
    return relation ^ 1


def type_of(relation: Ids) -> Ids:
    return relation // 2


def is_backwards(relation: Any) -> Any:
    return relation % 2 == 1


def is_forwards(relation: Any) -> Any:
    return relation % 2 == 0


def forwards(relation: Ids) -> Ids:
    return relation & ~1


def oriented(relation: Any, first: Ids, second: Ids) -> tuple[Ids, Ids]:
    """(head, tail) as (source, target), or the other way round: the two swap where the relation runs backwards."""
    swap = is_backwards(relation)
    if np.ndim(swap) == 0:
        return (second, first) if swap else (first, second)
    shift = (second - first) * swap
    return first + shift, second - shift
