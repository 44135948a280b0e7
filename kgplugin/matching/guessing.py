"""The links to guess for one hop: proposed from the nodes that it leaves, or scored where both ends are found."""

import math
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from kgplugin.errors import InputError
from kgplugin.graph.arrays import Floats, Ints, Mask
from kgplugin.graph.qualifiers import QualifierSet
from kgplugin.graph.relations import forwards, inverse, oriented, type_of
from kgplugin.graph.statistics.roles import roles_of
from kgplugin.graph.stored_edges import qualified_edges
from kgplugin.inference.candidates import Candidates
from kgplugin.inference.features import RowMemo
from kgplugin.logic.program import Hop as GraphHop
from kgplugin.matching import lineage
from kgplugin.matching.blocks import Need, Step
from kgplugin.matching.joins import Edges, Ways, guess
from kgplugin.matching.patterns import Hop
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
NEGLIGIBLE = 0.01

_CHEAP = 2**18  # so many scores take no time worth saving
_WORTH_SIFTING = _MOST_REACHED = 2**22
_MOST_FROM_A_NODE = 100
_SHARD = 256  # starts; the links of one shard set a bar for the next
_SMALL_SHARE = 0.1  # of minScore: where ways add up, weaker links than this are not looked for

_FOUND = np.dtype([("start", "i8"), ("relation", "i8"), ("end", "i8"), ("score", "f8"), ("weight", "f8")])


class Link(NamedTuple):
    head: int
    relation: int
    tail: int
    qualifiers: QualifierSet


class Reach(NamedTuple):
    """The nodes that a hop leaves, or with `ends` the pairs that it joins, each with its likeliest match so far."""

    starts: Ints
    ends: Ints | None
    weights: Floats


@dataclass(frozen=True)
class Effort:
    top_k: int  # guessed matches that are wanted
    least: float  # the lowest score of a match
    counted: float  # the same, in a subquery that counts
    breadth: int = 1  # a multiple of the usual search

    def least_for(self, step: Step) -> float:
        least = {Need.BEST: self.least, Need.COUNTED: min(self.counted, self.least or 1), Need.ALL: 0.0}[step.need]
        return least * (_SMALL_SHARE if step.adds_up else 1)


@dataclass(frozen=True)
class Task:
    """What to guess for a hop."""

    need: Need
    relations: tuple[int, ...]
    candidates: Candidates
    qualifiers: QualifierSet
    least: float
    starts: int  # the most (node, relation) to propose from
    links: int
    from_each: int = 0  # unless the best links of all are wanted


class Guesser:
    """For one call. A link has one number in all hops. So has a choice between several ways, which acts like a link."""

    def __init__(
        self, served: Served, lookup: Lookup, progress: Progress, any_label: bool, ignore_qualifiers: bool = False
    ) -> None:
        self._served, self._lookup, self._graph = served, lookup, lookup.graph
        self._any_label, self._ignore_qualifiers, self._memo = any_label, ignore_qualifiers, RowMemo(progress)
        self._numbers: dict[Link, int] = {}
        self._choices: dict[int, tuple[Ways, list[int]]] = {}
        self.links: dict[int, Link] = {}
        self.scores: list[float] = []
        self.entries: list[list[Any]] = []  # for Cypher: each score, with a link's type and the id of its head
        self.notices: list[str] = []
        self.left_out = dict.fromkeys(Need, 0.0)  # the most that a match which was not looked at could score

    def task(
        self, step: Step, hop: Hop, relations: tuple[int, ...], ends: Mask, parameters: Row, effort: Effort
    ) -> Task | None:
        """None if the model cannot guess for the hop."""
        graph, lookup = self._graph, self._lookup
        asked, values = "" if self._ignore_qualifiers else step.guessable[hop.variable], {}
        try:
            if asked and not self._served.predictor.uses_qualifiers:
                raise InputError(f"{cannot_use_qualifiers(self._served)}.")
            if asked:
                values = lookup.database.read(f"RETURN {asked} AS asked", parameters)[0]["asked"]
            qualifiers = lookup.qualifier_set(values)
        except InputError as error:
            self.notices.append(f"{excerpt(hop.tokens)} ran on stored facts only. {error}")
            return None
        if not relations:
            return None
        for relation in dict.fromkeys(map(forwards, relations)):
            self.notices += unlearned(self._served, GraphHop(relation, qualifiers))
        candidates = Candidates(graph, lookup.withheld(values), self._any_label, ends)
        shared, top_k = (step.need, relations, candidates, qualifiers, effort.least_for(step)), effort.top_k
        if step.need is not Need.BEST:
            return Task(*shared, MOST_STARTS, MOST_LINKS, max(top_k, _MOST_FROM_A_NODE))
        affordable = _CHEAP // graph.num_entities
        beam = max(BEAM, 5 * math.isqrt(top_k), top_k // 10) * effort.breadth
        starts = min(max(beam, affordable, len(relations)), MOST_STARTS) if step.anchored else MOST_STARTS
        return Task(*shared, starts, min(max(BEAM, 2 * top_k, min(affordable, 256)) * effort.breadth, MOST_LINKS))

    def edges(self, task: Task, reaches: list[Reach]) -> Edges:
        """The guesses, as relationships of their hop."""
        parts = [
            (self._propose if reach.ends is None else self._score_pairs)(self._with_relations(reach, task), task)
            for reach in reaches
        ]
        ids, found = self._lookup.snapshot.node_ids, {}
        for start, relation, end, score, _ in np.concatenate(parts).tolist():
            head, tail = oriented(relation, start, end)
            link = Link(head, forwards(relation), tail, task.qualifiers)
            if link not in self._numbers:
                self._numbers[link] = self._add(score, self._graph.types[type_of(relation)], int(ids[head]))
                self.links[self._numbers[link]] = link
            found[start, end, self._numbers[link]] = True
        starts, ends, numbers = np.array(list(found), np.int64).reshape(-1, 3).T
        return Edges.of(self._graph.num_entities, starts, ends, guess(numbers))

    def without(self, task: Task, ends: Ints) -> Task:
        """For ends to which a guess would add nothing."""
        wanted = (
            np.ones(self._graph.num_entities, bool) if task.candidates.wanted is None else task.candidates.wanted.copy()
        )
        wanted[ends] = False
        return replace(task, candidates=Candidates(self._graph, task.candidates.withheld, self._any_label, wanted))

    def choice(self, ways: Ways, among: list[int], score: float) -> int:
        self._choices[number := self._add(score)] = ways, among
        return number

    def formula(self, number: int) -> lineage.Formula:
        if number in self.links:
            return number
        ways, among = self._choices[number]
        return lineage.disjunction(lineage.conjunction(ways.links(way)) for way in among)

    def describe(self, number: int) -> Row:
        link, node = self.links[number], self._lookup.node
        type_ = self._graph.types[type_of(link.relation)]
        return {"source": node(link.head), "type": type_, "target": node(link.tail), "score": self.scores[number]}

    def describe_all(self, formula: lineage.Formula) -> list[Row]:
        """The links that speak for it, the likeliest first."""
        return [*map(self.describe, sorted(lineage.supporting(formula), key=lambda link: (-self.scores[link], link)))]

    def leave_out(self, need: Need, values: Floats) -> None:
        self.left_out[need] = max(self.left_out[need], float(values.max(initial=0)))

    def _add(self, score: float, *details: object) -> int:
        self.scores.append(score)
        self.entries.append([score, *details])
        return len(self.scores) - 1

    def _with_relations(self, reach: Reach, task: Task) -> np.ndarray:
        """Each start or pair with each relation that could leave it, the likeliest first."""
        reached = np.zeros(len(reach.starts), _FOUND)
        reached["start"], reached["weight"] = reach.starts, reach.weights
        reached["end"] = 0 if reach.ends is None else reach.ends
        reached, parts = reached[reached["weight"] >= task.least], []
        reached = reached[np.argsort(-reached["weight"], kind="stable")]
        self.leave_out(task.need, reached["weight"][(most := _MOST_REACHED // len(task.relations)) :])
        for relation in task.relations:
            parts.append(reached[:most][task.candidates.sources(relation)[reached["start"][:most]]])
            parts[-1]["relation"] = relation
        reached = np.concatenate(parts)
        return reached[np.argsort(-reached["weight"], kind="stable")]

    def _propose(self, starts: np.ndarray, task: Task) -> np.ndarray:
        scorer, entities = self._served.scorer, self._graph.num_entities
        starts = starts[scorer.scorable[starts["start"]]]
        if len(starts) > min(task.starts, _SHARD):
            starts = self._likeliest_to_lack(starts, task)
        self.leave_out(task.need, starts["weight"][task.starts :])
        starts = starts[: task.starts]
        least, from_each = task.least, min(task.from_each, entities)
        if entities**2 <= _CHEAP:
            from_each = entities
        elif task.need is not Need.BEST and len(starts) > BEAM:
            least = max(least, NEGLIGIBLE)
        kept, floor = starts[:0], 0.0
        for first in range(0, len(starts), _SHARD):
            shard = starts[first : first + _SHARD]
            # No link from here can do better than its start's best match.
            if (bar := max(least, floor / shard["weight"].max())) > 1:
                continue
            near, relations, limits = (
                shard["start"],
                shard["relation"],
                (task.candidates, task.qualifiers, bar, self._memo),
            )
            if task.need is Need.BEST:
                rows, ends, scores = scorer.propose_overall(near, relations, shard["weight"], task.links, *limits)
            else:
                rows, ends, scores = scorer.propose(near, relations, from_each, *limits)
            found = shard[rows]
            found["end"], found["score"] = ends, scores
            if task.need is not Need.BEST and from_each < entities:
                last = np.arange(len(rows)) - np.searchsorted(rows, rows) == from_each - 1
                self.leave_out(task.need, _values(found[last]))
            kept = self._best(np.concatenate([kept, found[self._unstored(found, task)]]), task)
            floor = float(_values(kept)[-1]) if len(kept) == task.links else 0.0
        self.leave_out(task.need, np.array([floor]))
        return kept

    def _likeliest_to_lack(self, starts: np.ndarray, task: Task) -> np.ndarray:
        """In order of how well each suits its relation. Of very many, only those that completion would try."""
        priority, roles = starts["weight"].copy(), roles_of(self._graph.adjacency)
        for relation in np.unique(starts["relation"]).tolist():
            own = starts["relation"] == relation
            priority[own] *= np.exp(roles.affinity(relation)[starts["start"][own]])
            if min(len(starts), task.starts) * self._graph.num_entities > _WORTH_SIFTING and not self._any_label:
                priority[own] *= np.isin(starts["start"][own], self._served.scorer.plausible_sources(relation))
        return starts[np.argsort(-priority, kind="stable")[: np.count_nonzero(priority)]]

    def _score_pairs(self, pairs: np.ndarray, task: Task) -> np.ndarray:
        allowed = task.candidates.allows(pairs["start"], pairs["relation"], pairs["end"])
        pairs = pairs[allowed & self._unstored(pairs, task)]
        most = MOST_LINKS if task.need is not Need.BEST else min(MOST_LINKS, 4 * task.starts)
        if len(pairs) > most:
            chosen = np.arange(len(pairs)) < most // 2
            chosen[~chosen] = self._proposed_among(pairs[~chosen], task, most // 2)
            pairs = pairs[chosen]
        if len(pairs):
            qualifiers = [task.qualifiers] * len(pairs) if task.qualifiers else None
            pairs["score"] = self._served.scorer.score(
                pairs["start"], pairs["relation"], pairs["end"], qualifiers, self._memo
            )
        return self._best(pairs[(pairs["score"] > 0) & (pairs["score"] >= task.least)], task)

    def _proposed_among(self, pairs: np.ndarray, task: Task, count: int) -> Mask:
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
        self.leave_out(task.need, (pairs["weight"] * ceilings[owners.ravel()])[~chosen])
        return chosen

    def _unstored(self, links: np.ndarray, task: Task) -> Mask:
        """Under qualifiers a stored triple can be guessed, unless a statement of it has them all."""
        stored = self._graph.stored.find(links["start"], links["relation"], links["end"]) >= 0
        for relation in np.unique(links["relation"][stored]).tolist() if task.qualifiers else ():
            edges, own = qualified_edges(self._graph, relation, task.qualifiers), links["relation"] == relation
            size = self._graph.num_entities
            pairs = edges.source.astype(np.int64) * size + edges.target
            stored[own] = np.isin(links["start"][own] * size + links["end"][own], pairs)
        return ~stored

    def _best(self, found: np.ndarray, task: Task) -> np.ndarray:
        found = found[np.argsort(-_values(found), kind="stable")]
        self.leave_out(task.need, _values(found[task.links :]))
        return found[: task.links]


def _values(found: np.ndarray) -> Floats:
    """The best score of a match so far that goes on through each link."""
    return found["weight"] * found["score"]
