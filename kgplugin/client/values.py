"""Values on their way to a verb, and rows on their way back."""

import html
from collections.abc import Mapping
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
_MOST_SHOWN = 60


class Rows[Kind: Mapping[str, Any]](list[Kind]):
    """A list of dicts, which a notebook shows as a table."""

    notice: str | None = None  # of a verb that has one, whether or not there are rows

    def to_pandas(self) -> "pandas.DataFrame":
        """A data frame in which nodes appear by name."""
        import pandas

        return pandas.DataFrame([{column: readable(value) for column, value in row.items()} for row in self])

    def _repr_html_(self) -> str:
        frame = (
            Rows(self[:_MOST_SHOWN])
            .to_pandas()
            .map(lambda cell: f"<{len(cell):,} bytes>" if isinstance(cell, bytes) else cell)
        )
        shown = f", of which the first {_MOST_SHOWN}" * (len(self) > _MOST_SHOWN)
        # The classes keep MathJax from reading a pair of dollar signs as a formula.
        table = frame.to_html(escape=True, classes=["tex2jax_ignore", "mathjax_ignore"]) if self else ""
        notice = f"<p>{html.escape(self.notice)}</p>" if self.notice else ""
        return f"{table}<p>Rows: {len(self):,}{shown}</p>{notice}"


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
