"""Finds the most confident missing links in a scope, in bounded memory."""

import operator
import time
from functools import cached_property, partial, reduce
from itertools import repeat
from typing import Annotated, Any

import numpy as np
from msgspec import Meta

from kgplugin.errors import InputError
from kgplugin.graph.arrays import Floats, Ints, Mask
from kgplugin.graph.relations import type_of
from kgplugin.graph.stored_edges import qualified_edges
from kgplugin.inference.proposals import plausible_sources
from kgplugin.inference.rows import batch_size
from kgplugin.inference.withheld import Withheld
from kgplugin.options import Options, Share
from kgplugin.runtime.context import Context
from kgplugin.runtime.evidence import evidence_columns
from kgplugin.runtime.lookup import Lookup
from kgplugin.runtime.notices import cannot_use_qualifiers
from kgplugin.runtime.serving import serve
from kgplugin.store.database import Row
from kgplugin.store.writeback.predictions import Target
from kgplugin.store.writeback.runs import MOST_IN_ONE_TRANSACTION
from kgplugin.store.writeback.verdicts import qualifiers_text
from kgplugin.training.distributed import Shard, propose_shards

_LINK = np.dtype([("confidence", "f4"), ("relation", "i4"), ("source", "i4"), ("target", "i4"), ("second", "?")])
_BYTES_A_LINK = 1500  # as a row on its way to Neo4j
_SOURCES_A_SHARD = 256
_DEFAULT_TOP_K = 10
_DEFAULT_CONFIDENCE = 0.5
_SINGLE_VALUED_SHARE = 0.95


class CompletionOptions(Options, kw_only=True):
    model: str | None = None
    types: list[str] | None = None
    labels: list[str] | None = None  # of the sources
    nodes: list[Any] | None = None  # the sources: nodes, keys or names
    qualifiers: dict[str, Any] = {}
    top_k: Annotated[int, Meta(ge=1, le=10_000)] | None = None  # for each source and type; 10
    limit: Annotated[int, Meta(ge=0, le=10_000_000)] | None = None  # in all; 100,000
    min_confidence: Share | None = None  # 0.5, unless topK or limit is given
    precision: Share | None = None  # the share of the links that should be true


class MissingLinks:
    """Making one checks the options, and computes nothing yet."""

    def __init__(self, context: Context, config: CompletionOptions) -> None:
        self._context, self._config = context, config
        self.served = served = serve(context, config.model)
        self._graph, self._scorer = served.snapshot.graph, served.scorer.in_bulk()
        lookup = Lookup(context, served.snapshot)
        if config.qualifiers and not served.predictor.uses_qualifiers:
            raise InputError(f"{cannot_use_qualifiers(served)}. Use a model that does, such as 'stare'.")
        qualifiers = lookup.given_qualifiers(config.qualifiers)
        self._qualifiers = lookup.qualifier_set(qualifiers)
        if unlearned := served.predictor.unknown_qualifiers(self._qualifiers):
            name = self._graph.qualifiers.names[unlearned[0][0]]
            raise InputError(f"The model '{served.name}' has not learned that value of '{name}'. Train it again.")
        types = self._graph.types if config.types is None else config.types
        self._relations = sorted({self._graph.relation(type_) for type_ in types})
        self._nodes = None if config.nodes is None else np.unique([lookup.entity(n) for n in config.nodes]).astype(int)
        self._labelled = reduce(operator.or_, map(lookup.labelled, config.labels)) if config.labels else None
        self._withheld = lookup.withheld(qualifiers)
        self._top_k = config.top_k or _DEFAULT_TOP_K
        self.limit = MOST_IN_ONE_TRANSACTION if config.limit is None else config.limit
        self._threshold = self._choose_threshold()
        self.target = Target(
            served.name,
            config.types,
            config.labels or None,
            None if self._nodes is None else served.snapshot.node_ids[self._nodes].tolist(),
            qualifiers_text(qualifiers),
        )

    def links(self) -> list[Row]:
        """Most confident first, with node ids for `source` and `target`."""
        self._context.require_memory(self._most_links() * _BYTES_A_LINK, "this completion")
        best = self._best()
        ids = self.served.snapshot.node_ids
        support = evidence_columns(
            self._context.database, self.served, best["source"], best["relation"], best["target"]
        )
        return [
            {
                "source": int(ids[source]),
                "type": self._graph.types[type_of(relation)],
                "target": int(ids[target]),
                "confidence": confidence,
                "conflict": second,
                **columns,
            }
            for (confidence, relation, source, target, second), columns in zip(best.tolist(), support, strict=True)
        ]

    def estimate(self) -> Row:
        """The time comes from a few real batches."""
        queries, seconds = len(self._queries[0]), 0.0
        if queries:
            sample = np.unique(np.linspace(0, queries - 1, _SOURCES_A_SHARD).astype(int))
            propose = partial(self._scorer.propose, top_k=self._top_k, qualifiers=self._qualifiers)
            propose(*self._shard(sample[:1]))
            began = time.perf_counter()
            propose(*self._shard(sample))
            seconds = (time.perf_counter() - began) * queries / len(sample)
        scores = 16 * batch_size(self._scorer.predictor) * self._graph.num_entities
        most = self._most_links()
        return {"queries": queries, "mostRelationships": most, "seconds": seconds} | {
            "memoryBytes": scores + most * _BYTES_A_LINK
        }

    def _choose_threshold(self) -> float:
        config = self._config
        if config.precision is not None:
            if config.min_confidence is not None:
                raise InputError("Give either 'precision' or 'minConfidence', not both.")
            if not (reliability := self.served.record.reliability):
                raise InputError(f"Model '{self.served.name}' had too few held-out edges to promise a precision.")
            return reliability.threshold(config.precision)
        if config.min_confidence is not None:
            return config.min_confidence
        return _DEFAULT_CONFIDENCE if config.top_k is None and config.limit is None else 0.0

    def _most_links(self) -> int:
        return min(self.limit, len(self._queries[0]) * self._top_k)

    @cached_property
    def _queries(self) -> tuple[Ints, Ints]:
        """Every (source, relation) to complete."""
        sources = [
            np.setdiff1d(
                plausible_sources(self._scorer.predictor, relation) if self._nodes is None else self._nodes,
                self._withheld.valueless(relation),
            )
            for relation in self._relations
        ]
        if self._labelled is not None:
            sources = [part[self._labelled.contains(part)] for part in sources]
        return np.concatenate([np.empty(0, int), *sources]), np.repeat(self._relations, list(map(len, sources)))

    def _best(self) -> np.ndarray:
        kept, size, total = [np.empty(0, _LINK)], 0, len(self._queries[0])
        shards = np.split(np.arange(total), range(_SOURCES_A_SHARD, total, _SOURCES_A_SHARD))
        proposed = propose_shards(
            self.served.model, self._scorer, map(self._shard, shards), self._top_k, self._excluded, self._qualifiers
        )
        for shard, proposals in zip(shards, proposed, strict=True):
            self._context.progress.report(0.9 * shard.max(initial=0) / max(total, 1), "scoring")
            kept.append(self._wanted(shard, *proposals))
            if (size := size + len(kept[-1])) > 2 * self.limit:
                kept, size = [self._most_confident(kept)], self.limit
        return self._most_confident(kept)

    def _most_confident(self, parts: list[np.ndarray]) -> np.ndarray:
        links = np.concatenate(parts)
        return links[
            np.lexsort((links["target"], links["source"], links["relation"], -links["confidence"]))[: self.limit]
        ]

    def _shard(self, queries: Ints) -> Shard:
        sources, relations = (column[queries] for column in self._queries)
        return sources, relations

    def _wanted(self, queries: Ints, rows: Ints, targets: Ints, confidence: Floats) -> np.ndarray:
        sources, relations = (column[queries] for column in self._queries)
        start, stop = self._graph.adjacency.spans(sources, relations)
        has_value = (stop > start)[rows] | (np.diff(rows, prepend=-1) == 0)
        columns = confidence, relations[rows], sources[rows], targets, has_value & self._single_valued[relations[rows]]
        wanted = (confidence.astype(float) >= self._threshold) & (confidence > 0)
        return np.rec.fromarrays(list(columns), _LINK).view(np.ndarray)[wanted]

    @cached_property
    def _single_valued(self) -> Mask:
        """[relations]: nearly every source has just one value."""
        adjacency = self._graph.adjacency
        pairs, values = np.unique(adjacency.codes // max(adjacency.num_entities, 1), return_counts=True)
        relation = pairs % adjacency.num_relations
        single = np.bincount(relation, values == 1, adjacency.num_relations)
        return single >= _SINGLE_VALUED_SHARE * np.bincount(relation, minlength=adjacency.num_relations)

    @cached_property
    def _excluded(self) -> Withheld:
        """Under qualifiers a stored triple can be proposed, unless a statement of it has them all."""
        links = list(self._withheld.links)
        for relation in self._relations if self._qualifiers else ():
            edges = qualified_edges(self._graph, relation, self._qualifiers)
            links += zip(edges.source.tolist(), repeat(relation), edges.target.tolist())
        return Withheld(links)
