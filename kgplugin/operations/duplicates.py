"""kg.duplicates.stream, write and types."""

from kgplugin.duplicates import SAME_AS
from kgplugin.duplicates.nodes import Search, find_duplicates
from kgplugin.duplicates.types import find_synonyms
from kgplugin.errors import InputError, unknown
from kgplugin.options import Count, Options, Share
from kgplugin.runtime.context import Context
from kgplugin.runtime.lookup import Lookup
from kgplugin.runtime.writing import find_and_write
from kgplugin.store.database import Row
from kgplugin.store.reserved import DUPLICATES
from kgplugin.store.sync.snapshot import Snapshot
from kgplugin.store.writeback.predictions import Target
from kgplugin.store.writeback.runs import MOST_IN_ONE_TRANSACTION
from kgplugin.store.writeback.verdicts import acceptance_verdicts, rejection_verdicts


class SynonymOptions(Options, kw_only=True):
    min_confidence: Share = 0.5
    limit: Count = MOST_IN_ONE_TRANSACTION
    graph: str | None = None


class DuplicateOptions(SynonymOptions, kw_only=True):
    labels: list[str] | None = None
    properties: list[str] | None = None
    across: str | None = None


class WriteOptions(DuplicateOptions, kw_only=True):
    background: bool = False


def stream(context: Context, config: DuplicateOptions) -> list[Row]:
    """The pairs of nodes that are likely to stand for the same thing, most confident first. It needs no model.

    Two nodes with the same value of the property `across` are never duplicates, and a node has at most one duplicate
    for each other value.
    """
    return _find(context, config)[1]


def write(context: Context, config: WriteOptions) -> list[Row]:
    """Write those pairs as predictions of SAME_AS, in place of your unreviewed ones with those labels."""

    def find(own: Context) -> tuple[Snapshot, Target, list[Row]]:
        snapshot, pairs = _find(own, config)
        target = Target(DUPLICATES, [SAME_AS], config.labels, snapshot.node_ids.tolist() if config.graph else None)
        links = [pair | {"source": pair["source"].id, "type": SAME_AS, "target": pair["target"].id} for pair in pairs]
        return snapshot, target, links

    return [find_and_write(context, DUPLICATES, find, config.limit, config.background)]


def synonyms(context: Context, config: SynonymOptions) -> list[Row]:
    """The pairs of relationship types that are likely to mean the same. `inverse` ones point opposite ways."""
    graph = context.snapshot(context.projection(config.graph)).graph
    return [pair._asdict() for pair in find_synonyms(graph, config.min_confidence, config.limit, context.progress)]


def _find(context: Context, config: DuplicateOptions) -> tuple[Snapshot, list[Row]]:
    if config.properties is not None and not {*config.properties} - {config.across}:
        raise InputError("'properties' names nothing to compare. Leave it out to take all.")
    named = [*(config.properties or ()), *([] if config.across is None else [config.across])]
    snapshot = context.snapshot(context.projection(config.graph), named if config.properties else None)
    graph, lookup = snapshot.graph, Lookup(context, snapshot)
    for name in named:
        if name not in graph.properties.names:
            raise unknown(
                "property", name, lookup.names("propertyKey") if config.properties else graph.properties.names
            )
    for label in config.labels or ():
        lookup.labelled(label)
    verdicts = rejection_verdicts(context.database.read, "x.type = $type", type=SAME_AS)
    if SAME_AS in lookup.names("relationshipType"):
        verdicts += acceptance_verdicts(context.database.read, f"x:{SAME_AS}")
    reviewed, excluded = {}, []
    for verdict in verdicts:
        first, second = sorted(snapshot.entities_of([verdict.source, verdict.target]).tolist())
        # A pair that was never proposed was named because it is false, which says nothing of the proposals.
        if first >= 0 and verdict.model == DUPLICATES:
            reviewed[first, second] = verdict.accepted
        elif first >= 0 and not verdict.accepted:
            excluded.append((first, second))
    search = Search(
        config.labels, config.properties, config.across, config.min_confidence, config.limit, reviewed, excluded
    )
    return snapshot, [
        pair._asdict() | {"source": lookup.node(pair.source), "target": lookup.node(pair.target)}
        for pair in find_duplicates(graph, search, context.progress)
    ]
