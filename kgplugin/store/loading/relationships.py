"""Writes the relationships of relationship files.

They have no keys. So those of one type between two nodes are paired up by their properties: the source's rows with its
earlier ones, and those with the stored relationships.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import groupby
from operator import itemgetter
from typing import Any

import msgspec
import pyarrow as pa

from kgloaders.property_graph.values import properties_from_json, properties_to_json
from kgloaders.staging import Staging
from kgplugin.store.database import Database
from kgplugin.store.loading.matching import verify
from kgplugin.store.loading.merging import merge_properties
from kgplugin.store.loading.nodes import BATCH_BYTES, BYTES_A_ROW
from kgplugin.store.loading.outcome import CHANGED_SINCE, NOT_IN_SOURCE, Outcome, link_name
from kgplugin.store.loading.provenance import Kind, Provenance, same
from kgplugin.store.loading.transactions import commit
from kgplugin.store.loading.writes import Writes
from kgplugin.store.properties import comparable, properties_expression, read_properties
from kgplugin.store.reserved import is_fact
from kgplugin.store.statements import as_parameters

_ENDS = "start_space, start_id, type, end_space, end_id"
RELATIONSHIPS = Kind("relationships", f"{_ENDS.replace(',', ' TEXT,')} TEXT, entries TEXT", _ENDS)

_RECORD = pa.schema(dict.fromkeys([*_ENDS.split(", "), "entries"], pa.string()) | {"owned": pa.bool_()})
_LOADED, _EARLIER, _OTHER = range(3)
_MOST_COMPARISONS = 10_000
_READ = f"""
UNWIND $starts AS start MATCH (a)-[r]->(b) WHERE id(a) = start AND id(b) IN $ends AND type(r) IN $types
    AND {is_fact("r")}
RETURN collect([id(a), type(r), id(b), id(r), {properties_expression("r")}]) AS rows"""


class Entry(msgspec.Struct, array_like=True, omit_defaults=True):
    """One relationship of a source's. Properties are JSON."""

    listed: str
    put: str | None = None  # what of that it wrote, if not all
    owned: bool = True


_decode = msgspec.json.Decoder(list[Entry]).decode


@dataclass
class Parallel:
    """All that is said of one type between two nodes."""

    start: int
    type: str
    end: int
    names: tuple[str, ...] = ()  # the five columns that the record knows it by
    loaded: list[str] = field(default_factory=list)
    earlier: str = "[]"
    others: list[tuple[str, tuple[str, ...], str]] = field(default_factory=list)  # source, names and entries


class RelationshipWriter:
    def __init__(
        self, database: Database, staging: Staging, provenance: Provenance, replace: bool, outcome: Outcome
    ) -> None:
        self._database, self._staging, self._provenance = database, staging, provenance
        self._replace, self._outcome = replace, outcome

    def write(self, on_batch: Callable[[int], None]) -> None:
        """The tables `node_ids` and `matches` give the ends."""
        for batch, ends in self._batches():
            commit(self._database, self._outcome, partial(self._send, batch, ends))
            on_batch(sum(len(parallel.loaded) for parallel in batch))
        if self._replace:
            self._provenance.keep_only(RELATIONSHIPS, f"EXISTS (FROM relationships r WHERE {same('e', 'r', _ENDS)})")

    def _rows(self) -> Iterator[tuple[Any, ...]]:
        def with_ends(table: str, columns: str, ids: str, condition: str = "true") -> str:
            return f"""SELECT s.node AS start, type, e.node AS "end", {columns},
                    start_space, start_id, end_space, end_id, s.key, s.value, e.key, e.value
                FROM {table} r JOIN {ids} s ON (s.space, s.id) = (start_space, start_id) AND {condition.format("s")}
                JOIN {ids} e ON (e.space, e.id) = (end_space, end_id) AND {condition.format("e")}"""

        earlier = self._provenance.earlier(RELATIONSHIPS)
        own = "(FROM node_ids UNION ALL SELECT * EXCLUDE (source) FROM matches ANTI JOIN node_ids USING (space, id) "
        own += "WHERE source IS NULL)"
        parts = [
            with_ends("relationships", f"{_LOADED} AS role, r.rowid AS position, properties, NULL::TEXT", "node_ids"),
            with_ends(earlier, f"{_EARLIER}, part, entries, NULL", own),
        ]
        if self._replace and self._staging.count(earlier):
            others = self._provenance.others(RELATIONSHIPS)
            parts.append(with_ends(others, f"{_OTHER}, part, entries, r.source", "matches", "{}.source = r.source"))
        return self._staging.rows(f"{' UNION ALL '.join(parts)} ORDER BY 1, 2, 3, 4, 5")

    def _batches(self) -> Iterator[tuple[list[Parallel], dict[int, tuple[int, str, str]]]]:
        batch: list[Parallel] = []
        ends: dict[int, tuple[int, str, str]] = {}
        size = 0
        for (start, type_, end), rows in groupby(self._rows(), itemgetter(0, 1, 2)):
            parallel = Parallel(start, type_, end)
            for _, _, _, role, _, text, source, start_space, start_id, end_space, end_id, *keys in rows:
                names = start_space, start_id, type_, end_space, end_id
                if role == _OTHER:
                    parallel.others.append((source, names, text))
                    continue
                parallel.names = parallel.names or names
                ends[start], ends[end] = (start, keys[0], keys[1]), (end, keys[2], keys[3])
                size += BYTES_A_ROW // 2 + len(text)
                if role == _LOADED:
                    parallel.loaded.append(text)
                else:
                    parallel.earlier = text
            batch += [parallel] if parallel.names else []
            if size >= BATCH_BYTES:
                yield batch, ends
                batch, ends, size = [], {}, 0
        if batch:
            yield batch, ends

    def _send(self, batch: list[Parallel], ends: dict[int, tuple[int, str, str]], outcome: Outcome) -> None:
        verify(self._database, list(ends.values()))
        stored, writes = self._read(batch), Writes(outcome)
        records: dict[str | None, list[tuple[Any, ...]]] = defaultdict(list)
        for parallel in batch:
            links = stored.get((parallel.start, parallel.type, parallel.end))
            if links:
                entries = self._reconcile(writes, parallel, links, records)
            else:
                entries = [_create(writes, parallel, text) for text in parallel.loaded]
            if (text := msgspec.json.encode(entries).decode()) != parallel.earlier:
                records[None].append((*parallel.names, text, True))
        writes.send(self._database)
        for source, rows in records.items():
            self._provenance.append(RELATIONSHIPS, pa.table(list(zip(*rows, strict=True)), _RECORD), source)

    def _read(self, batch: list[Parallel]) -> dict[tuple[int, str, int], dict[int, str]]:
        """Each relationship's properties, as JSON."""
        starts, types, ends = (
            list(set(column)) for column in zip(*((p.start, p.type, p.end) for p in batch), strict=True)
        )
        rows = self._database.write(_READ, {"starts": starts, "types": types, "ends": ends})[0]["rows"]
        stored: dict[tuple[int, str, int], dict[int, str]] = defaultdict(dict)
        for start, type_, end, id_, entries in rows:
            stored[start, type_, end][id_] = properties_to_json(read_properties(entries))
        return stored

    def _reconcile(
        self,
        writes: Writes,
        parallel: Parallel,
        links: dict[int, str],
        records: dict[str | None, list[tuple[Any, ...]]],
    ) -> list[Entry]:
        earlier, ids, texts = _decode(parallel.earlier), list(links), list(links.values())
        name = link_name(parallel.names[1], parallel.type, parallel.names[4])
        link_of = _pair(
            [entry.listed if entry.put is None or not entry.owned else entry.put for entry in earlier], texts
        )
        earlier = [entry for position, entry in enumerate(earlier) if position in link_of]  # the others were deleted
        link_of = dict(enumerate(link_of[position] for position in sorted(link_of)))
        entry_of = _pair(parallel.loaded, [entry.listed for entry in earlier])
        new = [position for position in range(len(parallel.loaded)) if position not in entry_of]
        spare = sorted(set(range(len(ids))) - set(link_of.values()))
        found = _pair([parallel.loaded[at] for at in new], [texts[at] for at in spare], only_compatible=True)
        found = {new[row]: spare[link] for row, link in found.items()}
        entries = []
        for position, text in enumerate(parallel.loaded):
            if position in entry_of:
                entry, link = earlier[entry_of[position]], link_of[entry_of[position]]
            elif position in found:
                entry, link = Entry(text, "{}", False), found[position]
            else:
                entries.append(_create(writes, parallel, text))
                continue
            if text != entry.listed and entry.owned and self._replace and _hand_over(parallel, entry, records):
                entries.append(_create(writes, parallel, text))
            else:
                entries.append(self._merge(writes, name, ids[link], texts[link], entry, text))
        for position in sorted(link_of.keys() - entry_of.values()):
            entry, link = earlier[position], link_of[position]
            if not self._replace:
                entries.append(entry)
                if entry.owned:
                    writes.outcome.differences.add(name, NOT_IN_SOURCE, position)
            elif not entry.owned:
                self._merge(writes, name, ids[link], texts[link], entry, "{}")
            elif _hand_over(parallel, entry, records):
                continue
            elif texts[link] == (entry.put or entry.listed):
                writes.link_deletions.append((ids[link],))
            else:
                writes.outcome.conflicts.add(name, CHANGED_SINCE)
        return entries

    def _merge(self, writes: Writes, name: str, id_: int, stored: str, entry: Entry, loaded: str) -> Entry:
        if stored == loaded == entry.listed:
            return entry
        values = map(properties_from_json, (stored, entry.put or entry.listed, loaded))
        changes, put = merge_properties(name, next(values), next(values), next(values), writes.outcome, self._replace)
        writes.set_link(id_, changes)
        text = properties_to_json(put)
        return Entry(loaded, None if text == loaded else text, entry.owned)


def _create(writes: Writes, parallel: Parallel, text: str) -> Entry:
    properties = as_parameters(properties_from_json(text))
    writes.links.append((parallel.start, parallel.end, writes.type_number(parallel.type), *properties))
    return Entry(text)


def _hand_over(parallel: Parallel, entry: Entry, records: dict[str | None, list[tuple[Any, ...]]]) -> bool:
    """Give a relationship to another source that found it there, if any did."""
    for position, (source, names, text) in enumerate(parallel.others):
        entries = _decode(text)
        for heir in entries:
            if not heir.owned and _are_compatible(_items(heir.listed), _items(entry.put or entry.listed)):
                put = properties_from_json(entry.put or entry.listed) | properties_from_json(heir.put or heir.listed)
                heir.put, heir.owned = properties_to_json(put), True
                parallel.others[position] = source, names, (text := msgspec.json.encode(entries).decode())
                records[source] = [row for row in records[source] if row[:5] != names] + [(*names, text, True)]
                return True
    return False


def _items(text: str) -> set[tuple[str, str | None]]:
    return {(key, comparable(value)) for key, value in properties_from_json(text).items()}


def _are_compatible(first: set[Any], second: set[Any]) -> bool:
    return first <= second or second <= first


def _pair(left: Sequence[str], right: Sequence[str], only_compatible: bool = False) -> dict[int, int]:
    """Positions of equal properties, and then of those that share the most."""
    free = defaultdict(list)
    for position in reversed(range(len(right))):
        free[right[position]].append(position)
    pairs = {position: free[text].pop() for position, text in enumerate(left) if free.get(text)}
    lefts = {at: _items(text) for at, text in enumerate(left) if at not in pairs}
    rights = {at: _items(right[at]) for positions in free.values() for at in positions} if lefts else {}
    few = len(lefts) * len(rights) <= _MOST_COMPARISONS
    candidates = [(a, b) for a in lefts for b in rights] if few else list(zip(lefts, sorted(rights), strict=False))
    taken = set()
    for a, b in sorted(candidates, key=lambda pair: (-len(lefts[pair[0]] & rights[pair[1]]), len(rights[pair[1]]))):
        if a not in pairs and b not in taken and (not only_compatible or _are_compatible(lefts[a], rights[b])):
            pairs[a] = b
            taken.add(b)
    return pairs
