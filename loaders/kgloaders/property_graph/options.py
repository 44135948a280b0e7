"""How node and relationship files are read."""

from typing import Any, Literal

from kgloaders.errors import InputError
from kgloaders.options import ReadOptions


class GraphOptions(ReadOptions, rename="camel", kw_only=True):
    # Each is `[NAME=]FILE[,FILE...]`, a path or a data frame; or a list of those, or a map from NAME to one.
    nodes: Any = None
    relationships: Any = None
    id_column: str | None = None  # of plain node tables
    label_column: str | None = None  # "none" for no such column
    id_type: Literal["string", "integer"] = "string"
    array_delimiter: str = ";"

    def __post_init__(self) -> None:
        super().__post_init__()
        if len(self.array_delimiter) != 1:
            raise InputError(f"The array delimiter must be one character, not {self.array_delimiter!r}.")
