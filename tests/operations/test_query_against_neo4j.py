"""Known answers are exactly what Neo4j returns for the same pattern."""

import itertools
import random

from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from kgplugin.errors import InputError
from tests.support import train

NODES = 12
TYPES = "R", "S", "`odd ``type`"
LABELS = "", "", ":A", ":B", ":A&B", ":A|B", ":!A"
# `size` is null on some nodes, which Cypher's NOT leaves null.
CONDITIONS = (
    "{v}.size > 1",
    "NOT {v}.size > 1",
    "{v}.size IS NULL",
    "{v}.size = 2 OR {v}:B",
    "{v}.name IN $names",
    "NOT {v} IN $nodes",
    "{v} IN $nodes",
    "{v} <> $node",
    "{v}.size <= $node.size",
    "CASE WHEN {v}.size > 0 AND {v}:A THEN true ELSE false END",
    "{v}.name STARTS WITH 'n1'",
)
TIES = "{a}.size < {b}.size", "{a} <> {b}", "({a})-[:S]-({b})", "NOT ({b})-[:R]->({a})"


class Writer:
    """Writes a random pattern. Most are trees."""

    def __init__(self, choices):
        self.choose, self.chance = choices.choice, choices.random
        self.names = itertools.chain(["end", "order", "`a b`"], (f"v{n}" for n in itertools.count()))

    def query(self):
        return " UNION ".join(self.side() for _ in range(self.choose([1, 1, 1, 2])))

    def side(self):
        root = next(self.names)
        block = self.block(root, self.choose([1, 1, 2]), f"({root}{self.choose(LABELS)})")
        return f"{block} // the answer\n return DISTINCT {root} AS node"

    def block(self, root, depth, node=None):
        paths, conditions = [], []
        for _ in range(self.choose([1, 1, 2])):
            path = node or f"({root})"
            for _ in range(self.choose([1, 1, 2])):
                far = next(self.names)
                path += f"{self.hop()}({far}{self.anchor() if self.chance() < 0.3 else self.choose(LABELS)})"
                if self.chance() < 0.25:
                    conditions.append(self.predicate(far, depth))
            if node and self.chance() < 0.2:
                conditions.append(self.choose(TIES).format(a=root, b=far))
            paths.append(path)
        if self.chance() < 0.5:
            conditions.append(self.predicate(root, depth))
        where = " Where " + " AND ".join(f"({text})" for text in conditions) if conditions else ""
        return "match " + self.choose([", ", "\nMATCH ", "\nMATCH "]).join(paths) + where

    def anchor(self):
        return self.choose([" {name: $name}", f" {{name: 'n{self.choose(range(NODES))}'}}", ":A {size: 1 + 1}"])

    def hop(self):
        left, right = self.choose([("-", "->"), ("<-", "-"), ("-", "-")])
        types = self.choose([f":{self.choose(TYPES)}"] * 4 + [":R|S", ""])
        length = self.choose(["*1..2", "*0..1", "*2", "*1..3"]) if self.chance() < 0.15 else ""
        return f"{left}[{types}{length}{self.choose([''] * 5 + [' {since: 1}'])}]{right}"

    def predicate(self, variable, depth):
        kind = self.choose(
            ["condition", "path", "exists", "not", "not", "joined", "joined"] if depth else ["condition"]
        )
        if kind == "condition":
            return self.choose(CONDITIONS).format(v=variable)
        if kind == "path":
            return f"({variable})-[:{self.choose(TYPES)}]->({self.choose([self.anchor(), ':B', ''])})"
        if kind == "exists":
            return f"{self.choose(['', 'NOT '])}EXISTS {{ {self.block(variable, depth - 1)} }}"
        if kind == "not":
            return f"NOT ({self.predicate(variable, depth)})"
        left, right = (self.predicate(variable, depth - 1) for _ in range(2))
        return f"({left}) {self.choose(['OR', 'AND', 'XOR'])} ({right})"


def draw_graph(kg, seed):
    """The nodes stay, so that one model serves every graph. Self-loops and parallel edges occur."""
    choices = random.Random(seed)
    kg.cypher("MATCH ()-[r]->() DELETE r")
    for type_ in TYPES:
        edges = [[choices.randrange(NODES), choices.randrange(NODES), choices.choice([1, 2, None])] for _ in range(12)]
        kg.cypher(
            "UNWIND $edges AS e MATCH (a {name: 'n' + e[0]}), (b {name: 'n' + e[1]}) "
            f"CREATE (a)-[:{type_} {{since: e[2]}}]->(b)",
            edges=edges,
        )
    sizes = [choices.choice([0, 1, 2, 2, None]) for _ in range(NODES)]
    kg.cypher("MATCH (n) SET n.size = $sizes[toInteger(substring(n.name, 1))]", sizes=sizes)


def test_known_answers_are_neo4js_own(kg):
    for position, labels in enumerate((":A", ":B", ":A:B", "")):
        kg.cypher(f"UNWIND range({position}, {NODES - 1}, 4) AS i CREATE ({labels} {{name: 'n' + i}})")
    draw_graph(kg, 0)
    train(kg)
    bind = "MATCH (one {name: 'n2'}) WITH one, COLLECT { MATCH (n) WHERE n.name IN $names RETURN n } AS several "
    sizes = []

    @settings(max_examples=15, phases=[Phase.generate])
    @given(st.integers(0, 2**32), st.integers(0, 2**32))
    def check(graph_seed, pattern_seed):
        draw_graph(kg, graph_seed)
        ours = Writer(random.Random(pattern_seed)).query()
        params = {"name": "n3", "names": ["n0", "n1", "n5", "n7"]}
        theirs = ours.replace("$nodes", "several").replace("$node", "one")
        theirs = " UNION ".join(bind + side for side in theirs.split(" UNION "))
        expected = {row["node"]["name"] for row in kg.cypher(theirs, **params)}
        try:
            rows = kg.cypher(
                f"{bind} CALL kg.query($pattern, {{ignoreQualifiers: true, topK: 3, "
                "params: {name: $name, names: $names, node: one, nodes: several}}) "
                "YIELD node, score, known, notice WHERE node IS NOT NULL RETURN *, node.name AS name",
                pattern=ours,
                **params,
            )
        except InputError as error:
            assert "matches no node" in str(error), ours
            rows = []
        assert sorted(row["name"] for row in rows if row["known"]) == sorted(expected), ours
        order = [(row["known"], row["score"]) for row in rows]
        assert order == sorted(order, reverse=True)
        assert all(row["score"] < 1 for row in rows if not row["known"])
        assert "NOT" in ours or "XOR" in ours or all(row["score"] == 1 for row in rows if row["known"])
        assert not any("stored facts" in (row["notice"] or "") for row in rows), ours
        assert len({row["name"] for row in rows}) == len(rows) <= len(expected) + 3
        sizes.append(len(expected))

    check()
    assert sum(0 < size < NODES for size in sizes) > len(sizes) / 4
