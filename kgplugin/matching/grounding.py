"""Why an entity answers a pattern that is not a tree: its best match, as steps from the answer outwards."""

from collections.abc import Callable, Iterator, Mapping, Sequence

from kgplugin.graph.relations import directed, type_of
from kgplugin.matching.guessing import Guesser
from kgplugin.matching.running import Scored
from kgplugin.matching.writing import Writer
from kgplugin.query.cypher.formula import Absent, AnyOf, Formula, Link, Variable, conjuncts
from kgplugin.query.grounding import Absence, Step, Traversal
from kgplugin.runtime.lookup import Lookup
from kgplugin.runtime.patterns import Question

Pinned = Mapping[Variable, int]
_Place = Variable | tuple[Link, int]  # a node of a match: a variable's, or one within a longer path


class MatchGrounder:
    def __init__(
        self, question: Question, lookup: Lookup, guesser: Guesser, run: Callable[[str, Writer, int], list[Scored]]
    ) -> None:
        self._question, self._lookup, self._guesser, self._run = question, lookup, guesser, run

    def _best_match(self, parts: Sequence[Formula], pinned: Pinned) -> Scored | None:
        """Its values are the id of each variable's node, and the ids of each link's relationships."""
        writer = Writer(self._question, self._lookup)
        clauses, links = writer.clauses(parts, pinned=pinned), [part for part in parts if isinstance(part, Link)]
        variables = sorted({*pinned}.union(*(part.free for part in parts)), key=lambda variable: variable.place.offset)
        columns = [f"id({writer.name(variable)})" for variable in variables]
        for link in links:
            name = writer.name(link)
            columns.append(f"[id({name})]" if link.lengths == range(1, 2) else f"[x IN {name} | id(x)]")
        rows = self._run(f"{clauses}\nRETURN [{', '.join(columns)}] AS ids LIMIT 1", writer, 1)
        if not rows:
            return None
        values: dict = dict(zip([*variables, *links], rows[0].values["ids"], strict=True))
        return Scored(values, rows[0].score, rows[0].known)

    def ground(self, choices: Sequence[tuple[Formula, Pinned, Variable]], depth: int = 1) -> list[Step]:
        """Of the formula with the best match. Failing that, the negated parts may be contradicted."""
        for kinds in (), (Absent,):
            found = []
            for formula, pinned, start in choices:
                parts = list(conjuncts(formula))
                if match := self._best_match([part for part in parts if not isinstance(part, kinds)], pinned):
                    found.append((match, parts, start))
            if found:
                match, parts, start = max(found, key=lambda choice: (choice[0].known, choice[0].score))
                return self._steps(match.values, parts, start, depth)
        return []

    def _steps(self, ids: dict, parts: list[Formula], start: Variable, depth: int) -> list[Step]:
        """Depth first. A hop that closes a cycle is a leaf."""
        snapshot = self._lookup.snapshot
        pinned = {v: int(snapshot.entities_of([ids[v]])[0]) for v in ids if isinstance(v, Variable)}
        edges = [edge for part in parts if isinstance(part, Link) for edge in self._edges(part, ids[part], pinned)]
        tests, seen = [part for part in parts if isinstance(part, Absent | AnyOf)], set[_Place]()

        def visit(place: _Place, depth: int) -> Iterator[Step]:
            seen.add(place)
            while edge := next((edge for edge in edges if place in edge), None):
                edges.remove(edge)
                far = next((other for other in edge if other != place), place)
                if step := edge[far]:
                    name = far.written if isinstance(far, Variable) else None
                    yield Traversal(depth, name, *step)
                if far not in seen:
                    yield from visit(far, depth + bool(step))
            for test in [test for test in tests if place in test.free and isinstance(place, Variable)]:
                if test in tests and isinstance(place, Variable):
                    tests.remove(test)
                    own = {variable: pinned[variable] for variable in test.free}
                    if isinstance(test, AnyOf):
                        yield from self.ground([(side, own, place) for side in test.parts], depth)
                    else:
                        match = self._best_match([test], own)
                        yield Absence(depth, test.written, pinned[place], match.score if match else 0.0, bool(match))

        return list(visit(start, depth))

    def _edges(self, link: Link, ids: list[int], pinned: Pinned) -> Iterator[dict[_Place, tuple | None]]:
        """For each relationship of a match: from each of its ends, the rest of a `Traversal`."""
        graph, near = self._lookup.graph, pinned[link.source]
        places: list[_Place] = [link.source, *((link, at) for at in range(len(ids) - 1)), link.target]
        if not ids:
            yield dict.fromkeys(places)
        for at, id_ in enumerate(ids):
            if id_ < 0:
                head, relation, tail, qualifiers = self._guesser.links[-1 - id_]
                rest: tuple = self._guesser.scores[-1 - id_], None, qualifiers
            else:
                statement = int(self._lookup.snapshot.statements_of([id_])[0])
                head, type_, tail = (int(column[statement]) for column in (graph.head, graph.type, graph.tail))
                relation, rest = directed(type_), (1.0, statement, ())
            far, backwards = (tail, False) if head == near else (head, True)
            yield {
                places[at]: (near, directed(type_of(relation), backwards), far, *rest),
                places[at + 1]: (far, directed(type_of(relation), not backwards), near, *rest),
            }
            near = far
