"""Training goes in rounds that grow: find paths, choose rules, fit their weights. The first takes about a second."""

from collections.abc import Iterator
from itertools import count

import numpy as np

from kgplugin.graph.adjacency import Adjacency
from kgplugin.graph.arrays import Ints, Mask
from kgplugin.graph.graph import Graph
from kgplugin.models.focus import focused_shares
from kgplugin.models.protocol import Trainer
from kgplugin.models.qirl.agent import Agent
from kgplugin.models.qirl.candidates import FEWEST_EDGES, CandidatePool
from kgplugin.models.qirl.edge_sampler import EdgeSampler, training_edges
from kgplugin.models.qirl.fitting import Fitter
from kgplugin.models.qirl.index import index_of
from kgplugin.models.qirl.rule_model import RuleModel
from kgplugin.models.qirl.scoring import ASKED, HITS
from kgplugin.models.qirl.search import FoundPaths, all_paths
from kgplugin.models.qirl.settings import QirlSettings

_FIRST_ROUND, _GROWTH, _LARGEST_ROUND = 1000, 1.6, 200_000  # edges to learn from
_FEWEST_DRAWS = 8  # for each relation in a round, on average: with fewer it finds no rule twice
_FIRST_RULES, _RULE_GROWTH = 40, 1.2  # rules for each relation: while edges are few, more rules only cost time
_FEW_RELATIONS = 128
_PASSES = 12  # over a relation's edges, after which it would only memorise them
_SEARCHED_A_STEP = 512
_AGENT_JOINS = 1  # the round, where the search runs too
_EPISODES_AN_EDGE = 1, 8  # that is learned from: beside the search, and without it
_BATCHES_A_STEP = 2
_LAST_CHOICE = 0.7  # of the time; later rules could not be fitted
_FEWEST_QUESTIONS = 200  # questions
_TURNOVER = 0.15  # of the places


class QirlTrainer(Trainer):
    def __init__(self, model: RuleModel, adjacency: Adjacency, seed: int) -> None:
        self._model, self._adjacency, self._seed = model, adjacency, seed
        self._random = np.random.default_rng(seed)
        self._pool = CandidatePool(model.table.format)
        kept = len(model.table.keys)
        self._pool.add(model.table.keys, np.zeros(kept), np.full(kept, FEWEST_EDGES))
        self._elapsed, self._loss = 0.0, float(np.log(max(adjacency.num_entities, 1)))
        self._edges: Ints = np.arange(len(adjacency))
        self._targeted = np.zeros(adjacency.num_relations, bool)
        self._work, self._rounds_done = self._rounds(), 0
        self._agent_settings = model.settings if isinstance(model.settings, QirlSettings) else None
        self._searches = self._agent_settings is None or self._agent_settings.search
        is_new = not kept and self._searches
        self._first_round_is_quick = is_new and adjacency.num_relations <= _FEW_RELATIONS
        self.finished = not len(adjacency)

    def match_missingness(self, missing: Graph) -> None:
        if not self.finished:
            self._edges = training_edges(missing, self._adjacency, self._random)

    def focus(self, targeted: Mask) -> None:
        self._targeted = targeted

    def step(self, elapsed: float) -> float:
        self._elapsed = elapsed
        self.finished = next(self._work, True) is True
        # However short the budget, the first round is finished where it is quick, so that there are rules at all.
        while self._first_round_is_quick and not self._rounds_done and not self.finished:
            self.finished = next(self._work, True) is True
        return self._loss

    def _rounds(self) -> Iterator[None]:
        settings, table = self._model.settings, self._model.table
        fitted, searched, walked = (EdgeSampler(index_of(self._adjacency), self._edges, self._random) for _ in range(3))
        fitter, rollouts = Fitter(self._adjacency, fitted, self._random), None
        # A model that already has rules carries on with the round that has room for them.
        most = np.bincount(table.format.heads(table.keys)).max(initial=0)
        for number in count(next(number for number in count() if _rule_budget(number) >= most)):
            size = max(min(_FIRST_ROUND * _GROWTH**number, _LARGEST_ROUND), _FEWEST_DRAWS * len(fitted.sizes))
            counts = fitted.quotas(size, _PASSES)
            if not counts.any():
                return
            if self._elapsed < _LAST_CHOICE or not len(self._model.table.keys):
                if self._searches:
                    yield from self._search(searched, size / 2)
                if (agent := self._agent_settings) and (number >= _AGENT_JOINS or not self._searches):
                    if rollouts is None:
                        self._agent = Agent(agent, self._adjacency, walked, self._seed)
                        rollouts = self._agent.batches()
                    yield from self._walk(
                        rollouts, int(counts.sum()) * _EPISODES_AN_EDGE[not self._searches], agent.policy
                    )
                self._choose(fitted.sizes, min(_rule_budget(number), settings.rules_per_relation))
                yield
            for step in fitter.plan(counts):
                self._loss = fitter.learn(self._model.table, step)
                yield
            self._rounds_done += 1
            if self._rounds_done == 1:  # by now the other types have rules too
                for sampler in fitted, searched, walked:
                    sampler.shares = focused_shares(sampler.shares, self._targeted).astype(float)

    def _walk(self, rollouts: Iterator[FoundPaths | None], episodes: int, finder: str) -> Iterator[None]:
        """The batches of the agent's warm-up find nothing, and do not count."""
        for number, found in enumerate(rollouts, 1):
            if found:
                self._pool.add_paths(found, finder)
                episodes -= self._agent.batch
            if episodes <= 0 or number % _BATCHES_A_STEP == 0:
                yield
            if episodes <= 0:
                return

    def _search(self, sampler: EdgeSampler, size: float) -> Iterator[None]:
        """Each edge is searched once at most, so that the pool counts distinct edges."""
        relations = np.repeat(np.arange(len(sampler.sizes)), sampler.quotas(size, passes=1))
        for start in range(0, len(relations), _SEARCHED_A_STEP):
            part, seed = relations[start : start + _SEARCHED_A_STEP], int(self._random.integers(2**31))
            index, max_length = index_of(self._adjacency), self._model.settings.max_length
            self._pool.add_paths(all_paths(index, sampler.take(part), part, max_length, seed), "search")
            yield

    def _choose(self, sizes: Ints, places: int) -> None:
        """Drop the rules that explain too little, and fill the free places from the pool."""
        table = self._model.table
        heads, values = table.format.heads(table.keys), table.values
        measured = values[:, ASKED] >= sizes[heads]
        self._pool.exclude(table.keys[measured & (values[:, HITS] < FEWEST_EDGES)])
        order = np.lexsort((-table.credit(), heads))
        weakest = order[np.arange(len(heads)) - np.searchsorted(heads, heads) >= (1 - _TURNOVER) * places]
        tried = measured | (values[:, ASKED] >= _FEWEST_QUESTIONS)
        self._pool.exclude(table.keys[weakest[tried[weakest]]])
        chosen = self._pool.best(places, kept=table.keys[tried])
        self._model.table = table.with_rules(chosen, self._pool.finders(chosen))


def _rule_budget(round_: int) -> int:
    return int(_FIRST_RULES * _RULE_GROWTH**round_)
