"""The Cypher query that counts a rule over the same nodes and relationships as the model's graph."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np

from kgplugin.graph.relations import is_backwards, type_of
from kgplugin.logic.rules import Rule
from kgplugin.store.database import Row, quote
from kgplugin.store.keys import is_entity
from kgplugin.store.reserved import PREDICTED, is_fact
from kgplugin.store.sync.snapshot import Snapshot


def counting_query(snapshot: Snapshot, rule: Rule) -> str:
    """`rule` is stated forwards. The query returns one row, and takes `counting_parameters`."""
    types, nodes = snapshot.graph.types, rule.variables()
    steps = {f"r{number}": relation for number, relation in enumerate(rule.body, 1)}
    path = "(x)" + "".join(
        _arrow(name, types, relation) + f"({node})"
        for (name, relation), node in zip(steps.items(), nodes[1:], strict=True)
    )
    distinct = [f"{first} <> {second}" for first, second in combinations(nodes, 2)]
    body = " AND ".join([*distinct, _in_graph(snapshot, nodes, steps)])
    head = _arrow("r", types, rule.head)

    def stored(source: str, target: str) -> str:
        return f"MATCH ({source}){head}({target}) WHERE {_in_graph(snapshot, [source, target], {'r': rule.head})}"

    return f"""MATCH {path}
WHERE {body}
WITH DISTINCT x, {nodes[-1]} AS y
WITH EXISTS {{ {stored("x", "y")} }} AS holds,
     EXISTS {{ {stored("x", "o")} }} AS hasValue
WITH count(holds OR null) AS support, count(*) AS bodyPairs, count(hasValue OR null) AS pcaBodyPairs
RETURN support, bodyPairs, pcaBodyPairs,
       COUNT {{ {stored("s", "o")} RETURN DISTINCT s, o }} AS headPairs"""


def counting_parameters(snapshot: Snapshot, rule: Rule) -> Row:
    """Empty, unless the graph was chosen by a query or a neighbourhood. Then they list its members' ids."""
    if not _is_listed(snapshot):
        return {}
    graph = snapshot.graph
    used = graph.positive & np.isin(graph.type, [type_of(relation) for relation in (rule.head, *rule.body)])
    nodes = {} if rule.body else {"nodes": snapshot.node_ids.tolist()}
    return nodes | {"relationships": snapshot.relationship_ids[used].tolist()}


def _is_listed(snapshot: Snapshot) -> bool:
    return bool(snapshot.projection.cypher or snapshot.projection.around)


def _arrow(name: str, types: Sequence[str], relation: int) -> str:
    edge = f"-[{name}:{quote(types[type_of(relation)])}]-"
    return f"<{edge}" if is_backwards(relation) else f"{edge}>"


def _in_graph(snapshot: Snapshot, nodes: Sequence[str], relationships: dict[str, int]) -> str:
    if _is_listed(snapshot):
        return " AND ".join(f"id({name}) IN $relationships" for name in relationships) or "id(x) IN $nodes"
    projection = snapshot.projection
    conditions = [f"all(n IN [{', '.join(nodes)}] WHERE {is_entity(projection.labels)})"]
    for name, relation in relationships.items():
        if snapshot.graph.types[type_of(relation)] == PREDICTED:
            conditions.append(is_fact(name))
        if projection.confidence:
            conditions.append(f"coalesce({name}.{quote(projection.confidence)} <> 0, true)")
    return " AND ".join(conditions)
