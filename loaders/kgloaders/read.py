"""Reads any mix of inputs into a staging area."""

import os
import shutil
import sys
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import IO, Any

import pyarrow.parquet as pq

from kgloaders.errors import InputError
from kgloaders.formats import format_of
from kgloaders.source import Source
from kgloaders.staging import Staging
from kgloaders.tables.reader import read_table
from kgloaders.tables.typed import frame_table

Input = Any  # a path, `-` for standard input, a binary stream, a data frame or an rdflib graph


def as_list(inputs: Input | Sequence[Input]) -> list[Input]:
    return list(inputs) if isinstance(inputs, list | tuple) else [inputs]


def stage(
    inputs: Input | Sequence[Input], staging: Staging, on_progress: Callable[[float], None] | None = None
) -> None:
    """Read, check and merge the inputs. Afterwards `staging` holds each statement once."""
    sources = [_source(item, staging.folder / f"input{index}") for index, item in enumerate(as_list(inputs))]
    for source in sources:
        format_of(source, staging.options.format)
        read_table(replace(source), staging)
    staging.drop_repeats()


def _source(item: Input, scratch: Path) -> Source:
    """Whatever is not a regular file is copied to one, since some formats are read twice."""
    if isinstance(item, str | os.PathLike):
        if item == "-":
            return _spool("standard input", sys.stdin.buffer, scratch)
        path = Path(item)
        if path.is_file():
            return Source(str(item), path)
        if path.is_dir() or not path.exists():
            raise InputError(f"{item} is a folder; name its files." if path.is_dir() else f"There is no file {item}.")
        with path.open("rb") as pipe:
            return _spool(str(item), pipe, scratch)
    pq.write_table(frame_table(item), scratch)
    return Source("data frame.parquet", scratch)


def _spool(name: str, stream: IO[bytes], scratch: Path) -> Source:
    with scratch.open("wb") as copy:
        shutil.copyfileobj(stream, copy)
    return Source(name, scratch)
