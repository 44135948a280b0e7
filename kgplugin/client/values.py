"""Values on their way to a verb, and rows on their way back."""

from contextlib import suppress
from typing import TYPE_CHECKING, Any

from neo4j.graph import Node, Relationship

from kgplugin.store.bolt import BoltDatabase
from kgplugin.store.database import NodeRef, RelationshipRef, Row, replace_within
from kgplugin.store.reserved import PREDICTED, RUN_MARK, prediction_id
from kgplugin.verbs import NODE_MARK, RELATIONSHIP_MARK

if TYPE_CHECKING:
    import pandas

_NAME_PROPERTIES = "name", "title", "label", "uri", "key", "id"


class Rows(list[Row]):
    notice: str | None = None  # of a verb that has one, whether or not there are rows

    def to_pandas(self) -> "pandas.DataFrame":
        """A data frame in which nodes appear by name."""
        import pandas

        return pandas.DataFrame([{column: readable(value) for column, value in row.items()} for row in self])


def name_of(node: Node) -> str:
    texts = (value for _, value in sorted(node.items()) if isinstance(value, str))
    return str(next((node[key] for key in _NAME_PROPERTIES if key in node), next(texts, node.element_id)))


def readable(value: Any) -> Any:
    """Nodes as their names, and relationships as their type and id."""
    return replace_within(
        value, Node | Relationship, lambda x: name_of(x) if isinstance(x, Node) else f"{x.type} {x.element_id}"
    )


def marked(value: Any) -> Any:
    """Nodes and relationships as marked ids, which Bolt can carry."""

    def mark(entity: Any) -> object:
        if isinstance(entity, Relationship) and entity.type == PREDICTED and RUN_MARK in entity:
            # Its element id may be another prediction's by now.
            return prediction_id(entity, entity.element_id)
        id_ = entity.element_id if isinstance(entity, Node | Relationship) else int(entity.id)
        return {NODE_MARK if isinstance(entity, Node | NodeRef) else RELATIONSHIP_MARK: id_}

    return replace_within(value, Node | Relationship | NodeRef | RelationshipRef, mark)


def with_entities(database: BoltDatabase, rows: list[Row]) -> list[Row]:
    """Rows with real nodes and relationships for their references, less those whose entity has gone."""
    wanted: set[NodeRef | RelationshipRef] = set()
    replace_within(rows, NodeRef | RelationshipRef, wanted.add)
    found: dict[object, Node | Relationship] = {}
    for kind, pattern in (NodeRef, "(x)"), (RelationshipRef, "()-[x]->()"):
        if ids := [int(reference.id) for reference in wanted if isinstance(reference, kind)]:
            query = f"MATCH {pattern} WHERE id(x) IN $ids RETURN id(x) AS id, x"
            found |= {kind(row["id"]): row["x"] for row in database.read(query, {"ids": ids})}
    complete = []
    for row in rows:
        with suppress(KeyError):
            complete.append(replace_within(row, NodeRef | RelationshipRef, found.__getitem__))
    return complete
