"""A stand-in model with given probabilities, and Neo4j on the whole graph as the oracle for kg.match."""

import csv
import json
import random
import re
from collections import Counter
from contextlib import contextmanager
from types import SimpleNamespace
from unittest.mock import patch

import numpy as np
from neo4j.graph import Node, Path, Relationship

from kgplugin.errors import DatabaseError
from kgplugin.graph.relations import inverse
from kgplugin.matching.syntax import Projection, clauses_of, source
from kgplugin.query.cypher.tokens import tokenize
from kgplugin.store.database import quote


class StandIn:
    """A link scorer that reads {(source id, type, target id): probability}, and gives 0 to all else."""

    def __init__(self, snapshot, chances, uses_qualifiers):
        graph, self.rows = snapshot.graph, {}
        self.scorable = np.ones(graph.num_entities, bool)
        self.predictor = SimpleNamespace(
            scorable=self.scorable, uses_qualifiers=uses_qualifiers, unknown_qualifiers=lambda _: []
        )
        for (start, type_, end), chance in chances.items():
            head, tail = snapshot.entities_of([start, end]).tolist()
            if type_ in graph.types:
                self.rows.setdefault((head, graph.relation(type_)), {})[tail] = chance
                self.rows.setdefault((tail, inverse(graph.relation(type_))), {})[head] = chance

    def score(self, sources, relations, targets, *_):
        links = zip(sources.tolist(), relations.tolist(), targets.tolist(), strict=True)
        return np.array([self.rows.get((start, relation), {}).get(end, 0.0) for start, relation, end in links])

    def propose(self, sources, relations, top_k, candidates, qualifiers, least, memo):
        found = []
        for row, (start, relation) in enumerate(zip(sources.tolist(), relations.tolist(), strict=True)):
            allowed = candidates.targets(relation)
            ends = sorted(self.rows.get((start, relation), {}).items(), key=lambda pair: -pair[1])
            barred = candidates.withheld.targets(relation).get(start, [])
            found += [(row, end, p) for end, p in ends if p >= least and allowed[end] and end not in barred][:top_k]
        rows, ends, scores = np.array(found).reshape(-1, 3).T
        return rows.astype(int), ends.astype(int), scores

    def propose_overall(self, sources, relations, weights, count, *limits):
        return self.propose(sources, relations, count, *limits)

    def plausible_sources(self, relation):
        return np.arange(len(self.predictor.scorable))


@contextmanager
def standing_in(kg, chances, graph=None, uses_qualifiers=False):
    """For a client that runs verbs in this process. The database must not change meanwhile."""
    with kg.pinned():
        snapshot = kg.context().snapshot(kg.context().projection(graph))
        model = SimpleNamespace(knows_type=lambda _: True)
        scorer = StandIn(snapshot, chances, uses_qualifiers)
        served = SimpleNamespace(name="m", snapshot=snapshot, scorer=scorer, predictor=scorer.predictor, model=model)
        with patch("kgplugin.operations.match.serve", return_value=served):
            yield


def choose_hidden(kg, share, seed=0):
    """{id: link} of some relationships. Every node and type keeps one, since no model guesses from nothing."""
    edges = kg.cypher("MATCH (a)-[r]->(b) RETURN id(r) AS id, id(a) AS a, type(r) AS type, id(b) AS b ORDER BY id")
    left, hidden = Counter(edge[part] for edge in edges for part in ("a", "type", "b")), {}
    for edge in random.Random(seed).sample(edges, round(share * len(edges))):
        if all(left[edge[part]] > 1 for part in ("a", "type", "b")):
            left.subtract(edge[part] for part in ("a", "type", "b"))
            hidden[edge["id"]] = edge["a"], edge["type"], edge["b"]
    return hidden


def on_relationships(kg, ids, action):
    kg.cypher(f"MATCH ()-[r]->() WHERE id(r) IN $ids {action}", ids=list(ids))


def plain(value):
    """Comparable, whether a relationship is stored or guessed. A list is a bag, since `collect` has no order."""
    if isinstance(value, Node):
        return value.element_id
    if isinstance(value, Relationship):
        return value.start_node.element_id, value.type, value.end_node.element_id
    if isinstance(value, Path):
        return plain({"nodes": list(value.nodes), "relationships": list(value.relationships)})
    if isinstance(value, dict) and {"source", "type", "target"} <= value.keys():
        return value["source"].element_id, value["type"], value["target"].element_id
    if isinstance(value, dict):
        return tuple((key, plain(value[key])) for key in sorted(value))
    if isinstance(value, list):
        return tuple(sorted(map(plain, value), key=repr))
    return f"{value:.9g}" if isinstance(value, float) else repr(value)


def neo4j_rows(kg, query):
    """None if Neo4j refuses the query. It is sent as kg.match sends it, so both get the same cached plan."""
    try:
        return list(map(plain, kg.database.read(query)))
    except DatabaseError:
        return None


def matched_rows(kg, query, **config):
    return [plain(row["row"]) for row in kg.match(query, **config)]


def without_ties(query):
    """With every column as a further sort key wherever there is a LIMIT, so that only one result is right."""
    texts = []
    for clause in clauses_of(tokenize(query.rstrip().rstrip(";"))):
        texts.append(source(clause.tokens))
        if clause.keyword in ("WITH", "RETURN") and (projection := Projection.of(clause)).limits:
            keys = [
                quote(item.name) if item.alias else source(item.expression)
                for item in projection.items
                if "collect(" not in source(item.expression).lower()
            ]
            at = projection.limits[0].place.offset - clause.tokens[0].place.offset
            more = (", " if projection.ordered else "ORDER BY ") + ", ".join(keys) if keys else ""
            texts[-1] = f"{texts[-1][:at]}{more} {texts[-1][at:]}"
    return "\n".join(texts)


def load_example(kg, folder):
    """One of Neo4j's example graphs. Returns the public queries on it."""
    for statement in (folder / f"{folder.name}.cypher").read_text(encoding="utf-8").split(";\n"):
        if loads := re.search(r'LOAD CSV WITH HEADERS FROM "file:///(.*?)"', statement):
            with (folder / loads[1]).open(encoding="utf-8", newline="") as file:
                rows = [{key: value or None for key, value in row.items() if key} for row in csv.DictReader(file)]
            kg.cypher(statement.replace(loads[0], "UNWIND $rows"), rows=rows)
        elif statement.strip():
            kg.cypher(statement)
    return [json.loads(line)["cypher"] for line in (folder / "queries.jsonl").read_text(encoding="utf-8").splitlines()]
