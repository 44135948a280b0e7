"""A model's rules and weights."""

from dataclasses import dataclass

import numpy as np

from kgplugin.graph.adjacency import Adjacency
from kgplugin.graph.arrays import Floats, Ints, find_sorted
from kgplugin.graph.relations import inverse
from kgplugin.graph.statistics.roles import roles_of
from kgplugin.models.qirl.keys import Bodies, RuleKeys
from kgplugin.models.qirl.scoring import ASKED, CREDIT, FEATURES, FIRST_WEIGHTS, RULE_COLUMNS, RelationRules

FINDERS = "circuit", "search", "mlp", "uniform"


@dataclass(frozen=True, eq=False)
class RuleTable:
    """Learning changes `values` and `weights` in place."""

    format: RuleKeys
    keys: Ints  # int64 [rules], ascending
    values: Floats  # float32 [rules, RULE_COLUMNS]
    weights: Floats  # float32 [relations, 2, FEATURES]
    finders: Ints  # uint8 [rules]: a bit for each of FINDERS that proposed it

    @classmethod
    def empty(cls, keys: RuleKeys) -> "RuleTable":
        weights = np.zeros((keys.relations, 2, FEATURES), np.float32)
        weights[:, 0] = FIRST_WEIGHTS
        return cls(keys, np.empty(0, np.int64), np.empty((0, RULE_COLUMNS), np.float32), weights, np.empty(0, np.uint8))

    def credit(self, rules: slice = slice(None)) -> Floats:
        """float32 [rules]: each one's mean share of an answer's evidence, over the questions that it was asked."""
        return self.values[rules, CREDIT] / np.maximum(self.values[rules, ASKED], 1)

    def check(self) -> None:
        """Kernels index with these arrays unchecked, so a table that comes from a file must pass this first."""
        shapes = (len(self.keys),), (len(self.keys), RULE_COLUMNS), (self.format.relations, 2, FEATURES)
        arrays = self.keys, self.values, self.weights
        if [(a.shape, a.dtype) for a in arrays] != list(zip(shapes, (np.int64, np.float32, np.float32), strict=True)):
            raise ValueError("the rules' arrays have the wrong shapes or types")
        if self.finders.shape != self.keys.shape:
            raise ValueError("the rules' finders do not fit them")
        rows = self.format.unpack(self.keys)
        has_gaps = (rows[:, 0] < 0).any() or ((rows[:, :-1] < 0) & (rows[:, 1:] >= 0)).any()
        in_order = (np.diff(self.keys) > 0).all() and np.array_equal(self.format.pack(rows), self.keys)
        if has_gaps or not in_order or rows.max(initial=-1) >= self.format.relations:
            raise ValueError("the rules' keys are not valid")

    def with_rules(self, keys: Ints, finders: Ints | int = 0) -> "RuleTable":
        """Exactly these rules. Those that were here keep what they have learned."""
        before = find_sorted(self.keys, keys)
        values = np.zeros((len(keys), RULE_COLUMNS), np.float32)
        values[before >= 0] = self.values[before[before >= 0]]
        return RuleTable(
            self.format, keys, values, self.weights, np.append(self.finders, np.uint8(0))[before] | finders
        )

    def aligned(self, relations: Ints) -> "RuleTable":
        """For a graph whose relations are these of the table's, or -1. Rules about types that it lacks are left out."""
        if np.array_equal(relations, np.arange(self.format.relations)):
            return self
        known = np.flatnonzero(relations >= 0)
        renumbered = np.append(np.full(self.format.relations, -2), -1)  # padding stays -1
        renumbered[relations[known]] = known
        rows = renumbered[self.format.unpack(self.keys)]
        table = RuleTable.empty(RuleKeys(len(relations), min(self.format.max_length, RuleKeys.longest(len(relations)))))
        table.weights[known] = self.weights[relations[known]]
        width = 1 + table.format.max_length
        kept = np.flatnonzero((rows > -2).all(1) & (rows[:, width:] < 0).all(1))
        keys = table.format.pack(rows[kept, :width])
        order = np.argsort(keys)
        return RuleTable(table.format, keys[order], self.values[kept[order]], table.weights, self.finders[kept[order]])

    def rules_of(self, relation: int) -> slice:
        lowest, one = (relation + 1) << int(self.format.shifts[0]), 1 << int(self.format.shifts[0])
        return slice(np.searchsorted(self.keys, lowest), np.searchsorted(self.keys, lowest + one - 1, "right"))

    def bodies(self, relation: int) -> Bodies:
        return Bodies.of(self.format.unpack(self.keys[self.rules_of(relation)]))

    def for_relation(self, relation: int, bodies: Bodies, adjacency: Adjacency) -> RelationRules:
        likeness = roles_of(adjacency).likeness(inverse(relation))
        return RelationRules(relation, bodies, self.values[self.rules_of(relation)], self.weights[relation], likeness)
