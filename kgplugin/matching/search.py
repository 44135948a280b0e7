"""Finds the links to guess for a rewritten query, hop by hop.

Neo4j says which nodes a hop leaves, given the guesses for the hops before it. The model proposes links from those, or
scores the pairs where both ends are already found.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from kgplugin.errors import InputError
from kgplugin.graph.arrays import Floats, Ints, Mask
from kgplugin.graph.qualifiers import QualifierSet
from kgplugin.graph.relations import directed, forwards, inverse, is_forwards, oriented, type_of
from kgplugin.graph.statistics.roles import roles_of
from kgplugin.graph.stored_edges import qualified_edges
from kgplugin.inference.candidates import Candidates
from kgplugin.inference.features import RowMemo
from kgplugin.logic.program import Hop
from kgplugin.matching import guessed
from kgplugin.matching.blocks import GUESSES, Need, Step
from kgplugin.matching.syntax import excerpt
from kgplugin.progress import Progress
from kgplugin.query.guided import BEAM
from kgplugin.runtime.lookup import Lookup
from kgplugin.runtime.notices import cannot_use_qualifiers, unlearned
from kgplugin.runtime.serving import Served
from kgplugin.store.database import Row

# Bounds for each hop.
MOST_STARTS = 50_000
MOST_LINKS = 100_000
MOST_MATCHES = 500_000
NEGLIGIBLE = 0.01

_CHEAP = 2**18  # so many scores take no time worth saving
_WORTH_SIFTING = 2**22
_MOST_FROM_A_NODE = 100
_FIRST_SHARD, _SHARD = 4, 256  # the first sets a bar, under which the others need no scoring
_SMALL_SHARE = 0.1  # of minScore: where ways add up, weaker links than this are not looked for

_FOUND = np.dtype(
    [("start", "i8"), ("relation", "i8"), ("end", "i8"), ("score", "f8"), ("weight", "f8"), ("ways", "i8")]
)


class Link(NamedTuple):
    head: int
    relation: int
    tail: int
    qualifiers: QualifierSet


@dataclass(frozen=True)
class Effort:
    top_k: int  # guessed matches that are wanted
    least: float  # the lowest score of a match
    counted: float  # the same, in a subquery that counts
    breadth: int = 1  # a multiple of the usual search


@dataclass(frozen=True)
class _Task:
    """A step, resolved against the graph."""

    relations: list[int]
    candidates: Candidates
    qualifiers: QualifierSet
    least: float
    starts: int  # the most (node, relation) to propose from
    from_each: int
    links: int


class Search:
    """For one call. A link has one number in all steps."""

    def __init__(self, served: Served, lookup: Lookup, any_label: bool, progress: Progress) -> None:
        self._served, self._lookup, self._graph = served, lookup, lookup.graph
        self._any_label, self._memo = any_label, RowMemo(progress)
        self._numbers: dict[Link, int] = {}
        self.links: list[Link] = []
        self.scores: list[float] = []
        self.notices: list[str] = []
        self.left_out = dict.fromkeys(Need, 0.0)  # in the last run: the most that a match not looked at could score

    def run(self, steps: list[Step], parameters: Row, effort: Effort) -> dict[str, dict[str, list[Any]]]:
        """The guesses of each step."""
        self.left_out = dict.fromkeys(Need, 0.0)
        guesses: dict[str, dict[str, list[Any]]] = {}
        given = parameters | {GUESSES: guesses, "_kgMost": MOST_STARTS + 1}
        for step in steps:
            self._memo.progress.check()
            guesses[step.key] = {}
            if task := self._task(step, parameters, effort):
                reached = self._reach(step.reach, given, step, task)
                found = self._score_pairs(reached, step, task) if step.closes else self._propose(reached, step, task)
                if step.gaps:
                    gaps = self._score_pairs(self._reach(step.gaps, given, step, task), step, task)
                    found = np.concatenate([found, gaps])
                guesses[step.key] = self._entries(found, step, task)
        return guesses

    def describe(self, number: int) -> Row:
        link, node = self.links[number], self._lookup.node
        type_ = self._graph.types[type_of(link.relation)]
        return {"source": node(link.head), "type": type_, "target": node(link.tail), "score": self.scores[number]}

    def _task(self, step: Step, parameters: Row, effort: Effort) -> _Task | None:
        graph, hop, lookup = self._graph, step.hop, self._lookup
        types = [number for number, type_ in enumerate(graph.types) if hop.takes(type_)]
        relations = [
            directed(type_, backwards)
            for type_ in types
            for backwards in ([False, True] if not hop.direction else [hop.direction < 0])
        ]
        values: Row = {}
        try:
            if step.qualifiers and not self._served.predictor.uses_qualifiers:
                raise InputError(f"{cannot_use_qualifiers(self._served)}.")
            if step.qualifiers:
                values = lookup.database.read(f"RETURN {step.qualifiers} AS asked", parameters)[0]["asked"]
            qualifiers = lookup.qualifier_set(values)
        except InputError as error:
            self.notices.append(f"{excerpt(hop.tokens)} ran on stored facts only. {error}")
            return None
        if not relations:
            return None
        for type_ in types:
            self.notices += unlearned(self._served, Hop(directed(type_), qualifiers))
        wanted = None
        if step.ends and not step.closes:
            ends = lookup.remembered(
                repr((hop.end, step.ends, parameters if "$" in step.ends else None)),
                lambda: lookup.entities_where(hop.end, step.ends, parameters),
            )
            wanted = ends.mask(graph.num_entities)
        candidates = Candidates(graph, lookup.withheld(values), self._any_label, wanted)

        affordable = _CHEAP // graph.num_entities
        if step.need is Need.BEST:
            width = max(BEAM, effort.top_k, min(affordable, 128)) * effort.breadth
            least = effort.least * (_SMALL_SHARE if step.adds_up else 1)
            starts = max(width, affordable, len(relations)) if step.anchored else MOST_STARTS
            return _Task(relations, candidates, qualifiers, least, starts, effort.top_k * effort.breadth, 2 * width)
        least = min(effort.counted, effort.least or 1) if step.need is Need.COUNTED else 0.0
        least *= _SMALL_SHARE if step.adds_up else 1
        from_each = max(effort.top_k, _MOST_FROM_A_NODE)
        return _Task(relations, candidates, qualifiers, least, MOST_STARTS, from_each, MOST_LINKS)

    def _reach(self, query: str, parameters: Row, step: Step, task: _Task) -> np.ndarray:
        """Each start or pair with each relation that could leave it, the likeliest first."""
        [row] = self._lookup.database.read(query, parameters)
        reached = np.zeros(len(row["starts"]), _FOUND)
        reached["start"], reached["end"] = (self._lookup.snapshot.entities_of(row[end]) for end in ("starts", "ends"))
        reached["weight"], reached["ways"] = row["weights"], row["ways"]
        self._leave_out(step, reached["weight"][MOST_STARTS:])
        reached = reached[(reached["start"] >= 0) & (reached["end"] >= 0) & (reached["weight"] >= task.least)]
        parts = []
        for relation in task.relations:
            parts.append(reached[task.candidates.sources(relation)[reached["start"]]])
            parts[-1]["relation"] = relation
        reached = np.concatenate(parts)
        return reached[np.argsort(-reached["weight"], kind="stable")]

    def _propose(self, starts: np.ndarray, step: Step, task: _Task) -> np.ndarray:
        scorer, entities = self._served.scorer, self._graph.num_entities
        starts = starts[scorer.predictor.scorable[starts["start"]]]
        if len(starts) > min(task.starts, _SHARD):
            starts = self._likeliest_to_lack(starts, task)
        self._leave_out(step, starts["weight"][task.starts :])
        starts = starts[: task.starts]
        least, from_each = task.least, task.from_each
        if step.need is Need.BEST or entities**2 <= _CHEAP:
            from_each = max(from_each, task.links // max(len(starts), 1))
        elif len(starts) > BEAM:
            least = max(least, NEGLIGIBLE)
        from_each, kept, floor = min(from_each, entities), starts[:0], 0.0
        for shard in np.split(starts, range(_FIRST_SHARD, len(starts), _SHARD)):
            if not len(shard):
                continue
            # No link from here can do better than its start's best match.
            bar = max(least, floor / shard["weight"].max())
            if bar > 1:
                continue
            rows, ends, scores = scorer.propose(
                shard["start"], shard["relation"], from_each, task.candidates, task.qualifiers, bar, self._memo
            )
            found = shard[rows]
            found["end"], found["score"] = ends, scores
            if from_each < entities:
                last = np.arange(len(rows)) - np.searchsorted(rows, rows) == from_each - 1
                self._leave_out(step, _values(found[last]))
            kept = self._best(np.concatenate([kept, found[self._unstored(found, task)]]), step, task)
            floor = float(_values(kept)[-1]) if len(kept) == task.links else 0.0
        self._leave_out(step, np.array([floor]))
        return kept

    def _likeliest_to_lack(self, starts: np.ndarray, task: _Task) -> np.ndarray:
        """In order of how well each suits its relation. Of very many, only those that completion would try."""
        priority, roles = starts["weight"].copy(), roles_of(self._graph.adjacency)
        for relation in np.unique(starts["relation"]).tolist():
            own = starts["relation"] == relation
            priority[own] *= np.exp(roles.affinity(relation)[starts["start"][own]])
            if min(len(starts), task.starts) * self._graph.num_entities > _WORTH_SIFTING and not self._any_label:
                priority[own] *= np.isin(starts["start"][own], self._served.scorer.plausible_sources(relation))
        return starts[np.argsort(-priority, kind="stable")[: np.count_nonzero(priority)]]

    def _score_pairs(self, pairs: np.ndarray, step: Step, task: _Task) -> np.ndarray:
        allowed = task.candidates.allows(pairs["start"], pairs["relation"], pairs["end"])
        pairs = pairs[allowed & self._unstored(pairs, task)]
        most = MOST_LINKS if step.need is not Need.BEST else min(MOST_LINKS, 4 * task.starts)
        if len(pairs) > most:
            chosen = np.arange(len(pairs)) < most // 2
            chosen[~chosen] = self._proposed_among(pairs[~chosen], step, task, most // 2)
            pairs = pairs[chosen]
        if len(pairs):
            qualifiers = [task.qualifiers] * len(pairs) if task.qualifiers else None
            pairs["score"] = self._served.scorer.score(
                pairs["start"], pairs["relation"], pairs["end"], qualifiers, self._memo
            )
        return self._best(pairs[(pairs["score"] > 0) & (pairs["score"] >= task.least)], step, task)

    def _proposed_among(self, pairs: np.ndarray, step: Step, task: _Task, count: int) -> Mask:
        """Of too many pairs to score, about `count` that are proposed from the side with fewer nodes."""
        near, relations, far = pairs["start"], pairs["relation"], pairs["end"]
        if len(np.unique(far)) < len(np.unique(near)):
            near, relations, far = far, inverse(relations), near
        rows, first, owners = np.unique(np.stack([near, relations]), axis=1, return_index=True, return_inverse=True)
        tried = np.argsort(first)[: task.starts]
        wanted = np.zeros(self._graph.num_entities, bool)
        wanted[far] = True
        candidates = Candidates(self._graph, task.candidates.withheld, self._any_label, wanted)
        from_each = max(count // len(tried), 1)
        at, ends, scores = self._served.scorer.propose(
            rows[0, tried], rows[1, tried], from_each, candidates, task.qualifiers, task.least, self._memo
        )
        ceilings = np.ones(rows.shape[1])
        ceilings[tried] = 0
        last = np.arange(len(at)) - np.searchsorted(at, at) == from_each - 1
        ceilings[tried[at[last]]] = scores[last]
        entities = self._graph.num_entities
        chosen = np.isin(owners.ravel() * entities + far, tried[at] * entities + ends)
        self._leave_out(step, (pairs["weight"] * ceilings[owners.ravel()])[~chosen])
        return chosen

    def _unstored(self, links: np.ndarray, task: _Task) -> Mask:
        """Under qualifiers a stored triple can be guessed, unless a statement of it has them all."""
        stored = self._graph.stored.find(links["start"], links["relation"], links["end"]) >= 0
        for relation in np.unique(links["relation"][stored]).tolist() if task.qualifiers else ():
            edges, own = qualified_edges(self._graph, relation, task.qualifiers), links["relation"] == relation
            size = self._graph.num_entities
            pairs = edges.source.astype(np.int64) * size + edges.target
            stored[own] = np.isin(links["start"][own] * size + links["end"][own], pairs)
        return ~stored

    def _best(self, found: np.ndarray, step: Step, task: _Task) -> np.ndarray:
        found = found[np.argsort(-_values(found), kind="stable")]
        affordable = int(np.searchsorted(np.cumsum(found["ways"]), MOST_MATCHES, side="right"))
        count = min(task.links, MOST_LINKS, affordable)
        self._leave_out(step, _values(found[count:]))
        return found[:count]

    def _leave_out(self, step: Step, values: Floats) -> None:
        self.left_out[step.need] = max(self.left_out[step.need], float(values.max(initial=0)))

    def _entries(self, found: np.ndarray, step: Step, task: _Task) -> dict[str, list[Any]]:
        ids: Ints = self._lookup.snapshot.node_ids
        entries: dict[str, dict[int, list[Any]]] = {}
        for start, relation, end, score, *_ in found.tolist():
            head, tail = oriented(relation, start, end)
            link = Link(head, forwards(relation), tail, task.qualifiers)
            if (number := self._numbers.setdefault(link, len(self.links))) == len(self.links):
                self.links.append(link)
                self.scores.append(score)
            place = f"{ids[start]} {ids[end]}" if step.closes else str(ids[start])
            type_ = self._graph.types[type_of(relation)]
            entry = guessed.entry(int(ids[end]), number, self.scores[number], type_, is_forwards(relation))
            entries.setdefault(place, {})[number] = entry
        return {place: list(own.values()) for place, own in entries.items()}


def _values(found: np.ndarray) -> Floats:
    """The best score of a match so far that goes on through each link."""
    return found["weight"] * found["score"]
