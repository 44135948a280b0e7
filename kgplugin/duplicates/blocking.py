"""The pairs that are worth comparing. The work for each record is bounded, so the time is linear in their number."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from kgplugin.duplicates.fields import Field, incidence
from kgplugin.graph.arrays import Floats, Ints, distinct
from kgplugin.kernels.threads import compiled, share_out
from kgplugin.progress import Progress

NEAREST = 10
_VISITS = 256  # entries of the inverted index that are read for one record
_RECORDS_AT_ONCE = 20_000


def candidate_pairs(fields: Sequence[Field], sources: Ints, progress: Progress) -> tuple[Ints, Ints]:
    """Each pair once, as (lower, higher), ascending. Two records of one source, 0 or above, are never paired.

    A record is paired with those that share most of its rare tokens and values, and with those beside it when a text
    is sorted from its start or from its end, which finds a misspelt word.
    """
    records = len(sources)
    found = [_sharing_tokens(fields, sources, progress)]
    for field in fields:
        for order in field.spelling.orders if field.spelling else ():
            order = order[field.holders[order] <= NEAREST]
            found.append(np.stack([order[:-1], order[1:]]))
    first, second = np.concatenate(found, axis=1)
    wanted = (sources[first] != sources[second]) | (sources[first] < 0)
    return np.divmod(distinct((np.minimum(first, second) * records + np.maximum(first, second))[wanted]), records)


def _sharing_tokens(fields: Sequence[Field], sources: Ints, progress: Progress) -> Ints:
    records = len(sources)
    vectors = sparse.hstack([part for field in fields for part in _vectors(field)], format="csr")
    index = vectors.tocsc()
    nearest = np.full((records, NEAREST), -1, np.int32)

    def search(start: int) -> None:
        progress.check()
        rows, columns = (vectors.indptr, vectors.indices, vectors.data), (index.indptr, index.indices, index.data)
        _search(*rows, *columns, sources, start, nearest[start : start + _RECORDS_AT_ONCE])

    share_out(search, range(0, records, _RECORDS_AT_ONCE))
    first, place = np.nonzero(nearest >= 0)
    return np.stack([first, nearest[first, place]])


def _vectors(field: Field) -> list[sparse.csr_array]:
    """A product of two rows is the cosine of their tokens, or 1 for equal values, times how rare a value is."""
    has = np.flatnonzero(field.values >= 0)
    rarity = np.log((len(field.values) + 1) / field.holders)
    tokens = field.tokens * np.sqrt(field.weights * (field.frequency > 1))
    tokens = tokens * np.sqrt(rarity / np.maximum(field.totals, 1e-9))[:, None]
    parts = [tokens]
    if field.tokens.nnz > len(has):
        has = has[field.holders[has] > 1]
        parts.append(incidence(has, field.values[has], len(rarity)) * np.sqrt(rarity)[:, None])
    parts = [part.tocsr().astype(np.float32) for part in parts]
    for part in parts:
        part.eliminate_zeros()
    return parts


@compiled
def _search(
    starts: Ints,
    tokens: Ints,
    weights: Floats,
    index_starts: Ints,
    holders: Ints,
    index_weights: Floats,
    sources: Ints,
    first: int,
    nearest: Ints,
) -> None:
    """Reads each record's tokens from the rarest up. Of a list that is too long, it reads the part around itself."""
    size = 4 * _VISITS
    keys, sums = np.full(size, -1, np.int32), np.zeros(size, np.float32)
    used, best = np.empty(_VISITS, np.int32), np.empty(nearest.shape[1], np.float32)
    for record in range(first, first + len(nearest)):
        own = tokens[starts[record] : starts[record + 1]]
        left, count = _VISITS, 0
        for place in np.argsort(index_starts[own + 1] - index_starts[own], kind="mergesort"):
            start, stop = index_starts[own[place]], index_starts[own[place] + 1]
            if stop - start > left:
                middle = start + np.searchsorted(holders[start:stop], record)
                start = min(max(middle - left // 2, start), stop - left)
                stop = start + left
            for entry in range(start, stop):
                other = holders[entry]
                slot = (other * 2654435761 >> 7) & (size - 1)
                while keys[slot] >= 0 and keys[slot] != other:
                    slot = (slot + 1) & (size - 1)
                if keys[slot] < 0:
                    keys[slot], sums[slot], used[count] = other, 0, slot
                    count += 1
                sums[slot] += weights[starts[record] + place] * index_weights[entry]
            left -= stop - start
            if not left:
                break
        row = nearest[record - first]
        best[:] = 0
        for slot in used[:count]:
            other, total = keys[slot], sums[slot]
            keys[slot] = -1
            if total > best[-1] and other != record and (sources[record] < 0 or sources[other] != sources[record]):
                rank = len(best) - 1
                while rank and best[rank - 1] < total:
                    best[rank], row[rank] = best[rank - 1], row[rank - 1]
                    rank -= 1
                best[rank], row[rank] = total, other
