"""Single links as the verbs take and give them."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from kgplugin.errors import InputError
from kgplugin.graph.arrays import Floats, Ints
from kgplugin.graph.names import index_in
from kgplugin.graph.qualifiers import QualifierSet
from kgplugin.inference.candidates import Candidates
from kgplugin.inference.features import RowMemo
from kgplugin.progress import Progress
from kgplugin.runtime.evidence import evidence_columns
from kgplugin.runtime.lookup import Lookup
from kgplugin.runtime.serving import Served
from kgplugin.store.database import Database, Row

MAX_LINKS = 1_000_000


def read_links(lookup: Lookup, links: object) -> tuple[Ints, Ints, Ints]:
    """A list of [source, type, target] as sources, forward relations and targets."""
    if not isinstance(links, list):
        raise InputError("Expected a list of links, each as [source, type, target].")
    if len(links) > MAX_LINKS:
        raise InputError(f"One call takes at most {MAX_LINKS:,} links, not {len(links):,}.")
    for index, link in enumerate(links):
        if not (isinstance(link, list | tuple) and len(link) == 3 and isinstance(link[1], str)):
            raise InputError(f"Link {index} must be [source, type, target], not {link!r:.80}.")
    sources, types, targets = zip(*links, strict=True) if links else ((), (), ())
    relations = {type_: lookup.graph.relation(type_) for type_ in dict.fromkeys(types)}
    return (
        _entities(lookup, sources),
        np.array([relations[type_] for type_ in types], np.int64),
        _entities(lookup, targets),
    )


def _entities(lookup: Lookup, nodes: Sequence[Any]) -> Ints:
    """Keys are found in one pass, and only the rest one at a time."""
    entities = index_in([node if isinstance(node, str) else None for node in nodes], lookup.graph.keys).astype(np.int64)
    for index in np.flatnonzero(entities < 0).tolist():
        try:
            entities[index] = lookup.entity(nodes[index])
        except InputError as error:
            raise InputError(f"Link {index}: {error}") from None
    return entities


def guess_links(
    served: Served,
    candidates: Candidates,
    sources: Ints,
    relations: Ints,
    targets: Ints,
    qualifiers: QualifierSet,
    progress: Progress,
) -> Floats:
    """The probability of each unstored link; 0 where it may not be guessed."""
    scores, allowed = np.zeros(len(sources)), np.flatnonzero(candidates.allows(sources, relations, targets))
    given = [qualifiers] * len(allowed) if qualifiers else None
    scores[allowed] = served.scorer.score(
        sources[allowed], relations[allowed], targets[allowed], given, RowMemo(progress)
    )
    return scores


def interval_columns(served: Served, scores: Floats, relations: Ints) -> list[Row]:
    low, high, bases = served.scorer.uncertainty(scores, relations)
    return [
        dict(zip(("low", "high", "basis"), row, strict=True))
        for row in zip(low.tolist(), high.tolist(), bases, strict=True)
    ]


def link_columns(
    database: Database,
    served: Served,
    sources: Ints,
    relations: Ints,
    targets: Ints,
    scores: Floats,
    qualifiers: Sequence[QualifierSet],
    progress: Progress,
    features: Floats | None = None,
) -> list[Row]:
    """For each guessed link: its interval, what that rests on, and its reasons. `features` save scoring it again."""
    reasons = evidence_columns(database, served, sources, relations, targets, qualifiers, progress, features)
    return [interval | why for interval, why in zip(interval_columns(served, scores, relations), reasons, strict=True)]
