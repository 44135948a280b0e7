"""Which values co-occur in a statement, and in what roles: the targets of the decoder's pointers.

A group holds the values that occur with one value through one pair of roles. Each value also has a group of itself, and
each role has one of the values that fill it, which a question's blank points to.
"""

import numpy as np

from kgplugin.graph.arrays import Ints, expand_ranges
from kgplugin.kernels.ragged import Pointers
from kgplugin.models.stare.settings import StarESettings
from kgplugin.models.stare.statements import BLANK, Statements, offsets_of

_MOST_MEMBERS = 12  # in a longer statement, qualifiers are not paired with one another
_ROLE_PAIRS = 4093  # keys that all pairs of roles are hashed to
_SIZES = 8  # of groups, in powers of two
_MATCHES = 16  # the ways in which a group's two roles can equal the token's and the blank's


def key_count(settings: StarESettings) -> int:
    """A pointer's key is the sum of one for each role, one for the pair, and one for the matches and the size."""
    return 2 * (settings.roles + 1) + _ROLE_PAIRS + _MATCHES * _SIZES


class Cooccurrences:
    def __init__(self, statements: Statements, settings: StarESettings) -> None:
        self._values, self._roles = settings.values, settings.roles + 1  # the last role stands for "itself"
        first, second = _member_pairs(statements)
        self._pairs_of = offsets_of(statements.owner[first], len(statements))
        role, value, every = statements.role, statements.value, np.arange(self._values)
        source = np.concatenate([np.where(first == second, self._values + role[first], value[first]), every])
        kind = np.concatenate([role[first] * self._roles + role[second], np.full(len(every), self._roles**2 - 1)])
        groups, group = np.unique(source * self._roles**2 + kind, return_inverse=True)
        links, self._link_of_pair, self._count = np.unique(
            group * self._values + np.concatenate([value[second], every]), return_inverse=True, return_counts=True
        )
        self._target = links % self._values
        self._links_of = offsets_of(links // self._values, len(groups))
        self._groups_of = offsets_of(groups // self._roles**2, self._values + self._roles)
        self._kind = groups % self._roles**2

    def pointers(self, questions: Statements, column_of: Ints, hidden: Ints) -> Pointers:
        """From each token to its groups, as if the `hidden` statements were not stored.

        column_of: int64 [values], each one's column among the logits, or -1.
        """
        blank = questions.value == BLANK
        source = np.where(blank, self._values + questions.role, questions.value)
        token, group = expand_ranges(self._groups_of[source], self._groups_of[source + 1])
        groups, group = np.unique(group, return_inverse=True)
        owner, link = expand_ranges(self._links_of[groups], self._links_of[groups + 1])
        _, hidden_pairs = expand_ranges(self._pairs_of[hidden], self._pairs_of[hidden + 1])
        count = self._count[link] - np.bincount(self._link_of_pair[hidden_pairs], minlength=len(self._count))[link]
        size = np.log2(np.bincount(owner, count, len(groups)).clip(1, 2 ** (_SIZES - 1))).astype(np.int64)
        column = column_of[self._target[link]]
        live = np.flatnonzero((column >= 0) & (count > 0))
        offsets = offsets_of(owner[live], len(groups))
        useful = np.diff(offsets)[group] > 0
        token, group = token[useful], group[useful]

        row, kind = questions.owner[token], self._kind[groups][group]
        near, far = np.divmod(kind, self._roles)
        own, asked = questions.role[token], questions.role[blank][row]
        matches = (near == own) + 2 * (far == asked) + 4 * (near == asked) + 8 * (far == own)
        parts = near, far, kind % _ROLE_PAIRS, matches * _SIZES + size[group]
        key = np.stack(parts, 1) + np.cumsum([0, self._roles, self._roles, _ROLE_PAIRS])
        weight = np.log2(1 + count[live], dtype=np.float32)
        return Pointers(row, token, key, offsets[group], offsets[group + 1], column[live], weight)


def _member_pairs(statements: Statements) -> tuple[Ints, Ints]:
    """Ordered pairs of one statement's members, each with itself too, sorted by statement."""
    member = np.arange(len(statements.owner))
    start, stop = statements.offsets[statements.owner], statements.offsets[statements.owner + 1]
    narrowed = (stop - start > _MOST_MEMBERS) & (member >= start + 2)
    first, second = expand_ranges(start, np.where(narrowed, start + 3, stop))
    return first, np.where(narrowed[first] & (second == start[first] + 2), first, second)
