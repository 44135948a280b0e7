"""Why a table cannot be read without the user's word."""

from typing import Any

from kgloaders.errors import InputError


class Doubt(InputError):
    """`options` are the likeliest answer, and `otherwise` says what else could be meant."""

    def __init__(self, reason: str, options: dict[str, Any], otherwise: str = "") -> None:
        super().__init__(reason)
        self.options, self.otherwise = options, otherwise


class UnclearRoles(Doubt):
    """The answer is guessed from the values. `known` has the columns that the user or the header did settle."""

    def __init__(self, reason: str, known: dict[str, int]) -> None:
        super().__init__(
            reason,
            {},
            "If the columns are others, give their names or their positions from 1. The type of a table with no "
            "relation column is yours to choose.",
        )
        self.known = known
