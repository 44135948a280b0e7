"""The 14 benchmark shapes of BetaE (Ren and Leskovec, 2020), in the nested form of its query files.

`[anchor or subquery, [relations]]` is a chain, in which -2 negates. Any other list is an intersection of its branches,
or their union if it ends in `[-1]`.
"""

from dataclasses import dataclass
from typing import Any

from kgplugin.graph.arrays import Ints
from kgplugin.logic.program import AND, NOT, OR, Anchor, Hop, Program

Nested = list[Any]
NEGATION = -2
UNION = [-1]

_1P, _2P, _3P = ([0, [0] * length] for length in (1, 2, 3))
_NOT_1P, _NOT_2P = ([0, [0] * length + [NEGATION]] for length in (1, 2))

# Zeros stand for the anchors and relations that the sampler fills in.
SHAPES: dict[str, Nested] = {
    "1p": _1P,
    "2p": _2P,
    "3p": _3P,
    "2i": [_1P, _1P],
    "3i": [_1P, _1P, _1P],
    "pi": [_2P, _1P],
    "ip": [[_1P, _1P], [0]],
    "2u": [_1P, _1P, UNION],
    "up": [[_1P, _1P, UNION], [0]],
    "2in": [_1P, _NOT_1P],
    "3in": [_1P, _1P, _NOT_1P],
    "inp": [[_1P, _NOT_1P], [0]],
    "pin": [_2P, _NOT_1P],
    "pni": [_NOT_2P, _1P],
}
NEGATED_SHAPES = tuple(shape for shape in SHAPES if "n" in shape)


@dataclass(frozen=True, eq=False)
class Query:
    """A benchmark query. Easy answers follow from the observed edges, and hard ones need a missing edge."""

    shape: str
    program: Program
    easy: Ints
    hard: Ints


def is_chain(nested: Nested) -> bool:
    match nested:
        case [_, [*relations]]:
            return all(isinstance(item, int) and (item >= 0 or item == NEGATION) for item in relations)
    return False


def program_of(nested: Nested) -> Program:
    if not isinstance(nested, list) or len(nested) < 2:
        raise ValueError(f"{nested!r:.40} is neither a chain nor a list of branches")
    if is_chain(nested):
        start, relations = nested
        steps: Program = tuple(NOT if relation == NEGATION else Hop(relation) for relation in relations)
        return (Anchor(start), *steps) if isinstance(start, int) and start >= 0 else program_of(start) + steps
    operator, branches = (OR, nested[:-1]) if nested[-1] == UNION else (AND, nested)
    program = program_of(branches[0])
    for branch in branches[1:]:
        program += (*program_of(branch), operator)
    return program
