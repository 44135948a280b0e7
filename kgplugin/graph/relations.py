"""Directed relations: 2k walks relationship type k forwards, and 2k + 1 backwards.

Every function takes a number, an array or a tensor.
"""

from typing import Any

import numpy as np


def directed[Ids: Any](type_: Ids, backwards: Any = False) -> Ids:
    return 2 * type_ + backwards


def inverse[Ids: Any](relation: Ids) -> Ids:
    return relation ^ 1


def type_of[Ids: Any](relation: Ids) -> Ids:
    return relation // 2


def is_backwards(relation: Any) -> Any:
    return relation % 2 == 1


def is_forwards(relation: Any) -> Any:
    return relation % 2 == 0


def forwards[Ids: Any](relation: Ids) -> Ids:
    return relation & ~1


def oriented[Ids: Any](relation: Any, first: Ids, second: Ids) -> tuple[Ids, Ids]:
    """(head, tail) as (source, target), or the other way round: the two swap where the relation runs backwards."""
    swap = is_backwards(relation)
    if np.ndim(swap) == 0:
        return (second, first) if swap else (first, second)
    shift = (second - first) * swap
    return first + shift, second - shift
