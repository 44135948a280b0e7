"""Finds the matches of a pattern that rest on guesses, by joining stored and guessed links hop by hop.

A variable is dropped as soon as nothing needs it, and rows that then agree become one. So a hub costs its number of
neighbours, and not the number of paths through it.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from kgplugin.errors import InputError
from kgplugin.graph.arrays import Floats, Ints, Mask, expand_ranges
from kgplugin.graph.relations import directed
from kgplugin.matching import guessed
from kgplugin.matching.blocks import LINKS, Need, Step
from kgplugin.matching.guessing import MOST_STARTS, Effort, Guesser, Reach, Task
from kgplugin.matching.joins import SKIPPED, STORED, Edges, Table, Ways, guess, stacked, starts_of_runs, statements_of
from kgplugin.matching.patterns import Condition, Hop
from kgplugin.progress import Progress
from kgplugin.runtime.lookup import Lookup
from kgplugin.store.database import Row

MOST_MATCHES = 500_000  # guessed ones, of a pattern
MOST_ROWS = 2_000_000  # of one join
MOST_CHECKED = 200_000  # different values, for a condition that Neo4j evaluates

_ROWS_FOR_THE_BEST = 50_000
_MOST_SUPPLIED = 20_000
_MOST_WAYS = 256  # to one value
_CHOSEN, _CHOSEN_TO_FILTER = 64, 1024  # the fewest matches that are passed on, where the best are wanted
_SEED = "_kgSeed"
_CALL = re.compile(r"\w\(")  # a function might read the clock or draw a random number


@dataclass(frozen=True)
class Matches:
    rows: dict[str, list[list[Any]]]  # by the ids of their seeds, as `guessed.unwinding` reads them
    has_guesses: bool
    has_stored: bool  # all the stored matches are among them, so Neo4j need not plan the pattern


@dataclass(frozen=True)
class Search:
    """One try at a query."""

    lookup: Lookup
    guesser: Guesser
    progress: Progress
    effort: Effort
    parameters: Row  # of the rewritten query, which adds the matches as they are found

    def matches(self, step: Step) -> Matches:
        return _Walk(self, step).matches()

    def read(self, query: str, **more: Any) -> list[Row]:
        links = {LINKS: self.guesser.entries} if LINKS in query else {}
        used = {name: value for name, value in self.parameters.items() if "_kg" not in name or name in query}
        return self.lookup.database.read(query, used | links | more)


class _Walk:
    def __init__(self, search: Search, step: Step) -> None:
        self._search, self._step, self._guesser, self._effort = search, step, search.guesser, search.effort
        self._lookup, self._graph, self._ways = search.lookup, search.lookup.graph, Ways()
        self._complete = True  # no stored match was left out
        self._may_supply = step.unordered and not step.seeds
        # Other conditions on a seed are checked for the seeds only.
        masking = [c for c in step.conditions if c.labels or not (c.test or c.names & set(step.seeds))]
        alone = {node: [c for c in masking if c.names == {node}] for node in step.pattern.nodes}
        self._alone, self._masks = alone, dict[str, Mask]()
        self._conditions = [c for c in step.conditions if not any(c in own for own in alone.values())]

    def matches(self) -> Matches:
        step, effort = self._step, self._effort
        order, tasks = step.pattern.order(step.seeds, step.anchors), {}
        for hop in order if effort.top_k else ():
            if isinstance(hop, Hop) and hop.variable in step.guessable:
                asked = self._relations(hop), self._mask(hop.end), self._search.parameters, effort
                if task := self._guesser.task(step, hop, *asked):
                    tasks[hop.variable] = task
        # With nothing to guess, the joins are still quicker than Neo4j at the distinct ends of a fixed pattern.
        fixed = not any(hop.skippable for hop in step.pattern.hops)
        if not tasks and not (self._may_supply and step.merges and step.anchored and fixed):
            return Matches({}, False, False)
        self._read_seeds()
        table = self._join(order, self._conditions, step.kept, tasks, step.merges)
        stored = table.select(table.way == STORED)
        supplies = self._may_supply and self._complete and len(stored) <= _MOST_SUPPLIED
        supplies = supplies and int(stored.count.sum()) <= MOST_MATCHES
        chosen, links = self._choose(table.select(table.way != STORED))
        if supplies:
            chosen, links = stacked([stored, chosen]), [[]] * len(stored) + links
        keys = [" ".join(map(str, ids)) for ids in self._lookup.snapshot.node_ids[self._seeds].tolist()]
        rows: dict[str, list[list[Any]]] = {}
        each = self._values(chosen, step.kept), chosen.columns[_SEED].tolist(), chosen.count.tolist(), links
        for values, seed, count, own in zip(*each, strict=True):
            rows.setdefault(keys[seed], []).append([*values, count, own])
        return Matches(rows, any(links), supplies)

    def _read_seeds(self) -> None:
        """The entities of each seed, the score of its likeliest row, and its number of rows."""
        step = self._step
        row: Row = {"ids": [[]], "weights": [1.0], "ways": [1]}
        if step.seeds:
            [row] = self._search.read(step.probe, _kgMost=MOST_STARTS + 1)
        ids = np.array(row["ids"], np.int64).reshape(len(row["ids"]), len(step.seeds))
        seeds, weights = self._lookup.snapshot.entities_of(ids.ravel()).reshape(ids.shape), np.array(row["weights"])
        self._guesser.leave_out(step.need, weights[MOST_STARTS:])
        inside = (seeds >= 0).all(1)
        self._seeds, self._seed_weights = seeds[inside], weights[inside]
        self._seed_rows = np.array(row["ways"], np.int64)[inside]

    def _join(
        self,
        order: Sequence[str | Hop],
        conditions: Sequence[Condition],
        kept: Sequence[str],
        tasks: dict[str, Task],
        merges: bool,
    ) -> Table:
        step, size = self._step, len(self._seeds)
        columns = {_SEED: np.arange(size)} | dict(zip(step.seeds, self._seeds.T, strict=True))
        table, found = Table(columns, np.zeros(size, np.int64), np.ones(size, np.int64)), set(step.seeds)
        last_guess = max((at for at, hop in enumerate(order) if getattr(hop, "variable", "") in tasks), default=-1)
        for at, item in enumerate(order):
            self._search.progress.check()
            closes = (item.end if isinstance(item, Hop) else item) in found
            found |= {item.end, item.variable} if isinstance(item, Hop) else {item}
            ready, conditions = ([c for c in conditions if (c.names <= found) == now] for now in (True, False))
            needed = {_SEED, *kept, *(name for c in conditions for name in self._inputs(c))}
            for later in order[at + 1 :]:
                needed |= {later.start, later.end} if isinstance(later, Hop) else {later}
            if isinstance(item, Hop):
                # Neo4j finds the stored matches, unless they are supplied. They also tell which guesses add nothing.
                guessed_only = at == last_guess and not (merges or self._may_supply)
                rows = table.select(table.way != STORED) if guessed_only else table
                parts = [self._tested(self._stored_hop(rows, item, closes), ready)]
                if (task := tasks.get(item.variable)) and len(table):
                    others = (column for name, column in table.columns.items() if name in needed)
                    ends_tell_all = merges and item.variable not in needed and not any(map(np.ptp, others))
                    if ends_tell_all and not closes and all(condition.test for condition in ready):
                        task = self._guesser.without(task, parts[0].columns[item.end][parts[0].way == STORED])
                    parts.append(self._tested(self._guessed_hop(table, item, closes, task), ready))
                table = stacked(parts)
            elif closes:
                table = self._tested(table.select(self._mask(item)[table.columns[item]]), ready)
            else:
                members = np.flatnonzero(self._mask(item))
                table, places = self._expand(table, np.zeros(len(table), int), np.full(len(table), len(members)))
                table = self._tested(table.binding({item: members[places]}), ready)
            table = self._check(table, [condition for condition in ready if not condition.test])
            table = table.projected(needed, merges)
        return table

    def _stored_hop(self, table: Table, hop: Hop, closes: bool) -> Table:
        edges, starts = statements_of(self._graph, self._relations(hop)), table.columns[hop.start]
        followed = self._follow(table, hop, closes, edges if closes else edges.between(starts, self._mask(hop.end)))
        if not hop.skippable:
            return followed
        same = table.select(starts == table.columns[hop.end] if closes else self._mask(hop.end)[starts])
        skipped = same.binding({hop.end: same.columns[hop.start], hop.variable: np.full(len(same), SKIPPED)})
        return stacked([followed, skipped])

    def _guessed_hop(self, table: Table, hop: Hop, closes: bool, task: Task) -> Table:
        reaches = [self._reach(table, hop, closes), *([] if closes else self._gaps(hop))]
        new = self._follow(table, hop, closes, self._guesser.edges(task, reaches), stored=False)
        ways = self._ways.extended(new.way, guess(new.columns[hop.variable]), np.array(self._guesser.scores))
        return replace(new, way=ways).select(self._ways.chance[ways] >= task.least)

    @staticmethod
    def _tested(table: Table, conditions: Sequence[Condition]) -> Table:
        tests = [condition.test(table.columns) for condition in conditions if condition.test]
        return table.select(np.all(tests, axis=0)) if tests else table

    def _follow(self, table: Table, hop: Hop, closes: bool, edges: Edges, stored: bool = True) -> Table:
        spans = edges.spans(table.columns[hop.start], table.columns[hop.end] if closes else None)
        table, at = self._expand(table, *spans, stored)
        return table.binding({hop.end: edges.codes[at] % edges.size, hop.variable: edges.relationship[at]})

    def _expand(self, table: Table, starts: Ints, stops: Ints, stored: bool = True) -> tuple[Table, Ints]:
        """Each row with each position of its range. Of too many, the likeliest rows stay."""
        sizes, most = stops - starts, MOST_ROWS
        if self._step.need is Need.BEST:
            spare = max(_ROWS_FOR_THE_BEST, 20 * self._effort.top_k) * self._effort.breadth
            most = min(most, int(sizes[table.way == STORED].sum()) + spare)
        if sizes.sum() > most:
            order = np.lexsort((sizes, -self._weights(table)))
            room = np.empty_like(sizes)
            room[order] = np.maximum(most - np.cumsum(sizes[order]) + sizes[order], 0)
            self._leave_out(table.select(room < sizes), stored)
            stops = starts + np.minimum(sizes, room)
        rows, places = expand_ranges(starts, stops)
        return table.select(rows), places

    def _reach(self, table: Table, hop: Hop, pairs: bool) -> Reach:
        keys = table.keys([hop.start, hop.end] if pairs else [hop.start])
        order = np.argsort(keys)
        rows = order[first := starts_of_runs(keys[order])]
        weights = np.maximum.reduceat(self._weights(table)[order], first)
        return Reach(table.columns[hop.start][rows], table.columns[hop.end][rows] if pairs else None, weights)

    def _gaps(self, hop: Hop) -> list[Reach]:
        """The pairs between which only this hop is missing, if the others tie both its ends to anchors."""
        step, pattern = self._step, self._step.pattern
        if step.need is not Need.BEST or any(other.skippable for other in pattern.hops):
            return []
        if not pattern.is_held_without(hop, [*step.seeds, *step.anchors]):
            return []
        rest = replace(pattern, hops=[other for other in pattern.hops if other.variable != hop.variable])
        conditions, complete = [c for c in self._conditions if hop.variable not in c.names], self._complete
        table = self._join(rest.order(step.seeds, step.anchors), conditions, [hop.start, hop.end], {}, merges=True)
        self._complete = complete
        return [self._reach(table, hop, pairs=True)] if len(table) else []

    def _check(self, table: Table, conditions: Sequence[Condition]) -> Table:
        """Neo4j evaluates the conditions once for each different value of their variables."""
        if not conditions or not len(table):
            return table
        names = guessed.with_ends(self._step.pattern, {name for c in conditions for name in c.names})
        table = table.select(np.argsort(-self._weights(table), kind="stable"))
        _, first, owners = np.unique(table.keys(names), return_index=True, return_inverse=True)
        asked = np.argsort(first)[:MOST_CHECKED]
        if len(asked) < len(first):
            self._leave_out(table.select(~np.isin(owners, asked)))
        [row] = self._search.read(
            f"UNWIND range(0, size($_kgRows) - 1) AS _kgAt WITH _kgAt, $_kgRows[_kgAt] AS {guessed.ROW}\n"
            f"{guessed.binding(self._step, names)}WITH * WHERE {_together(conditions)} RETURN collect(_kgAt) AS met",
            _kgRows=self._values(table.select(first[asked]), names),
        )
        return table.select(np.isin(owners, asked[row["met"]]))

    def _choose(self, table: Table) -> tuple[Table, list[list[int]]]:
        """The guessed matches to pass on, each with its links. Where they merge, a row has all ways to its value."""
        step, effort, ways = self._step, self._effort, self._ways
        if not len(table):
            return table, []
        keys = table.keys(table.columns) if step.merges else np.arange(len(table))
        order = np.lexsort((-ways.chance[table.way], keys))
        table, first = table.select(order), starts_of_runs(keys[order])
        stops, seeds = np.append(first[1:], len(table)), table.columns[_SEED][first]
        with np.errstate(divide="ignore"):
            chances = -np.expm1(np.add.reduceat(np.log1p(-ways.chance[table.way]), first))
        values, most = chances * self._seed_weights[seeds], len(first)
        if step.need is Need.BEST:
            most = max(2 * effort.top_k, _CHOSEN_TO_FILTER if step.filtered else _CHOSEN) * effort.breadth
            table = replace(table, count=table.count if step.filtered else np.minimum(table.count, effort.top_k))
        best = np.argsort(-values, kind="stable")
        matches = np.cumsum((table.count[first] * self._seed_rows[seeds])[best])
        most = min(most, int(np.searchsorted(matches, MOST_MATCHES, side="right")))
        self._guesser.leave_out(step.need, values[best[most:]])
        best, all_ways = best[:most], table.way.tolist()
        links = [
            ways.links(all_ways[start])
            if stop == start + 1
            else [self._guesser.choice(ways, all_ways[start : min(stop, start + _MOST_WAYS)], chance)]
            for start, stop, chance in zip(*(column[best].tolist() for column in (first, stops, chances)), strict=True)
        ]
        return table.select(first[best]), links

    def _mask(self, node: str) -> Mask:
        """bool [entities]: those that meet the conditions on this node alone."""
        if node not in self._masks:
            lookup, size, conditions = self._lookup, self._graph.num_entities, self._alone[node]
            mask = np.ones(size, bool)
            if all(condition.labels for condition in conditions):
                for label in (label for condition in conditions for label in condition.labels):
                    try:
                        mask &= lookup.labelled(label).mask(size)
                    except InputError:
                        mask[:] = False
            else:
                text = _together(conditions)
                given = {name: value for name, value in self._search.parameters.items() if name in text}
                find = partial(lookup.entities_where, node, text, given)
                found = find() if _CALL.search(text) else lookup.remembered(repr((node, text, given)), find)
                mask = found.mask(size)
            self._masks[node] = mask
        return self._masks[node]

    def _relations(self, hop: Hop) -> tuple[int, ...]:
        directions = [hop.direction < 0] if hop.direction else [False, True]
        types = (number for number, type_ in enumerate(self._graph.types) if hop.takes(type_))
        return tuple(directed(type_, backwards) for type_ in types for backwards in directions)

    def _inputs(self, condition: Condition) -> Sequence[str]:
        return list(condition.names) if condition.test else guessed.with_ends(self._step.pattern, condition.names)

    def _values(self, table: Table, names: Sequence[str]) -> list[list[int]]:
        """With Neo4j's ids for entities and statements."""
        snapshot, values = self._lookup.snapshot, np.empty((len(table), len(names)), np.int64)
        for at, name in enumerate(names):
            ids = snapshot.node_ids if name in self._step.pattern.nodes else snapshot.relationship_ids
            values[:, at] = column = table.columns[name]
            values[column >= 0, at] = ids[column[column >= 0]]
        return values.tolist()

    def _weights(self, table: Table) -> Floats:
        return self._seed_weights[table.columns[_SEED]] * self._ways.chance[table.way]

    def _leave_out(self, table: Table, stored: bool = True) -> None:
        self._guesser.leave_out(self._step.need, self._weights(table))
        self._complete &= not (stored and (table.way == STORED).any())


def _together(conditions: Sequence[Condition]) -> str:
    return " AND ".join(f"({condition.before})" for condition in conditions)
