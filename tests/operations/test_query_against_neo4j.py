"""Known answers are exactly what Neo4j returns for the same pattern, with each hop read as its own MATCH."""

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


class Writer:
    """Writes a random tree pattern twice: as a user would, and for Neo4j with one MATCH for each hop."""

    def __init__(self, choices):
        self.choose, self.chance = choices.choice, choices.random
        self.names = itertools.chain(["end", "order", "`a b`"], (f"v{n}" for n in itertools.count()))

    def query(self):
        sides = [self.side() for _ in range(self.choose([1, 1, 1, 2]))]
        return tuple(" UNION ".join(texts) for texts in zip(*sides, strict=True))

    def side(self):
        root = next(self.names)
        node = f"({root}{self.choose(LABELS)})"
        ours, theirs = self.block(root, 2, node)
        return f"{ours} // the answer\n return DISTINCT {root} AS node", f"{theirs} RETURN DISTINCT {root} AS node"

    def block(self, root, depth, node=None):
        paths, matches, conditions = [], [f"MATCH {node or f'({root})'}"], []
        for _ in range(self.choose([1, 1, 2])):
            near, path = root, node or f"({root})"
            for _ in range(self.choose([1, 1, 2])):
                far = next(self.names)
                written = f"({far}{self.anchor() if self.chance() < 0.3 else self.choose(LABELS)})"
                hop, oracle = self.hop(near, written, far)
                path, near = path + hop + written, far
                matches.append(oracle)
                if self.chance() < 0.25:
                    conditions.append(self.predicate(far, depth))
            paths.append(path)
        if self.chance() < 0.5:
            conditions.append(self.predicate(root, depth))
        ours, theirs = "match " + self.choose([", ", "\nMATCH "]).join(paths), " ".join(matches)
        if conditions:
            first, second = (" AND ".join(f"({text})" for text in side) for side in zip(*conditions, strict=True))
            ours, theirs = f"{ours} Where {first}", f"{theirs} MATCH ({root}) WHERE {second}"
        return ours, theirs

    def anchor(self):
        return self.choose([" {name: $name}", f" {{name: 'n{self.choose(range(NODES))}'}}", ":A {size: 1 + 1}"])

    def hop(self, near, written, far):
        left, right = self.choose([("-", "->"), ("<-", "-"), ("-", "-")])
        types = self.choose([f":{self.choose(TYPES)}"] * 4 + [":R|S", ""])
        properties = self.choose([""] * 5 + [" {since: 1}"])
        step = f"{left}[{types}{properties}]{right}"
        if self.chance() < 0.85:
            return step, f"MATCH ({near}){step}{written}"
        least, most = self.choose([(1, 2), (0, 1), (2, 2), (1, 3)])
        walks = []
        for length in range(least, most + 1):
            stops = [near, *(next(self.names) for _ in range(length - 1)), far]
            steps = " ".join(f"MATCH ({a}){step}({b})" for a, b in itertools.pairwise(stops))
            walks.append(f"EXISTS {{ {steps} }}" if length else f"{near} = {far}")
        return f"{left}[{types}*{least}..{most}{properties}]{right}", f"MATCH {written} WHERE {' OR '.join(walks)}"

    def predicate(self, variable, depth):
        kind = self.choose(
            ["condition", "path", "exists", "not", "not", "joined", "joined"] if depth else ["condition"]
        )
        if kind == "condition":
            return (self.choose(CONDITIONS).format(v=variable),) * 2
        if kind == "path":
            return (f"({variable})-[:{self.choose(TYPES)}]->({self.choose([self.anchor(), ':B', ''])})",) * 2
        if kind == "exists":
            negation = self.choose(["", "NOT "])
            return tuple(f"{negation}EXISTS {{ {text} }}" for text in self.block(variable, depth - 1))
        if kind == "not":
            return tuple(f"NOT ({text})" for text in self.predicate(variable, depth))
        sides, operator = [self.predicate(variable, depth - 1) for _ in range(2)], self.choose(["OR", "AND", "XOR"])
        return tuple(f"({left}) {operator} ({right})" for left, right in zip(*sides, strict=True))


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

    @settings(max_examples=40, phases=[Phase.generate])
    @given(st.integers(0, 2**32), st.integers(0, 2**32))
    def check(graph_seed, pattern_seed):
        draw_graph(kg, graph_seed)
        ours, theirs = Writer(random.Random(pattern_seed)).query()
        params = {"name": "n3", "names": ["n0", "n1", "n5", "n7"]}
        theirs = theirs.replace("$nodes", "several").replace("$node", "one")
        theirs = " UNION ".join(bind + side for side in theirs.split(" UNION "))
        expected = {row["node"]["name"] for row in kg.cypher(theirs, **params)}
        try:
            rows = kg.cypher(
                f"{bind} CALL kg.query($pattern, {{ignoreQualifiers: true, topK: 3, "
                "params: {name: $name, names: $names, node: one, nodes: several}}) "
                "YIELD node, score, known RETURN node.name AS name, score, known",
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
        assert len({row["name"] for row in rows}) == len(rows) <= len(expected) + 3
        sizes.append(len(expected))

    check()
    assert sum(0 < size < NODES for size in sizes) > len(sizes) / 3
