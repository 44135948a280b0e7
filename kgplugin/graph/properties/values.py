"""From values as they come, in Arrow arrays or data frames, to columns."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kgplugin.errors import InputError, unknown
from kgplugin.graph.arrays import Floats, Ints
from kgplugin.graph.names import index_in
from kgplugin.graph.properties.table import LABELS, Column, Kind, Properties

LONGEST_TEXT = 2000  # characters; the rest is not read
NARROWEST_VECTOR = 8
_MEAN_YEAR = 365.2425 * 86_400  # seconds
_NEARLY_ALL = 0.9
_ISO_DATE = r"^(?P<year>[+-]?\d{4,9})-(?P<month>\d\d)-(?P<day>\d\d)(?:[T ](?P<hour>\d\d):(?P<minute>\d\d)|$)"
_MONTH_STARTS = np.array([0, 31, 59, 90, 120, 151, 181, 212, 243, 273, 304, 334])


def columns_of(name: str, parts: Sequence[tuple[Ints, pa.Array]], dated: bool = False) -> list[Column]:
    """One property's columns, from (entities, their values) of any Arrow types. `dated` texts are ISO dates."""
    found: dict[tuple[Kind, tuple[int, ...]], list[tuple[Ints, Any]]] = {}
    for entities, array in parts:
        for kind, owners, values in _read(entities, array, dated):
            shape = () if kind == Kind.TEXT else values.shape[1:]
            found.setdefault((kind, shape), []).append((owners, values))
    columns = [_joined(name, kind, pieces) for (kind, _), pieces in found.items()]
    # Of vectors of several widths, the commonest is kept.
    return list({column.kind: column for column in sorted(columns, key=len) if len(column)}.values())


def read_properties(keys: pa.Array, frame: Any, key: str) -> Properties:
    """From a data frame, an Arrow table or a map of columns, whose column `key` holds some of the graph's `keys`."""
    try:
        table = pa.table(frame)
    except (pa.ArrowException, TypeError, ValueError) as error:
        raise InputError(f"The nodes must be a table whose columns each hold one kind of value. {error}") from None
    if key not in table.column_names:
        raise unknown("column", key, table.column_names)
    entities = index_in(table[key].combine_chunks().cast(pa.large_string()), keys)
    if len(table) and entities.max() < 0:
        raise InputError(f"No value of the column '{key}' is the key of a node in the graph.")
    table, entities = table.filter(entities >= 0), entities[entities >= 0]
    names = sorted(name for name in table.column_names if name != key and not name.startswith("__index_level_"))
    return Properties(tuple(c for name in names for c in columns_of(name, [(entities, table[name].combine_chunks())])))


def label_column(labels: Mapping[str, Ints]) -> Column:
    """The labels as a property. It is empty if there are none."""
    entities = np.concatenate([np.empty(0, np.int32), *labels.values()])
    names = pa.array(list(labels), pa.large_string())
    values = names.take(np.repeat(np.arange(len(names)), np.array(list(map(len, labels.values())), int)))
    return Column(LABELS, Kind.TEXT, entities, values).moved(np.arange(entities.max(initial=0) + 1))


def years_of(texts: pa.Array) -> Floats:
    """float64: ISO dates and times in years, or NaN. Time zones are ignored."""
    parts = pc.extract_regex(texts, _ISO_DATE)
    year, month, day, hour, minute = (
        pc.replace_substring_regex(field, r"^\+|^$", "0").cast(pa.float64()).to_numpy(zero_copy_only=False)
        for field in parts.flatten()
    )
    days = _MONTH_STARTS[np.nan_to_num(month - 1).clip(0, 11).astype(int)] + day - 1 + (hour + minute / 60) / 24
    return year + days / 365


def _read(entities: Ints, array: pa.Array, dated: bool) -> Iterator[tuple[Kind, Ints, Any]]:
    if array.null_count:
        entities, array = entities[np.asarray(array.is_valid())], array.drop_null()
    type_, types = array.type, pa.types
    if not len(array):
        return
    if types.is_dictionary(type_):
        yield from _read(entities, array.dictionary_decode(), dated)
    elif types.is_list(type_) or types.is_large_list(type_) or types.is_fixed_size_list(type_):
        yield from _lists(entities, array, dated)
    elif types.is_struct(type_):
        yield from _points(entities, array)
    elif types.is_date(type_) or types.is_timestamp(type_):
        moments = array.to_numpy(zero_copy_only=False).astype("datetime64[s]").astype(np.float64)
        yield Kind.DATE, entities, 1970 + moments / _MEAN_YEAR
    elif _is_numeric(type_):
        yield _finite(Kind.NUMBER, entities, array.cast(pa.float64(), safe=False).to_numpy())
    elif types.is_boolean(type_) or types.is_string(type_) or types.is_large_string(type_):
        texts = pc.utf8_slice_codeunits(array.cast(pa.large_string()), 0, LONGEST_TEXT)
        if dated:
            yield _finite(Kind.DATE, entities, years_of(texts))
        else:
            said = np.asarray(pc.not_equal(texts, ""))
            yield Kind.TEXT, entities[said], texts.filter(said)


def _lists(entities: Ints, array: pa.Array, dated: bool) -> Iterator[tuple[Kind, Ints, Any]]:
    """Lists of numbers that nearly all have one length are vectors."""
    lengths = pc.list_value_length(array).to_numpy()
    width = int(np.bincount(lengths).argmax())
    if _is_numeric(array.type.value_type) and width >= NARROWEST_VECTOR and (lengths == width).mean() >= _NEARLY_ALL:
        items = array.filter(lengths == width).flatten().cast(pa.float32(), safe=False)
        yield _finite(Kind.VECTOR, entities[lengths == width], items.to_numpy(zero_copy_only=False).reshape(-1, width))
    else:
        yield from _read(np.repeat(entities, lengths), array.flatten(), dated)


def _points(entities: Ints, array: pa.StructArray) -> Iterator[tuple[Kind, Ints, Floats]]:
    """From `x`, `y` and perhaps `z`, or from `longitude` and `latitude`."""
    axes: Mapping[str, Floats] = {
        field.name: values.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
        for field, values in zip(array.type, array.flatten(), strict=True)
        if _is_numeric(field.type)
    }
    x, y, z, longitude, latitude = (
        axes.get(name, np.full(len(array), np.nan)) for name in ("x", "y", "z", "longitude", "latitude")
    )
    east, north = np.radians(longitude), np.radians(latitude)
    on_earth = np.column_stack([np.cos(north) * np.cos(east), np.cos(north) * np.sin(east), np.sin(north)])
    flat = np.column_stack([x, y, np.nan_to_num(z)])
    yield _finite(Kind.POINT, entities, np.where(np.isnan(on_earth), flat, on_earth))


def _is_numeric(type_: pa.DataType) -> bool:
    return pa.types.is_integer(type_) or pa.types.is_floating(type_) or pa.types.is_decimal(type_)


def _finite(kind: Kind, entities: Ints, values: Floats) -> tuple[Kind, Ints, Floats]:
    finite = np.isfinite(values).reshape(len(values), -1).all(1)
    return (kind, entities, values) if finite.all() else (kind, entities[finite], values[finite])


def _joined(name: str, kind: Kind, pieces: list[tuple[Ints, Any]]) -> Column:
    owners, arrays = zip(*pieces, strict=True)
    entities = np.concatenate(owners).astype(np.int32)
    values = arrays[0] if len(arrays) == 1 else (pa.concat_arrays if kind == Kind.TEXT else np.concatenate)(arrays)
    column = Column(name, kind, entities, values)
    return column if (np.diff(entities) >= 0).all() else column.moved(np.arange(entities.max() + 1, dtype=np.int32))
