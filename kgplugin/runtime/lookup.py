"""Look-ups that the asking verbs share: nodes, labels and qualifier values, remembered until the database changes."""

import re
import threading
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field
from typing import Any

import pyarrow.compute as pc

from kgloaders.wikidata.values import entity_iri
from kgplugin.errors import InputError, unknown
from kgplugin.graph.derived import derived
from kgplugin.graph.literals import literal_token, nearest_literals
from kgplugin.graph.qualifiers import QualifierSet
from kgplugin.graph.sets import EVERYTHING, NOTHING, EntitySet
from kgplugin.inference.withheld import Withheld
from kgplugin.runtime.context import Context
from kgplugin.store.database import NodeRef, Parameters, quote, replace_within
from kgplugin.store.keys import key_expression
from kgplugin.store.layout import forbidden_links
from kgplugin.store.sync.defaults import tokens
from kgplugin.store.sync.snapshot import Snapshot
from kgplugin.store.writeback.verdicts import qualifiers_text, rejected_links

_WIKIDATA_ID = re.compile(r"[QPM]\d+|L\d+(-[FS]\d+)?")
_MOST_REMEMBERED = 2_000
_MOST_BYTES_REMEMBERED = 2**27
_MOST_KEYS_TO_SUGGEST_FROM = 20_000


@dataclass
class _Memory:
    cursor: Any = None
    found: dict[Hashable, Any] = field(default_factory=dict)
    lock: threading.Lock = field(default_factory=threading.Lock)


@derived
def _memory_of(snapshot: Snapshot) -> _Memory:
    return _Memory()


class Lookup:
    """Made once for each call. It reads committed data only."""

    def __init__(self, context: Context, snapshot: Snapshot) -> None:
        self.database = context.database
        self.snapshot = snapshot
        self.graph = snapshot.graph
        self._memory = _memory_of(snapshot)
        self._found: dict[Hashable, Any] | None = None

    def remembered[Found](self, question: Hashable, find: Callable[[], Found]) -> Found:
        found = self._still_true()
        if (answer := found.get(question)) is None:
            # No answer is much larger than a column of the graph.
            if len(found) > min(_MOST_REMEMBERED, 16 + _MOST_BYTES_REMEMBERED // (8 * self.graph.num_entities + 1)):
                found.clear()
            answer = found[question] = find()
        return answer

    def _still_true(self) -> dict[Hashable, Any]:
        """A snapshot outlives changes to properties, so any commit at all empties the memory."""
        if self._found is None:
            memory = self._memory
            with memory.lock:
                changes = self.database.changes(memory.cursor)
                if not changes.complete or changes.nodes or changes.relationships:
                    memory.found = {}
                memory.cursor, self._found = changes.cursor, memory.found
        return self._found

    def entities_where(self, variable: str, condition: str, parameters: Parameters, prelude: str = "") -> EntitySet:
        """The entities whose nodes meet a Cypher condition."""
        # A label that every entity has changes no result, but it lets Neo4j use that label's indexes.
        shared = (label for label, bearers in self.graph.labels.items() if len(bearers) == self.graph.num_entities)
        node = quote(variable)
        condition = " AND ".join([*(f"{node}:{quote(label)}" for label in shared), condition])
        query = f"{prelude}MATCH ({node}) WHERE {condition} RETURN collect(id({node})) AS ids"
        entities = self.snapshot.entities_of(self.database.read(query, parameters)[0]["ids"])
        return EntitySet.of(entities[entities >= 0])

    def labelled(self, label: str) -> EntitySet:
        if (bearers := self.graph.labels.get(label)) is not None:
            everyone = len(bearers) == self.graph.num_entities
            return EVERYTHING if everyone else self.remembered(("label", label), lambda: EntitySet(bearers))
        if label not in self.names("label"):
            raise unknown("label", label, self.graph.labels)
        return NOTHING

    def names(self, kind: str) -> list[str]:
        """The database's names of one kind: `label`, `relationshipType` or `propertyKey`."""
        return self.remembered(("names", kind), lambda: tokens(self.database, kind))

    def entity(self, node: object) -> int:
        """The entity of a node, of its key, or of a name that only one node has."""
        if isinstance(node, NodeRef):
            if (entity := int(self.snapshot.entities_of([node.id])[0])) < 0:
                raise InputError(
                    f"The node with id {node.id} is not in the model's graph: it is outside the projection, or was "
                    "created in this transaction and is not committed yet."
                )
            return entity
        if isinstance(node, bool) or not isinstance(node, str | int):
            raise InputError(f"Expected a node, its key or its name, not {'null' if node is None else repr(node)}.")
        if (entity := self.keyed(self._in_full(str(node)))) >= 0:
            return entity
        return self.remembered(("named", str(node)), lambda: self._named(str(node)))

    def keyed(self, key: str) -> int:
        """The entity with this key, or -1."""
        return pc.index(self.graph.keys, key).as_py()

    def key_of(self, entity: int) -> str | None:
        return self.graph.keys[entity].as_py()

    def node(self, entity: int) -> NodeRef:
        return NodeRef(int(self.snapshot.node_ids[entity]))

    def as_stored(self, qualifiers: Any) -> Any:
        """Qualifiers, or one's value, as a relationship holds them: a node is held by its key."""
        return replace_within(qualifiers, NodeRef, self._required_key)

    def given_qualifiers(self, qualifiers: Mapping[str, Any]) -> dict[str, Any]:
        """As `as_stored`, for a config map. A pattern's values must instead match as they would in Cypher."""
        return {
            name: [*map(self._in_full, value)] if isinstance(value, list) else self._in_full(value)
            for name, value in self.as_stored(qualifiers).items()
        }

    def _in_full(self, value: Any) -> Any:
        """A Wikidata id, such as Q42, as its node's key."""
        is_id = isinstance(value, str) and _WIKIDATA_ID.fullmatch(value) and self.keyed(value) < 0
        return entity_iri(value) if is_id and self.keyed(entity_iri(value)) >= 0 else value

    def qualifier_set(self, stored: Mapping[str, Any], near: bool = False) -> QualifierSet:
        """Qualifiers from `as_stored` in the graph's numbering. A list gives a pair for each item.

        With `near`, a number or a date between two stated ones counts as the nearer. That is for guesses only.
        """
        names, pairs = self.graph.qualifiers.names, set[tuple[int, int]]()
        for name, value in stored.items():
            if name not in names:
                raise unknown("qualifier", name, names)
            items = value if isinstance(value, list) else [value]
            pairs.update((names.index(name), self._qualifier_value(name, item, near)) for item in items)
        return tuple(sorted(pairs))

    def is_stated(self, stored: Mapping[str, Any]) -> bool:
        """Whether each of these qualifiers is like that of some statement, and not only near it."""
        try:
            self.qualifier_set(stored)
        except InputError:
            return False
        return True

    def withheld(self, stored: Mapping[str, Any] | None = None) -> Withheld:
        """The links that are denied, or were rejected outright or under these qualifiers from `as_stored`."""
        qualifiers = qualifiers_text(stored)
        return self.remembered(("withheld", qualifiers), lambda: self._read_withheld(qualifiers))

    def _read_withheld(self, qualifiers: str | None) -> Withheld:
        links = []
        for start, type_, end in [*rejected_links(self.database, qualifiers), *forbidden_links(self.database)]:
            head, tail = self.snapshot.entities_of([start, start if end is None else end]).tolist()
            if type_ in self.graph.types and min(head, tail) >= 0:
                links.append((head, self.graph.relation(type_), None if end is None else tail))
        return Withheld(links)

    def _required_key(self, node: NodeRef) -> str:
        if (key := self.key_of(self.entity(node))) is None:
            raise InputError(f"The node with id {node.id} has no key, so it cannot be a qualifier's value.")
        return key

    def _qualifier_value(self, name: str, value: object, near: bool) -> int:
        if isinstance(value, str) and (entity := self.keyed(value)) >= 0:
            return entity
        token, literals = literal_token(name, value), self.graph.qualifiers.literals
        place = (
            literals.index(token) if token in literals else nearest_literals([token], literals).get(0) if near else None
        )
        if place is None:
            raise InputError(f"No statement has a '{name}' like '{value}', and no node has that key.")
        return self.graph.num_entities + place

    def _named(self, name: str) -> int:
        key = self.snapshot.projection.key
        # Keys that differ by label read `Label:value`, and may be given without the label.
        prefixed = isinstance(key, dict) and key.keys() - {"Resource"}
        properties = [key_expression(key, prefixed=False)] if key and prefixed else []
        for expression in [*properties, "n.name", "n.title"]:
            entities = self.entities_where("n", f"{expression} = $name", {"name": name}).ids.tolist()
            if len(entities) == 1:
                return entities[0]
            if entities:
                keys = ", ".join(self.key_of(entity) or "(no key)" for entity in entities[:5])
                raise InputError(f"'{name}' names {len(entities):,} nodes. Give the node, or its key: {keys}.")
        few = self.graph.num_entities <= _MOST_KEYS_TO_SUGGEST_FROM
        raise unknown("node", name, self.graph.keys.drop_null().to_pylist() if few else ())
