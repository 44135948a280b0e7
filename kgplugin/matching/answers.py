"""The answers of a pattern that returns one node, from its matches."""

from collections.abc import Iterator, Sequence

import numpy as np

from kgplugin.graph.relations import type_of
from kgplugin.inference.pair_scorer import BASES
from kgplugin.matching import lineage
from kgplugin.matching.grounding import MatchGrounder
from kgplugin.matching.guessing import Guesser
from kgplugin.matching.running import Match, Scored
from kgplugin.matching.writing import Writer
from kgplugin.query.answers import Answer
from kgplugin.query.counting import Count
from kgplugin.query.cypher.formula import Branch, Variable, conjuncts
from kgplugin.query.grounding import Step
from kgplugin.runtime.patterns import PatternRunner, Question

_MOST_COUNTED = 1000  # guessed answers


class MatchedAnswers:
    def __init__(self, runner: PatternRunner, question: Question) -> None:
        self._runner, self._question, self._lookup, config = runner, question, runner.lookup, runner.config
        self._branches = question.pattern.branches
        self._guesser = Guesser(
            runner.served, runner.lookup, runner.context.progress, config.any_label, config.ignore_qualifiers
        )
        self._stored_only: list[str] = []  # notices of what could not be guessed

    @property
    def notice(self) -> str | None:
        return " ".join(dict.fromkeys(filter(None, [self._question.notice, *self._stored_only]))) or None

    def best(self, top_k: int, min_score: float = 0, most_known: int | None = None) -> list[Answer]:
        return self._best(self._branches, top_k, min_score, most_known)

    def of(self, entity: int) -> Answer:
        rows = self._answers(self._branches, 1, entity=entity)
        return self._answer(rows[0]) if rows else Answer(entity, 0.0, False, 0.0, 0.0, None)

    def count(self) -> tuple[int, Count]:
        """The interval allows for the error of each type's probabilities, as `count_with_interval` does."""
        rows, guesser = self._answers(self._branches, _MOST_COUNTED), self._guesser
        level = np.random.default_rng(0).standard_normal(lineage.SAMPLES)
        errors = self._runner.served.scorer.pair_scorer.errors(np.arange(len(self._runner.graph.types)))[1]
        types = {type_of(link.relation) for link in guesser.links.values()}
        scales = {type_: np.exp(errors[type_] * level - errors[type_] ** 2 / 2) for type_ in types}
        counts = lineage.sample(
            (row.formula for row in rows),
            lambda link: guesser.scores[link] * scales[type_of(guesser.links[link].relation)],
        )
        expected, (low, high) = sum(row.score for row in rows), np.quantile(counts, [0.05, 0.95]).tolist()
        return sum(row.known for row in rows), Count(expected, min(low, expected), max(high, expected))

    def ground(self, entity: int) -> list[Step]:
        grounder = MatchGrounder(self._question, self._lookup, self._guesser, self._run)
        return grounder.ground(
            [(branch.formula, {branch.returned: entity}, branch.returned) for branch in self._branches]
        )

    def candidates(self, top_k: int, min_score: float) -> Iterator[tuple[Variable, list[Answer]]]:
        """They satisfy the whole pattern."""
        for branch in self._branches:
            variables = frozenset[Variable]().union(*(part.free for part in conjuncts(branch.formula)))
            for variable in sorted(variables, key=lambda variable: variable.place.offset):
                yield variable, self._best([Branch(branch.formula, variable)], top_k, min_score, top_k)

    def _best(self, branches: Sequence[Branch], top_k: int, min_score: float, most_known: int | None) -> list[Answer]:
        rows = self._answers(branches, top_k, min_score)
        return list(map(self._answer, [r for r in rows if r.known][:most_known] + [r for r in rows if not r.known]))

    def _answers(
        self, branches: Sequence[Branch], top_k: int, min_score: float = 0, entity: int | None = None
    ) -> list[Scored]:
        writer, sides = Writer(self._question, self._lookup), []
        for branch in branches:
            pinned = {} if entity is None else {branch.returned: entity}
            clauses = writer.clauses([*conjuncts(branch.formula)], [branch.returned], pinned)
            sides.append(f"{clauses}\nRETURN DISTINCT id({writer.name(branch.returned)}) AS node")
        rows = self._run("\nUNION\n".join(sides), writer, top_k, min_score)
        entities = self._lookup.snapshot.entities_of([row.values["node"] for row in rows]).tolist()
        found = [Scored({"entity": e}, r.score, r.known, r.formula) for e, r in zip(entities, rows, strict=True)]
        found = [row for row in found if row.values["entity"] >= 0]
        return sorted(found, key=lambda row: (not row.known, -row.score, row.values["entity"]))

    def _run(self, text: str, writer: Writer, top_k: int, min_score: float = 0) -> list[Scored]:
        query = Match(self._lookup, self._guesser, self._runner.context.progress, text, writer.params)
        rows = query.rows(top_k, min_score)
        self._stored_only += query.notices
        return rows

    def _answer(self, row: Scored) -> Answer:
        entity, guesser = row.values["entity"], self._guesser
        if not (links := sorted(lineage.links_of(row.formula))):
            return Answer(entity, row.score, row.known, row.score, row.score, None)
        scores, relations = zip(*((guesser.scores[link], guesser.links[link].relation) for link in links), strict=True)
        low, high, bases = self._runner.served.scorer.uncertainty(np.array(scores), np.array(relations))
        supports = np.isin(links, list(lineage.supporting(row.formula)))
        ends = [
            lineage.probability(row.formula, dict(zip(links, np.where(supports, *sides).tolist(), strict=True)))
            for sides in ((low, high), (high, low))
        ]
        basis = min(bases, key=BASES.index)
        return Answer(entity, row.score, row.known, min(row.score, *ends), max(row.score, *ends), basis)
