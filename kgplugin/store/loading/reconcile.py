"""Works out the edits that take one subject from its stored statements to what it should have."""

from collections.abc import Iterable
from typing import Any

from kgloaders.limits import MAX_NAME_CHARACTERS
from kgloaders.merge import identity, merged, surviving
from kgloaders.names import RDF_TYPE, default_name
from kgloaders.options import ReadOptions
from kgloaders.properties import choose_name, label_ranks, node_properties
from kgloaders.rdf.annotations import confidence_names
from kgloaders.statements import COPY, Statement
from kgloaders.wikidata.entities import TERM_IRIS
from kgloaders.wikidata.values import DIRECT
from kgplugin.store.layout import Layout
from kgplugin.store.loading.edits import Edits
from kgplugin.store.loading.stored import Stored
from kgplugin.store.statements import is_node_value, value_text


class Reconciler:
    def __init__(self, layout: Layout, options: ReadOptions) -> None:
        predicates = layout.predicates
        self.rdf_type = predicates.find(RDF_TYPE)
        self._classes = layout.classes
        self._language = options.language
        self._label_ranks = label_ranks(predicates)
        self._confidences = confidence_names(predicates, options.confidence)
        self._terms = {name for iri in TERM_IRIS if (name := predicates.find(iri))}
        self._only = {predicates.find(DIRECT + id_) or id_ for id_ in options.properties}

    def reconcile(self, edits: Edits, stored: Stored, incoming: list[Statement], replaces: bool) -> bool:
        """`replaces` says that values take the place of stored ones. False if a newer revision is stored."""
        subject, before = incoming[0].subject, stored.statements
        changes: dict[str, Any] = {}
        kept = list(before)
        if copies := [statement for statement in incoming[:2] if statement.predicate == COPY]:
            incoming = [statement for statement in incoming if statement.predicate != COPY]
            # Only a copy with all of its statements makes an older one obsolete.
            revision = max((int(copy.object) for copy in copies if copy.object and copy.asserted), default=None)
            if revision and stored.revision and revision < stored.revision:
                return False
            if revision and revision != stored.revision and not self._only:
                changes["_kgRevision"] = revision
            kept = surviving(kept, incoming, any(copy.asserted for copy in copies), self._terms, self._only)
        elif replaces:
            kept = surviving(kept, incoming, False, {statement.predicate for statement in incoming}, ())
        after = merged(kept, incoming, self._confidences) if before or copies else incoming
        remaining = set(after) if before else ()
        gone = {statement: id_ for statement, id_ in before.items() if statement not in remaining}
        new = [statement for statement in after if statement not in before] if before else after
        if any(statement.datatype for statement in (*gone, *new)):
            old, now = self._node_properties(subject, before), self._node_properties(subject, after)
            changes |= {
                key: now.get(key) for key in old.keys() | now.keys() if repr(old.get(key)) != repr(now.get(key))
            }
        if changes:
            edits.update_node(subject, changes)
        self._replace(edits, gone, new)
        return True

    def _replace(self, edits: Edits, gone: dict[Statement, int | None], new: list[Statement]) -> None:
        replaceable = {(identity(s), s.triple) if s.id else s.triple: s for s in gone if s.is_link}
        for statement in new:
            if statement.is_link:
                if statement.predicate == self.rdf_type and not statement.object.startswith("_:"):
                    edits.add_label(statement.subject, self._classes.of(statement.object))
                if replaceable:
                    triple = statement.triple
                    earlier = replaceable.pop((identity(statement), triple), None) or replaceable.pop(triple, None)
                    if earlier and (id_ := gone.pop(earlier)) is not None:
                        edits.update_link(id_, earlier, statement)
                        continue
            if not is_node_value(statement):
                edits.create(statement)
        for statement, id_ in gone.items():
            # A bare relationship may be the user's own.
            if id_ is not None and not (statement.is_link and statement.is_plain):
                edits.delete(id_, statement)

    def _node_properties(self, subject: str, statements: Iterable[Statement]) -> dict[str, Any]:
        literals = sorted((s for s in statements if s.datatype and s.asserted), key=lambda s: (*s[1:4], s.graph or ""))
        values = [(statement.predicate, statement.object, statement.datatype) for statement in literals]
        name = choose_name(values, self._label_ranks, self._language)
        return {
            **node_properties(values),
            "name": name[:MAX_NAME_CHARACTERS] if name else default_name(subject),
            "_kgValues": [value_text(statement) for statement in literals if is_node_value(statement)] or None,
        }
