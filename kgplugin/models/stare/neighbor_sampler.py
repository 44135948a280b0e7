"""Neighbour sampling, as in GraphSAGE: the edges that one encoder layer reads to encode some entities."""

from dataclasses import dataclass

import numpy as np

from kgplugin.graph.arrays import Floats, Ints, expand_ranges
from kgplugin.kernels.ragged import Bags
from kgplugin.models.stare.settings import Normalization, StarESettings
from kgplugin.models.stare.statements import Statements, offsets_of

ALPHA = 0.8  # the share of an edge's vector that comes from its relation; its qualifiers give the rest


@dataclass(frozen=True, eq=False)
class Neighbourhood:
    """States are numbered by their position in `inputs`."""

    inputs: Ints  # [inputs]: the values whose states the layer reads; the entities to encode come first
    qualifiers: Bags  # one for each qualified statement, over the role vectors
    edges: Bags  # two for each entity, as subject and as object; over the role vectors, then the qualifier summaries
    degrees: Floats  # float32 [entities, 2]


class NeighborSampler:
    """Each end of each statement, grouped by (entity, side). Side 0 is the subject's, and side 1 the object's."""

    def __init__(self, statements: Statements, settings: StarESettings) -> None:
        self._statements, self._settings = statements, settings
        ends = (statements.offsets[:-1, None] + np.arange(2)).ravel()
        self._bag = 2 * statements.value[ends] + np.arange(len(ends)) % 2  # [2 * statements]
        self._offsets = offsets_of(self._bag, 2 * settings.values)
        self._degree = np.diff(self._offsets)
        # Shuffled within a bag, so that any window of it is a fair sample.
        self._ends = np.lexsort((np.random.default_rng(0).random(len(ends)), self._bag))

    def sample(
        self, entities: Ints, hidden: Ints, most: int | None = None, random: np.random.Generator | None = None
    ) -> Neighbourhood:
        """As if the `hidden` statements were not stored. With `random`, from at most `most` edges of each bag."""
        statements, bags = self._statements, (2 * entities[:, None] + np.arange(2)).ravel()
        size = self._degree[bags]
        first = random.integers(np.maximum(size, 1)) if random else np.zeros_like(size)
        bag, place = expand_ranges(first, first + (np.minimum(size, most) if most else size))
        end = self._ends[self._offsets[bags][bag] + place % size[bag]]
        visible = np.isin(end // 2, hidden, invert=True, kind="table")
        bag, end = bag[visible], end[visible]
        degree = self._degree - np.bincount(self._bag.reshape(-1, 2)[hidden].ravel(), minlength=len(self._degree))
        weight = _weights(self._settings.normalization, degree, self._bag[end], self._bag[end ^ 1])
        weight = (weight * (degree[bags] / np.maximum(np.bincount(bag, minlength=len(bags)), 1))[bag]).astype("f4")

        start = statements.offsets[end // 2]
        qualified = np.flatnonzero(statements.offsets[end // 2 + 1] > start + 2)
        summarised, summary = np.unique(end[qualified] // 2, return_inverse=True)
        owner, member = expand_ranges(statements.offsets[summarised] + 2, statements.offsets[summarised + 1])
        sender, value = self._bag[end ^ 1] // 2, statements.value[member]
        inputs, position = _numbered(entities, [sender, value], self._settings.values)

        # The product is linear, so a qualified edge is sent twice: with its relation, and with its qualifiers.
        edge = np.concatenate([np.arange(len(end)), qualified])
        vector = np.concatenate([statements.role[start + end % 2], self._settings.roles + summary])
        share = np.repeat(np.array([ALPHA, 1 - ALPHA], np.float32), [len(end), len(qualified)])
        order = np.argsort(edge, kind="stable")
        edge = edge[order]
        return Neighbourhood(
            inputs,
            Bags(offsets_of(owner, 0), position[value], statements.role[member], np.ones(len(member), np.float32)),
            Bags(offsets_of(bag[edge], len(bags)), position[sender[edge]], vector[order], weight[edge] * share[order]),
            degree[bags].reshape(-1, 2).astype(np.float32),
        )


def _weights(normalization: Normalization, degree: Ints, receiving: Ints, sending: Ints) -> Floats:
    if normalization == "mean":
        return 1 / degree[receiving]
    # The paper counts the sender's edges on the receiver's side, so one that has none there sends nothing.
    product = degree[receiving] * degree[sending ^ (normalization == "paper")]
    return (product > 0) / np.sqrt(np.maximum(product, 1))


def _numbered(first: Ints, others: list[Ints], count: int) -> tuple[Ints, Ints]:
    """`first`, then each other value once; and every value's position in that list."""
    wanted, position = np.zeros(count, bool), np.empty(count, np.int64)
    for values in others:
        wanted[values] = True
    wanted[first] = False
    listed = np.concatenate([first, np.flatnonzero(wanted)])
    position[listed] = np.arange(len(listed))
    return listed, position
