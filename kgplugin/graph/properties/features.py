"""Columns as rows of unit length, so that the dot product of two nodes' rows is their likeness, from 0 to 1.

Nothing is learned or stored: features are computed from the column at hand, and cached for as long as it lives.
"""

from dataclasses import dataclass, replace
from enum import StrEnum
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse
from scipy.stats import rankdata

from kgplugin.graph.arrays import Floats, Ints
from kgplugin.graph.derived import derived
from kgplugin.graph.properties.table import Column, Kind
from kgplugin.graph.properties.values import years_of

_NOT_A_WORD = r"[^\p{L}\p{N}]+"
_UNSPACED = r"([\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}])"  # scripts in which each character has to stand for a word
_A_NUMBER = r"^[+-]?(0|[1-9]\d{0,14})(\.\d+)?$"
_GRAM_SIZES, _LONGEST_SPELLING = (3, 4), 24
_OPENING = r"(?s)^\s*((?:[^\s,.:;(]+\s*){0,3}).*$"  # up to three words, before any punctuation
_NAME_WORDS = 6  # on average; longer texts are prose
_REPEATS = 5  # nodes for each value, on average, of a category
_NEARLY_ALL = 0.9
_RESOLUTIONS = 3, 12, 48  # bins of equal size over a number's ranks
_CELLS = 2, 8, 32, 128, 512  # across the points' extent


class Encoding(StrEnum):
    VALUES = "values"  # whole texts
    WORDS = "words"
    GRAMS = "character n-grams"
    OPENING = "opening"  # a long text's first words, which often name its subject
    OPENING_GRAMS = "n-grams of the opening"
    BINS = "bins"  # overlapping ranges of numbers or dates, or cells of a grid
    VECTOR = "vector"


@dataclass(frozen=True, eq=False)
class Features:
    holders: Ints  # the entity of each row, ascending
    rows: Any  # float32 [holders, width]: a CSR array, or a dense one for vectors
    terms: pa.Array | None = None  # the text of each feature, by which those of two columns can be matched

    def of_entities(self, num_entities: int) -> Any:
        """[entities, width], with zeros for those that have no value."""
        if not sparse.issparse(self.rows):
            if len(self.holders) == num_entities:
                return self.rows
            dense = np.zeros((num_entities, self.rows.shape[1]), np.float32)
            dense[self.holders] = self.rows
            return dense
        offsets = self.rows.indptr[np.searchsorted(self.holders, np.arange(num_entities + 1))]
        return sparse.csr_array((self.rows.data, self.rows.indices, offsets), shape=(num_entities, self.rows.shape[1]))

    @cached_property
    def is_shared(self) -> bool:
        """Whether some feature is held by several nodes but not by all, as none of an identifier's is."""
        if not sparse.issparse(self.rows):
            return bool(self.rows.any())
        counts = np.bincount(self.rows.indices)
        return bool(((counts > 1) & (counts < len(self.holders))).any())


@derived
def encodings_of(column: Column) -> tuple[Encoding, ...]:
    """Those that suit the column's values."""
    if column.kind != Kind.TEXT:
        return (Encoding.VECTOR if column.kind == Kind.VECTOR else Encoding.BINS,)
    if not np.isnan(numbers_of(column)).mean() > 1 - _NEARLY_ALL:
        return (Encoding.BINS,)
    words = len(_tokens(column)[0]) / len(column)
    if is_category(column):
        return (Encoding.VALUES,) if words < 1.5 else (Encoding.VALUES, Encoding.WORDS)
    return Encoding.WORDS, *((Encoding.GRAMS,) if words <= _NAME_WORDS else (Encoding.OPENING, Encoding.OPENING_GRAMS))


def is_category(column: Column) -> bool:
    """Whether it is text whose values repeat."""
    return column.kind == Kind.TEXT and _REPEATS * pc.count_distinct(column.values).as_py() <= len(column)


@derived
def encode(column: Column, encoding: Encoding) -> Features:
    """Sparse features are weighted by TF-IDF."""
    owners, count = np.searchsorted(column.holders, column.entities), len(column.holders)
    if encoding == Encoding.VECTOR:
        return Features(column.holders, _unit_vectors(column.values[np.searchsorted(owners, np.arange(count))]))
    if encoding == Encoding.BINS:
        values, bins = _cells(column.values) if column.kind == Kind.POINT else _ranges(numbers_of(column))
        return Features(column.holders, _weighted(_counts(owners[values], bins, count)))
    if encoding == Encoding.VALUES:
        coded = column.values.dictionary_encode()
        return Features(column.holders, _weighted(_counts(owners, coded.indices.to_numpy(), count)), coded.dictionary)
    if encoding in (Encoding.OPENING, Encoding.OPENING_GRAMS):
        column = replace(column, values=pc.replace_substring_regex(column.values, _OPENING, r"\1"))
    values, codes, terms = _tokens(column)
    counts = _counts(owners[values], codes, count, len(terms))
    if encoding in (Encoding.GRAMS, Encoding.OPENING_GRAMS):
        spellings, terms = _grams(terms)
        counts = counts @ spellings
    return Features(column.holders, _weighted(counts), terms)


def numbers_of(column: Column) -> Floats:
    """float64 [values] of a number, a date, or text that spells one. Other text is NaN."""
    if column.kind != Kind.TEXT:
        return column.values
    spelt = pc.if_else(pc.match_substring_regex(column.values, _A_NUMBER), column.values, None).cast(pa.float64())
    numbers = spelt.to_numpy(zero_copy_only=False)
    return np.where(np.isnan(numbers), years_of(column.values), numbers)


def words_of(column: Column) -> tuple[Ints, Ints, pa.Array]:
    """Each word's entity and its number, in order, and the words by number."""
    values, codes, terms = _tokens(column)
    return column.entities[values], codes, terms


@derived
def _tokens(column: Column) -> tuple[Ints, Ints, pa.Array]:
    """Each word's value and its number, in order, and the words by number. Case and accents are dropped."""
    plain = pc.replace_substring_regex(pc.utf8_normalize(column.values, "NFKD"), r"\p{M}", "")
    spaced = pc.replace_substring_regex(pc.utf8_lower(plain), _UNSPACED, r" \1 ")
    lists = pc.utf8_split_whitespace(pc.replace_substring_regex(spaced, _NOT_A_WORD, " "))
    words = lists.flatten()
    said = np.asarray(pc.not_equal(words, ""))
    coded = words.filter(said).dictionary_encode()
    return pc.list_parent_indices(lists).to_numpy()[said], coded.indices.to_numpy(), coded.dictionary


def _grams(words: pa.Array) -> tuple[sparse.csr_array, pa.Array]:
    """[words, n-grams], and the n-grams. A word with a digit is a code, whose parts mean nothing: it has none."""
    spelt = np.flatnonzero(pc.utf8_is_alpha(words))
    padded = pc.replace_substring_regex(words.take(spelt), "^(.*)$", r" \1 ")
    lengths = pc.utf8_length(padded).to_numpy()
    owners, grams = [], []
    for size in _GRAM_SIZES:
        for start in range(_LONGEST_SPELLING):
            long_enough = lengths >= start + size
            owners.append(spelt[long_enough])
            grams.append(pc.utf8_slice_codeunits(padded.filter(long_enough), start, start + size))
    coded = pa.concat_arrays(grams).dictionary_encode()
    return _counts(np.concatenate(owners), coded.indices.to_numpy(), len(words)), coded.dictionary


def _ranges(numbers: Floats) -> tuple[Ints, Ints]:
    """(value, bin): at each resolution a number lies in two bins that overlap by half."""
    values = np.flatnonzero(~np.isnan(numbers))
    shares = (rankdata(numbers[values]) - 0.5) / max(len(values), 1)
    grids = [(size, shift) for size in _RESOLUTIONS for shift in (0, 0.5)]
    bins = [(shares * size + shift).astype(np.int64) * len(grids) + n for n, (size, shift) in enumerate(grids)]
    return np.tile(values, len(grids)), np.concatenate(bins)


def _cells(points: Floats) -> tuple[Ints, Ints]:
    """(value, cell), in two grids at each resolution."""
    centre = np.median(points, 0)
    extent = 2 * np.quantile(np.abs(points - centre).max(1), _NEARLY_ALL) or 1.0
    grids = [(size, shift) for size in _CELLS for shift in (0.25, 0.75)]
    places = [
        np.column_stack([np.full(len(points), n), np.floor((points - centre) / extent * size + shift)])
        for n, (size, shift) in enumerate(grids)
    ]
    codes = np.concatenate(places).clip(-(2**15), 2**15 - 1).astype(np.int16).view(np.int64)[:, 0]
    return np.tile(np.arange(len(points)), len(grids)), np.unique(codes, return_inverse=True)[1]


def _counts(rows: Ints, columns: Ints, height: int, width: int | None = None) -> sparse.csr_array:
    shape = height, int(columns.max(initial=-1)) + 1 if width is None else width
    places = rows.astype(np.int32), columns.astype(np.int32)
    return sparse.csr_array((np.ones(len(rows), np.float32), places), shape=shape)


def _weighted(counts: sparse.csr_array) -> sparse.csr_array:
    counts.sum_duplicates()
    frequencies = np.bincount(counts.indices, minlength=counts.shape[1])
    weights = (1 + np.log(counts.data)) * np.log((counts.shape[0] + 1) / (frequencies + 0.5))[counts.indices]
    rows = np.repeat(np.arange(counts.shape[0]), np.diff(counts.indptr))
    counts.data = (weights / np.sqrt(np.bincount(rows, weights**2))[rows]).astype(np.float32) if len(rows) else weights
    return counts.astype(np.float32, copy=False)


def _unit_vectors(vectors: Floats) -> Floats:
    """Centred, since embeddings share a direction that says nothing. So their likeness can be negative."""
    scaled = vectors / max(float(np.abs(vectors).max()), 1e-30)
    scaled -= scaled.mean(0)
    return scaled / np.maximum(np.linalg.norm(scaled, axis=1, keepdims=True), 1e-12)
