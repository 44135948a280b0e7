"""What records are compared on: a field for each property, and sets such as their neighbours."""

from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from kgplugin.graph.arrays import Floats, Ints
from kgplugin.graph.properties.features import words_of
from kgplugin.graph.properties.table import Column, Kind

_ROMAN = "^x{0,2}(ii|iii|iv|vi{1,3}|ix)$"
_SPELT = 200  # characters of a text whose spelling is compared


class Role(Enum):
    """What is expected of duplicates in a field, before the data is seen."""

    NAME = auto()  # most agree, whatever the data says
    ATTRIBUTE = auto()  # most agree, unless the data says otherwise
    SYNONYM = auto()  # some agree
    NEIGHBOURS = auto()  # the more they have, the likelier they share some
    LINK = auto()  # few are joined to each other


@dataclass(frozen=True, eq=False)
class Spelling:
    texts: np.ndarray  # str [records]: the words, joined
    lengths: Ints  # [records]
    numbers: Ints  # [records], equal for texts with the same digits and Roman numerals
    stems: Ints  # [tokens]: tokens are sorted, and each begins those from itself up to this one
    orders: list[Ints]  # the records that have a text, sorted from its start and from its end


@dataclass(frozen=True, eq=False)
class Field:
    name: str
    role: Role
    values: Ints  # [records], equal for equal values; -1 where there is none
    tokens: sparse.csr_array  # bool [records, tokens], with sorted indices: words, items or neighbours
    spelling: Spelling | None = None

    @cached_property
    def holders(self) -> Ints:
        """[records]: how many records have each one's value."""
        return np.bincount(self.values + 1)[self.values + 1]

    @cached_property
    def sizes(self) -> Ints:
        """[records]: how many tokens each has."""
        return np.diff(self.tokens.indptr)

    @cached_property
    def frequency(self) -> Ints:
        """[tokens]: how many records have each."""
        return np.bincount(self.tokens.indices, minlength=self.tokens.shape[1])

    @cached_property
    def weights(self) -> Floats:
        """[tokens]: the squared inverse document frequency."""
        return np.log((len(self.values) + 1) / np.maximum(self.frequency, 1)) ** 2

    @cached_property
    def totals(self) -> Floats:
        """[records]: the weight of each one's tokens."""
        return self.tokens @ self.weights


def property_field(column: Column, role: Role, records: int) -> Field:
    """Texts are compared word by word. Numbers, dates and points are equal or not."""
    if column.kind != Kind.TEXT:
        return set_field(column.name, role, incidence(column.entities, value_codes(column), records))
    owners, codes, terms = words_of(column)
    offsets = np.searchsorted(owners, np.arange(records + 1))
    words = pa.LargeListArray.from_arrays(offsets, terms.take(codes).cast(pa.large_string()))
    texts = pc.binary_join(words, pa.scalar("", pa.large_string()))
    values = np.where(np.diff(offsets) > 0, _codes(texts), -1)
    texts, order = pc.utf8_slice_codeunits(texts, 0, _SPELT), pc.sort_indices(terms).to_numpy()
    has = np.flatnonzero(values >= 0)
    spelling = Spelling(
        texts.to_numpy(zero_copy_only=False),
        pc.utf8_length(texts).to_numpy(),
        _numbers(owners, codes, terms, records),
        _stems(terms.take(order)),
        [has[pc.sort_indices(text.take(has)).to_numpy()] for text in (texts, pc.utf8_reverse(texts))],
    )
    return Field(column.name, role, values, incidence(owners, np.argsort(order)[codes], records), spelling)


def value_codes(column: Column) -> Ints:
    """[values]: from 0 up, and equal for equal values."""
    if column.kind == Kind.TEXT:
        return _codes(column.values)
    return np.unique(column.values, axis=0 if column.values.ndim > 1 else None, return_inverse=True)[1]


def set_field(name: str, role: Role, tokens: sparse.csr_array) -> Field:
    return Field(name, role, _set_codes(tokens), tokens)


def incidence(rows: Ints, tokens: Ints, records: int) -> sparse.csr_array:
    shape = records, int(tokens.max(initial=-1)) + 1
    return sparse.csr_array((np.ones(len(rows), bool), (rows.astype(np.int32), tokens.astype(np.int32))), shape)


def _numbers(owners: Ints, codes: Ints, terms: pa.Array, records: int) -> Ints:
    digits = pc.replace_substring_regex(terms, r"\D+", "")
    numbers = pc.if_else(pc.match_substring_regex(terms, _ROMAN), terms, digits)
    counted = np.asarray(pc.not_equal(numbers, ""))[codes]
    return _set_codes(incidence(owners[counted], _codes(numbers)[codes[counted]], records))


def _set_codes(tokens: sparse.csr_array) -> Ints:
    hashes = tokens @ np.random.default_rng(0).integers(2**63, size=tokens.shape[1], dtype=np.uint64)
    return np.where(np.diff(tokens.indptr) > 0, _codes(pa.array(hashes)), -1)


def _stems(terms: pa.Array) -> Ints:
    """A word with a digit abbreviates nothing."""
    words = terms.to_numpy(zero_copy_only=False)
    ends = np.searchsorted(words, words + "\U0010ffff")
    return np.where(pc.utf8_is_alpha(terms), ends, np.arange(len(words)) + 1)


def _codes(column: pa.Array) -> Ints:
    return column.dictionary_encode().indices.to_numpy()
