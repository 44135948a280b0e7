"""Writes staged statements to a live database, a batch of subjects to a transaction.

Each batch compares its statements with the stored ones and writes the difference. So a second load changes nothing,
and a load that was killed is finished by running it again.
"""

from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import groupby
from operator import itemgetter
from typing import Any

from kgloaders.limits import MAX_NAME_CHARACTERS
from kgloaders.merge import identity, merged, surviving
from kgloaders.names import RDF_TYPE, RDFS_LABEL, default_name
from kgloaders.properties import choose_name, entities_in, label_ranks, node_properties
from kgloaders.rdf.annotations import confidence_names
from kgloaders.staging import Staging
from kgloaders.statements import COPY, Detail, Statement
from kgloaders.wikidata.entities import TERM_IRIS
from kgloaders.wikidata.values import DIRECT
from kgplugin.store.database import Database, Row, retrying
from kgplugin.store.edits import Edits
from kgplugin.store.layout import Layout, lock
from kgplugin.store.statements import is_node_value, value_text
from kgplugin.store.stored import Stored, read_stored

BATCH_ROWS = 40_000
_CHARACTERS_A_ROW = 60  # a statement with this much more text costs about as much as another row

_FIND_NODES = """
UNWIND $keys AS key OPTIONAL MATCH (n:Resource {uri: key}) RETURN collect(coalesce(id(n), -1)) AS ids"""
_CREATE_NODES = """
UNWIND range(0, size($keys) - 1) AS i CREATE (n:Resource {uri: $keys[i], name: $names[i]})
RETURN collect(id(n)) AS ids"""
_NO_DETAIL = Detail()


def batches_of(statements: Iterable[Statement]) -> Iterator[list[Statement]]:
    """A subject's statements stay together unless they are very many. One triple's always do."""
    batch: list[Statement] = []
    size = 0
    for statement in statements:
        if size >= BATCH_ROWS:
            last = batch[-1]
            divisible = size >= 2 * BATCH_ROWS and statement.triple != last.triple and not _holds_copy(batch)
            if statement.subject != last.subject or divisible:
                yield batch
                batch, size = [], 0
        batch.append(statement)
        size += 1 + (len(statement.object) + len(statement.detail or "")) // _CHARACTERS_A_ROW
    if batch:
        yield batch


def _holds_copy(batch: list[Statement]) -> bool:
    """Whether the last subject is a Wikidata entity, which is replaced as a whole. Its copy sorts first."""
    return batch[bisect_left(batch, batch[-1].subject, key=itemgetter(0))].predicate == COPY


class BulkWriter:
    def __init__(self, database: Database, staging: Staging, layout: Layout) -> None:
        self.counts: Counter[str] = Counter()
        self._database, self._staging, self._classes = database, staging, layout.classes
        predicates, options = staging.predicates, staging.options
        self._rdf_type = predicates.find(RDF_TYPE)
        self._label_ranks = label_ranks(predicates)
        self._confidences = confidence_names(predicates, options.confidence)
        self._terms = {name for iri in TERM_IRIS if (name := predicates.find(iri))}
        self._only = {predicates.find(DIRECT + id_) or id_ for id_ in options.properties}

    def write(self, statements: Iterable[Statement], on_batch: Callable[[int], None], labels: bool = False) -> None:
        """`labels` says that they come from label files, which describe only entities that exist."""
        for batch in batches_of(statements):
            counts = retrying(partial(self._commit, batch, labels))[0]
            for reason, count in counts.pop("skipped").items():
                self._staging.report.skip_stored(reason, count)
            self.counts.update(counts)
            on_batch(len(batch))

    def _commit(self, batch: list[Statement], labels: bool) -> list[Row]:
        counts: Counter[str] = Counter()
        skipped: Counter[str] = Counter()
        details = {statement.detail: statement.details() for statement in batch if statement.detail}
        subjects = dict.fromkeys(statement.subject for statement in batch)
        targets = dict.fromkeys(statement.object for statement in batch if statement.datatype is None)
        keys = subjects | targets | dict.fromkeys(entities_in(batch, details.values()))
        with self._database.transaction():
            lock(self._database)
            known = self._find_nodes(list(keys))
            created = {} if labels else self._create_nodes([key for key in keys if key not in known])
            counts["nodesCreated"] = len(created)
            stored = read_stored(
                self._database,
                {key: known[key] for key in subjects if key in known},
                [known[key] for key in targets if key in known],
                list({statement.predicate for statement in batch}),
                reified=any(statement.predicate == COPY or statement.id for statement in batch),
                literals=any(statement.datatype for statement in batch),
            )
            edits = Edits(known | created, counts)
            for subject, group in groupby(batch, itemgetter(0)):
                incoming = list(group)
                if labels and subject not in known:
                    label = self._staging.predicates.find(RDFS_LABEL)
                    skipped["labels no entity"] += sum(statement.predicate == label for statement in incoming)
                elif not self._reconcile(edits, stored.get(subject), incoming, details, labels):
                    skipped["is from an older revision than the stored one"] += sum(bool(s.id) for s in incoming)
            edits.send(self._database)
        return [{**counts, "skipped": skipped}]

    def _find_nodes(self, keys: list[str]) -> dict[str, int]:
        ids = self._database.write(_FIND_NODES, {"keys": keys})[0]["ids"]
        return {key: id_ for key, id_ in zip(keys, ids, strict=True) if id_ >= 0}

    def _create_nodes(self, keys: list[str]) -> dict[str, int]:
        if not keys:
            return {}
        ids = self._database.write(_CREATE_NODES, {"keys": keys, "names": list(map(default_name, keys))})[0]["ids"]
        return dict(zip(keys, ids, strict=True))

    def _reconcile(
        self, edits: Edits, stored: Stored | None, incoming: list[Statement], details: dict[str, Detail], labels: bool
    ) -> bool:
        """Plan one subject's changes. False if the database holds a newer revision of it."""
        subject, before = incoming[0].subject, stored.statements if stored else {}
        changes: dict[str, Any] = {}
        kept = list(before)
        if incoming[0].predicate == COPY:
            copies = [statement for statement in incoming if statement.predicate == COPY]
            incoming = incoming[len(copies) :]
            # Only a copy with all of its statements makes an older one obsolete.
            revision = max((int(copy.object) for copy in copies if copy.object and copy.asserted), default=None)
            if revision and stored and stored.revision and revision < stored.revision:
                return False
            if revision and revision != (stored and stored.revision) and not self._only:
                changes["_kgRevision"] = revision
            kept = surviving(kept, incoming, any(copy.asserted for copy in copies), self._terms, self._only)
        elif labels:
            kept = surviving(kept, incoming, False, {statement.predicate for statement in incoming}, ())
        reified = any(statement.id for statement in incoming)
        after = merged(kept, incoming, self._confidences) if before or reified else incoming

        remaining = set(after) if before else ()
        gone = {statement: id_ for statement, id_ in before.items() if statement not in remaining}
        replaceable = {(identity(s), s.triple) if s.id else s.triple: s for s in gone if s.is_link}
        literals_changed = any(statement.datatype for statement in gone)
        for statement in after:
            if statement in before:
                continue
            if statement.datatype:
                literals_changed = True
                if is_node_value(statement):
                    continue
            elif statement.predicate == self._rdf_type and statement.asserted and statement.object[:2] != "_:":
                edits.add_label(subject, self._classes.of(statement.object))
            if replaceable and statement.is_link:
                triple = statement.triple
                earlier = replaceable.pop((identity(statement), triple), None) or replaceable.pop(triple, None)
                if earlier and (id_ := gone.pop(earlier)) is not None:
                    edits.update_link(id_, earlier, statement)
                    continue
            detail = details.get(statement.detail) or statement.details() if statement.detail else _NO_DETAIL
            edits.create(statement, detail)
        for statement, id_ in gone.items():
            # A bare relationship may be the user's own.
            if id_ is not None and not (statement.is_link and statement.is_plain):
                edits.delete(id_, statement)
        if literals_changed:
            old, new = self._node_properties(subject, before), self._node_properties(subject, after)
            changes |= {
                key: new.get(key) for key in old.keys() | new.keys() if repr(old.get(key)) != repr(new.get(key))
            }
        if changes:
            edits.update_node(subject, changes)
        return True

    def _node_properties(self, subject: str, statements: Iterable[Statement]) -> dict[str, Any]:
        literals = sorted((s for s in statements if s.datatype and s.asserted), key=lambda s: (*s[1:4], s.graph or ""))
        values = [(statement.predicate, statement.object, statement.datatype) for statement in literals]
        name = choose_name(values, self._label_ranks, self._staging.options.language)
        return {
            **node_properties(values),
            "name": name[:MAX_NAME_CHARACTERS] if name else default_name(subject),
            "_kgValues": [value_text(statement) for statement in literals if is_node_value(statement)] or None,
        }
