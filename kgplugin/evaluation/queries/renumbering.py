"""A query file's ids in the numbering of the graph that it is asked on."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from kgplugin.errors import InputError
from kgplugin.evaluation.queries.files import QueryFile
from kgplugin.graph.adjacency import Adjacency
from kgplugin.graph.arrays import Ints
from kgplugin.graph.graph import Graph
from kgplugin.graph.names import index_in
from kgplugin.graph.relations import directed, forwards, is_backwards
from kgplugin.logic.exact import exact_answers
from kgplugin.logic.program import Anchor, Hop, Step
from kgplugin.logic.shapes import Query


class Renumbering:
    """The graph may have been loaded under the file's names, or under its ids as they stand."""

    def __init__(self, file: QueryFile, graph: Graph) -> None:
        self._file, self._graph = file, graph
        self._entity_names = file.entities if (index_in(file.entities, graph.keys) >= 0).any() else []
        self._type_names = file.relations if set(file.relations) & set(graph.types) else []

    def queries(self) -> list[Query]:
        queries = [record.to_query() for record in self._file.records]
        anchors = [[step.entity for step in query.program if isinstance(step, Anchor)] for query in queries]
        ids = np.unique(
            np.concatenate([part for q, a in zip(queries, anchors, strict=True) for part in (q.easy, q.hard, a)])
        )
        entities = self._entities(ids)
        relations = sorted({step.relation for query in queries for step in query.program if isinstance(step, Hop)})
        types = dict(zip(relations, self._types(np.array(relations)).tolist(), strict=True))

        def renumbered(step: Step) -> Step:
            if isinstance(step, Anchor):
                return Anchor(int(entities[ids.searchsorted(step.entity)]))
            return (
                replace(step, relation=directed(types[step.relation], is_backwards(step.relation)))
                if isinstance(step, Hop)
                else step
            )

        queries = [
            Query(
                q.shape, tuple(map(renumbered, q.program)), *(entities[ids.searchsorted(x)] for x in (q.easy, q.hard))
            )
            for q in queries
        ]
        self._check_unseen(queries)
        return queries

    def full(self) -> Adjacency | None:
        """The graph with the held-out edges, where the file came with them."""
        if not self._file.held_out:
            return None
        graph, (head, relation, tail) = self._graph, np.array(self._file.held_out).T
        added = self._entities(head), self._types(relation), self._entities(tail)
        columns = (np.concatenate(pair) for pair in zip((graph.head, graph.type, graph.tail), added, strict=True))
        return Adjacency.build(graph.num_entities, len(graph.types), *columns)

    def _entities(self, ids: Ints) -> Ints:
        return _positions(ids, self._entity_names, self._graph.keys, "node")

    def _types(self, relations: Ints) -> Ints:
        return _positions(forwards(relations), self._type_names, self._graph.types, "relationship type")

    def _check_unseen(self, queries: Sequence[Query]) -> None:
        stored = exact_answers([query.program for query in queries], self._graph.stored)
        seen = sum(np.isin(query.hard, answers).all() for query, answers in zip(queries, stored, strict=True))
        if seen > len(queries) / 2:
            raise InputError(
                f"The model's graph already holds the hard answers of {seen:,} of {len(queries):,} queries. "
                "Load only the training edges, and train again."
            )


def _positions(ids: Ints, names: Sequence[str], known: Sequence[str], kind: str) -> Ints:
    wanted = [names[id_] if id_ < len(names) else str(id_) for id_ in ids.tolist()]
    positions = index_in(wanted, known)
    if (positions < 0).any():
        raise InputError(
            f"The query file uses the {kind} '{wanted[positions.argmin()]}', which the model's graph lacks. "
            "Load the training edges that the queries were made for."
        )
    return positions
