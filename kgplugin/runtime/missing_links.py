"""Finds the most confident missing links in a scope, in bounded memory."""

import operator
import time
from functools import cached_property, partial, reduce
from itertools import repeat
from typing import Annotated, Any

import numpy as np
from msgspec import Meta

from kgplugin.errors import InputError
from kgplugin.graph.arrays import Ints, Mask, find_sorted
from kgplugin.graph.relations import forwards, oriented, type_of
from kgplugin.graph.sets import EVERYTHING, EntitySet
from kgplugin.graph.stored_edges import qualified_edges
from kgplugin.inference.calibration.reliability import LOWEST_PROPOSED
from kgplugin.inference.calibration.verdicts import review_sample
from kgplugin.inference.candidates import Candidates
from kgplugin.inference.features import FEATURES
from kgplugin.inference.rows import batch_size
from kgplugin.inference.screening import Screen
from kgplugin.inference.withheld import Withheld
from kgplugin.options import Options, Share
from kgplugin.runtime.context import Context
from kgplugin.runtime.links import link_columns
from kgplugin.runtime.lookup import Lookup
from kgplugin.runtime.notices import qualifiers_refused
from kgplugin.runtime.serving import serve
from kgplugin.store.database import Row
from kgplugin.store.writeback.predictions import Target
from kgplugin.store.writeback.runs import MOST_IN_ONE_TRANSACTION
from kgplugin.store.writeback.verdicts import qualifiers_text
from kgplugin.training.distributed import propose_shards

_LINK = np.dtype(
    [("confidence", "f8"), ("relation", "i4"), ("source", "i4"), ("target", "i4"), ("features", "f8", FEATURES)]
)
_BYTES_A_LINK = 8000  # as a row on its way to Neo4j
_SOURCES_A_SHARD, _SOURCES_TIMED = 2048, 256  # a shard scores each target's row once
_DEFAULT_TOP_K, _MOST_ABOVE_THRESHOLD = 10, 100
_MOST_SAMPLED_FROM = 2_000_000
_DEFAULT_CONFIDENCE = 0.5
_SINGLE_VALUED_SHARE = 0.95


class CompletionOptions(Options, kw_only=True):
    model: str | None = None
    types: list[str] | None = None
    labels: list[str] | None = None  # of the sources
    nodes: list[Any] | None = None  # the sources: nodes, keys or names
    target_labels: list[str] | None = None
    targets: list[Any] | None = None
    sample: Annotated[int, Meta(ge=1, le=10_000)] | None = None  # this many links, drawn across the range for review
    qualifiers: dict[str, Any] = {}
    top_k: Annotated[int, Meta(ge=1, le=10_000)] | None = None  # for each source and type; 10, or 100 above a threshold
    limit: Annotated[int, Meta(ge=0, le=10_000_000)] | None = None  # in all; 100,000
    min_confidence: Share | None = None  # 0.5, unless topK or limit is given
    exhaustive: bool = False  # score every source, though on a large graph most hold no link
    precision: Share | None = None  # the share of the links that should be true


class MissingLinks:
    """Making one checks the options, and computes nothing yet."""

    def __init__(self, context: Context, config: CompletionOptions) -> None:
        self._context, self._config = context, config
        self.served = served = serve(context, config.model)
        self._graph, lookup = served.snapshot.graph, Lookup(context, served.snapshot)
        if config.qualifiers and not served.predictor.uses_qualifiers:
            raise qualifiers_refused(served)
        qualifiers = lookup.given_qualifiers(config.qualifiers)
        self._qualifiers, self._are_stated = lookup.qualifier_set(qualifiers, near=True), lookup.is_stated(qualifiers)
        if unlearned := served.predictor.unknown_qualifiers(self._qualifiers):
            name = self._graph.qualifiers.names[unlearned[0][0]]
            raise InputError(f"The model '{served.name}' has not learned that value of '{name}'. Train it again.")
        # With only targets named, their rows are far fewer than those of all sources.
        backwards = config.targets is not None and config.nodes is None
        self._relations = sorted(
            {self._graph.relation(type_, backwards) for type_ in config.types or self._graph.types}
        )
        nodes, targets = (
            EntitySet.of(np.array(list(map(lookup.entity, given)))) if given else None
            for given in (config.nodes, config.targets)
        )
        ends = _scope(lookup, nodes, config.labels), _scope(lookup, targets, config.target_labels)
        self._starts, self._ends = ends[::-1] if backwards else ends
        self._starts_are_named = backwards or config.nodes is not None
        self._withheld = lookup.withheld(qualifiers)
        self.limit = config.sample or (MOST_IN_ONE_TRANSACTION if config.limit is None else config.limit)
        self._threshold = self._choose_threshold()
        self._top_k = config.top_k or (_MOST_ABOVE_THRESHOLD if self._threshold else _DEFAULT_TOP_K)
        self._least = self._threshold  # rises once enough better links are in hand
        ids = [None if given is None else served.snapshot.node_ids[given.ids].tolist() for given in (nodes, targets)]
        self.target = Target(
            served.name, config.types, config.labels, ids[0], qualifiers_text(qualifiers), ids[1], config.target_labels
        )

    def links(self) -> list[Row]:
        """Most confident first, with node ids for `source` and `target`."""
        self._context.require_memory(self._most_links() * _BYTES_A_LINK, "this completion")
        best = self._best()
        if self._config.sample:
            best = best[review_sample(best["confidence"], self._config.sample)]
        ids, conflicts = self.served.snapshot.node_ids, self._conflicts(best)
        links = best["source"], best["relation"], best["target"], best["confidence"], [self._qualifiers] * len(best)
        more = link_columns(self._context.database, self.served, *links, self._context.progress, best["features"])
        return [
            {
                "source": int(ids[source]),
                "type": self._graph.types[type_of(relation)],
                "target": int(ids[target]),
                "confidence": confidence,
                "conflict": conflict,
                **columns,
            }
            for (confidence, relation, source, target), conflict, columns in zip(
                best[["confidence", "relation", "source", "target"]].tolist(), conflicts.tolist(), more, strict=True
            )
        ]

    def estimate(self) -> Row:
        """The time comes from a few real batches. It is that of scoring every row, which a screen then cuts."""
        queries, seconds, scorer = len(self._queries[0]), 0.0, self.served.scorer
        if queries:
            sample = np.unique(np.linspace(0, queries - 1, _SOURCES_TIMED).astype(int))
            propose = partial(
                scorer.propose,
                top_k=self._top_k,
                candidates=self._candidates,
                qualifiers=self._qualifiers,
                least=self._threshold,
            )
            propose(*(column[sample[:1]] for column in self._queries))
            began = time.perf_counter()
            propose(*(column[sample] for column in self._queries))
            seconds = (time.perf_counter() - began) * queries / len(sample)
        scores, most = 16 * batch_size(scorer.predictor) * self._graph.num_entities, self._most_links()
        return {
            "queries": queries,
            "mostRelationships": most,
            "seconds": seconds,
            "memoryBytes": scores + most * _BYTES_A_LINK,
        }

    def _choose_threshold(self) -> float:
        config = self._config
        if config.sample and (config.limit is not None or config.precision is not None):
            raise InputError("'sample' draws links across the range, so it takes neither 'limit' nor 'precision'.")
        if config.precision is not None:
            if config.min_confidence is not None:
                raise InputError("Give either 'precision' or 'minConfidence', not both.")
            if not (reliability := self.served.record.reliability):
                raise InputError(f"Model '{self.served.name}' had too few held-out edges to promise a precision.")
            return reliability.threshold(config.precision)
        if config.min_confidence is not None:
            return config.min_confidence
        if config.sample:
            return LOWEST_PROPOSED
        return _DEFAULT_CONFIDENCE if config.top_k is None and config.limit is None else 0.0

    def _most_links(self) -> int:
        return min(self.limit, len(self._queries[0]) * self._top_k)

    @cached_property
    def _queries(self) -> tuple[Ints, Ints]:
        """Every (start, directed relation) to complete."""
        scorer, starts = self.served.scorer, []
        for relation in self._relations:
            own = self._starts.ids if self._starts_are_named else scorer.plausible_sources(relation)
            starts.append(own[self._starts.contains(own) & self._candidates.sources(relation)[own]])
        return np.concatenate([np.empty(0, int), *starts]), np.repeat(self._relations, list(map(len, starts)))

    def _best(self) -> np.ndarray:
        sources, relations = self._queries
        limit = _MOST_SAMPLED_FROM if self._config.sample else self.limit
        kept, size, done, screen = [np.empty(0, _LINK)], 0, 0, Screen(self.served.scorer, sources, relations)
        every_row = self._config.exhaustive or self._starts_are_named
        for chosen in [np.arange(len(sources))] if every_row else screen.rounds(lambda: self._least):
            parts = np.split(chosen, range(_SOURCES_A_SHARD, len(chosen), _SOURCES_A_SHARD))
            shards = ((sources[part], relations[part], np.array(self._least)) for part in parts)
            asked = self.served.model, self.served.scorer, shards, self._top_k, self._candidates, self._qualifiers
            for part, (rows, ends, confidence, features) in zip(parts, propose_shards(*asked), strict=True):
                self._context.progress.report(0.9 * (done := done + len(part)) / max(len(sources), 1), "scoring")
                screen.record(part, rows, confidence)
                steps = relations[part[rows]]
                columns = confidence, forwards(steps), *oriented(steps, sources[part[rows]], ends), features
                kept.append(np.rec.fromarrays(columns, _LINK).view(np.ndarray))
                if (size := size + len(rows)) > 1.2 * limit > 0:
                    kept, size = [_most_confident(kept, limit)], limit
                    self._least = float(kept[0]["confidence"][-1])
        return _most_confident(kept, limit)

    def _conflicts(self, links: np.ndarray) -> Mask:
        """Where nearly every source has one value, and this one has another: stored, or proposed and likelier."""
        adjacency = self._graph.adjacency
        pairs, values = np.unique(adjacency.codes // max(adjacency.num_entities, 1), return_counts=True)
        relation = pairs % adjacency.num_relations
        single = np.bincount(relation, values == 1, adjacency.num_relations)
        single_valued = single >= _SINGLE_VALUED_SHARE * np.bincount(relation, minlength=adjacency.num_relations)
        rows = links["source"].astype(np.int64) * adjacency.num_relations + links["relation"]
        has_value = np.ones(len(links), bool)
        has_value[np.unique(rows, return_index=True)[1]] = False
        return single_valued[links["relation"]] & (has_value | (find_sorted(pairs, rows) >= 0))

    @cached_property
    def _candidates(self) -> Candidates:
        """Under qualifiers a stored triple can be proposed, unless a statement of it has them all."""
        links = list(self._withheld.links)
        for relation in self._relations if self._qualifiers and self._are_stated else ():
            edges = qualified_edges(self._graph, relation, self._qualifiers)
            links += zip(edges.source.tolist(), repeat(relation), edges.target.tolist())
        wanted = None if self._ends is EVERYTHING else self._ends.mask(self._graph.num_entities)
        return Candidates(self._graph, Withheld(links), wanted=wanted)


def _scope(lookup: Lookup, nodes: EntitySet | None, labels: list[str] | None) -> EntitySet:
    labelled = reduce(operator.or_, map(lookup.labelled, labels)) if labels else EVERYTHING
    return labelled if nodes is None else nodes & labelled


def _most_confident(parts: list[np.ndarray], limit: int) -> np.ndarray:
    links = np.concatenate(parts)
    return links[np.lexsort((links["target"], links["source"], links["relation"], -links["confidence"]))[:limit]]
