"""Works out the edits that take one subject from its stored statements to what it should have."""

from collections import defaultdict
from collections.abc import Iterable

from kgloaders.limits import MAX_NAME_CHARACTERS
from kgloaders.merge import identity, is_wikidata, merged, surviving
from kgloaders.names import RDF_TYPE, default_name
from kgloaders.options import ReadOptions
from kgloaders.properties import choose_name, label_ranks, node_key, node_properties
from kgloaders.rdf.annotations import confidence_names
from kgloaders.statements import COPY, Statement
from kgloaders.wikidata.entities import TERM_IRIS
from kgloaders.wikidata.values import DIRECT
from kgplugin.store.layout import Layout
from kgplugin.store.loading.edits import Edits
from kgplugin.store.loading.merging import are_equal, merge_properties
from kgplugin.store.loading.outcome import CHANGED_SINCE, link_name
from kgplugin.store.loading.stored import Stored
from kgplugin.store.properties import Properties
from kgplugin.store.reserved import is_reserved
from kgplugin.store.statements import is_node_value, properties_of, value_text


class Reconciler:
    def __init__(self, layout: Layout, options: ReadOptions) -> None:
        predicates = layout.predicates
        self.rdf_type = predicates.find(RDF_TYPE)
        self._classes = layout.classes
        self._language = options.language
        self._label_ranks = label_ranks(predicates)
        self.confidences = confidence_names(predicates, options.confidence)
        self._terms = {name for iri in TERM_IRIS if (name := predicates.find(iri))}
        self._only = {predicates.find(DIRECT + id_) or id_ for id_ in options.properties}

    def reconcile(self, edits: Edits, stored: Stored, incoming: list[Statement], replaces: bool) -> bool:
        """`replaces` says that values take the place of stored ones. False if a newer revision is stored."""
        subject, before = incoming[0].subject, stored.statements
        changes: Properties = {}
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
        after = merged(kept, incoming, self.confidences) if before or copies else incoming
        gone, new = _difference(before, after)
        if any(statement.datatype for statement in (*gone, *(incoming if stored.entries else new))):
            changes |= self._node_changes(edits, subject, stored, after, incoming)
        edits.set_node(edits.node_ids[subject], changes)
        for statement in incoming if before else ():
            if statement in before:
                edits.found.add(statement)
                if statement.is_link and statement.detail and (id_ := before[statement]) is not None:
                    _link_changes(edits, stored.properties(id_), statement, statement)  # to report the user's edits
        self._replace(edits, stored, gone, new, withdraws=False)
        return True

    def withdraw(self, edits: Edits, subject: str, stored: Stored, after: list[Statement]) -> None:
        """Leave only the statements in `after`, and those that the user has changed."""
        gone, new = _difference(stored.statements, after)
        changes: Properties = {"_kgRevision": None} if any(map(is_wikidata, gone)) else {}
        if any(statement.datatype for statement in (*gone, *new)):
            changes |= self._node_changes(edits, subject, stored, after, list(gone))
        edits.set_node(edits.node_ids[subject], changes)
        classes = {statement.object for statement in after if self._gives_label(statement)}
        for statement in self._replace(edits, stored, gone, new, withdraws=True):
            if self._gives_label(statement) and statement.object not in classes:
                edits.label_removals.append((edits.node_ids[subject], self._classes.of(statement.object)))

    def _gives_label(self, statement: Statement) -> bool:
        return statement.predicate == self.rdf_type and statement.is_link and not statement.object.startswith("_:")

    def _replace(
        self, edits: Edits, stored: Stored, gone: dict[Statement, int | None], new: list[Statement], withdraws: bool
    ) -> list[Statement]:
        """Links change in place where they can, so that the user's own properties stay. Returns those deleted."""
        replaceable: dict[object, list[Statement]] = defaultdict(list)
        for statement in gone:
            replaceable[statement.triple] += [statement] if statement.is_link else []
        for statement in new:
            if self._gives_label(statement):
                edits.labels.append((edits.node_ids[statement.subject], self._classes.of(statement.object)))
            if gone and statement.is_link:
                earlier = _take_closest(replaceable[statement.triple], statement, withdraws)
                if earlier and (id_ := gone.pop(earlier)) is not None:
                    edits.set_link(id_, _link_changes(edits, stored.properties(id_), earlier, statement))
                    edits.annotated += [earlier] if earlier.is_plain else []
                    continue
            if not is_node_value(statement):
                edits.create(statement)
        deleted = []
        for statement, id_ in gone.items():
            # Unless it is recorded as the source's, a bare relationship may be the user's own.
            if id_ is None or (statement.is_link and statement.is_plain and not withdraws):
                continue
            if (
                withdraws
                and statement.is_link
                and not are_equal(stored.properties(id_), _link_properties(statement)[0])
            ):
                edits.outcome.conflicts.add(link_name(*statement[:3]), CHANGED_SINCE)
                continue
            edits.delete(id_, statement)
            deleted.append(statement)
        return deleted

    def _node_changes(
        self, edits: Edits, subject: str, stored: Stored, after: list[Statement], stated: list[Statement]
    ) -> Properties:
        """Conflicts are reported for the properties that the statements in `stated` give."""
        old, now = self._node_properties(subject, stored.statements), self._node_properties(subject, after)
        values = now.pop("_kgValues")
        changes = {} if old.pop("_kgValues") == values else {"_kgValues": values}
        if not stored.entries:  # the node is new
            return changes | now
        actual = stored.properties()
        keys = {node_key(statement.predicate) for statement in stated if statement.datatype}
        keys |= {"name"} if any(s.datatype and s.predicate in self._label_ranks for s in stated) else set()
        # An earlier load may have named it in another language.
        texts = {s.object[:MAX_NAME_CHARACTERS] for s in stored.statements if s.predicate in self._label_ranks}
        texts |= {default_name(subject), subject.partition(":")[2]}  # the second if its end was given a label
        if (name := actual.get("name")) is None or (isinstance(name, str) and name in texts):
            now["name"] = name if now["name"] == old["name"] else now["name"]
            old["name"] = name
        edits.found.update(
            statement
            for statement in stated
            if statement.datatype and (key := node_key(statement.predicate)) not in old and key in actual
            if are_equal({key: actual[key]}, {key: now.get(key)})
        )
        return changes | merge_properties(subject, actual, old, now, edits.outcome, reported=keys)[0]

    def _node_properties(self, subject: str, statements: Iterable[Statement]) -> Properties:
        literals = sorted((s for s in statements if s.datatype and s.asserted), key=lambda s: (*s[1:4], s.graph or ""))
        values = [(statement.predicate, statement.object, statement.datatype) for statement in literals]
        name = choose_name(values, self._label_ranks, self._language)
        return {
            **node_properties(values),
            "name": name[:MAX_NAME_CHARACTERS] if name else default_name(subject),
            "_kgValues": [value_text(statement) for statement in literals if is_node_value(statement)] or None,
        }


def _difference(
    before: dict[Statement, int | None], after: list[Statement]
) -> tuple[dict[Statement, int | None], list[Statement]]:
    """What is gone, and what is new."""
    if not before:
        return {}, after
    remaining = set(after)
    gone = {statement: id_ for statement, id_ in before.items() if statement not in remaining}
    return gone, [statement for statement in after if statement not in before]


def _take_closest(earlier: list[Statement], statement: Statement, any_will_do: bool) -> Statement | None:
    """Of the links of its triple that are gone, the one that it is the next version of."""
    fitting = [old for old in earlier if any_will_do or old.id is None or identity(old) == identity(statement)]
    if not fitting:
        return None
    closest = max(fitting, key=lambda old: (old.id == statement.id, old.detail == statement.detail))
    earlier.remove(closest)
    return closest


def _link_properties(link: Statement) -> tuple[Properties, Properties]:
    """Those that users may edit, and the plugin's own."""
    properties = properties_of(link, link.details())
    own = {key: properties.pop(key) for key in list(properties) if is_reserved(key)}
    return properties, own


def _link_changes(edits: Edits, actual: Properties, before: Statement, after: Statement) -> Properties:
    (old, old_own), (now, own) = _link_properties(before), _link_properties(after)
    changes = merge_properties(link_name(*after[:3]), actual, old, now, edits.outcome)[0]
    return changes | dict.fromkeys(old_own) | own
