"""The scores of every target from one end, and what they say about each link of that row."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import torch

from kgplugin.graph.adjacency import Adjacency
from kgplugin.graph.arrays import Floats, Ints, Mask
from kgplugin.graph.graph import Graph
from kgplugin.graph.qualifiers import QualifierSet
from kgplugin.graph.statistics.roles import roles_of
from kgplugin.inference.blend import BlendPredictor, stored_cells
from kgplugin.inference.columns import Cells, Columns, SampledColumns, is_large
from kgplugin.memory import fitting_batch
from kgplugin.models.protocol import Predictor

# A share is the softmax over the row's unstored targets: where a missing edge would lead. The context tells whether
# one is missing at all.
LINK_FEATURES = "log share", "-log(1 - share)", "the rules' score"
CONTEXT = (
    "log of the softmax mass on unstored targets",
    "log share of the best target",
    "log of the sum of exp(score) over unstored targets",
    "log count of stored targets",
    "no stored target",
    "likeness to those that have the relation, if none is stored",
    "log degree",
)
END_FEATURES = LINK_FEATURES + CONTEXT
SHARE, MASS, BEST, LEVEL, COUNT, EMPTY, LIKENESS, DEGREE = 0, 3, 4, 5, 6, 7, 8, 9

LOWEST_LOG_SHARE, _LOWEST_LOG = -30.0, -15.0
_BATCH_SCORES = 2**21  # that stay in the processor's cache
_GPU_BATCH_SCORES = 2**25
_BYTES_A_SCORE = 64  # with the copies that a blend and a calibration make
_SAMPLED_WIDTH = 2**13
_TYPICAL_OF = 256  # evenly spaced targets
_NO_CELLS = np.empty(0, np.int64), np.empty(0, np.int64)


def is_sampled(predictor: Predictor) -> bool:
    """A model that uses qualifiers or a graph network scores every entity anyway."""
    return is_large(predictor.graph) and not predictor.uses_qualifiers and not predictor.projector


def batch_size(predictor: Predictor, sampled: bool = False) -> int:
    """How many sources to score at once. On a GPU it follows the free memory, so ask once for each loop."""
    width, device = _SAMPLED_WIDTH if sampled else max(predictor.graph.num_entities, 1), predictor.device
    scores = _BATCH_SCORES if device.type == "cpu" else _GPU_BATCH_SCORES
    most = 32 if device.type == "cpu" and predictor.projector else 256
    return fitting_batch(int(np.clip(scores // width, 8, most)), _BYTES_A_SCORE * width, device)


class Rows:
    """A batch of (source, directed relation, ?)."""

    def __init__(
        self,
        predictor: BlendPredictor,
        graph: Graph,
        sources: Ints,
        relations: Ints,
        qualifiers: Sequence[QualifierSet] | None = None,
        asked: Cells = _NO_CELLS,
        rough: bool = False,
    ) -> None:
        """`graph` tells what is stored. In calibration it also holds edges that the predictor has not seen.

        `asked` are further (row, target) to score where rows are sampled. `rough` scores are quicker, and only steer.
        """
        self.sources, self.relations, self._graph, self._predictor = sources, relations, graph, predictor
        self.columns = Columns()
        if is_sampled(predictor):
            self.columns = SampledColumns.around(
                predictor.graph, predictor.scoring_members(), sources, relations, asked
            )
        self.scores, self._of_rules = predictor.tables(sources, relations, qualifiers, self.columns, rough)
        stored = self.columns.cells(*stored_cells(graph, sources, relations, qualifiers), predictor.device)
        self.competing = self.columns.competing(self.scores, stored)
        self._best = self.competing.amax(1).cpu().numpy().astype(float)
        self._level = self.competing.logsumexp(1).cpu().numpy().astype(float)
        if predictor.blank is not None:
            self.competing.masked_fill_(self.competing == predictor.blank, -torch.inf)
        rows, values = stored[0].cpu().numpy(), self.scores[stored].cpu().numpy().astype(float)
        if self.columns.counted is not None:
            values[~self.columns.counted[rows, stored[1].cpu().numpy()]] = -np.inf
        self._stored_best, self._stored_level = np.full((2, len(sources)), -np.inf)
        np.maximum.at(self._stored_best, rows, values)
        np.logaddexp.at(self._stored_level, rows, values)

    def log_shares(self, columns: slice = slice(None)) -> torch.Tensor:
        """float32 [rows, width]; -inf where a target is stored or cannot be guessed."""
        return self.competing[:, columns] - self.competing.new_tensor(np.nan_to_num(self._level, neginf=0.0))[:, None]

    def context(self) -> Floats:
        """[rows, CONTEXT]"""
        return self._context(np.arange(len(self.sources)), self._level, self._best, self._stored_level, 0)

    def describe(self, rows: Ints, columns: Ints, hidden: Ints | None = None) -> tuple[Floats, Mask]:
        """[links, END_FEATURES and the lift over the row's median], and whether the model has evidence for each.

        `hidden` describes a stored link as if that many of its row's edges were missing: itself, or all of them.
        """
        at = torch.as_tensor(np.stack([rows, columns]), device=self.scores.device).long().unbind()
        own = self.scores[at].cpu().numpy().astype(float)
        of_rules = 0 * rows if self._of_rules is None else self._of_rules[at].cpu().numpy()
        level, best, stored = self._level[rows], self._best[rows], self._stored_level[rows]
        with np.errstate(invalid="ignore", divide="ignore"):
            if hidden is not None:
                level = np.logaddexp(level, np.where(hidden > 1, np.maximum(stored, own), own))
                best = np.maximum(best, np.where(hidden > 1, np.maximum(self._stored_best[rows], own), own))
                stored = np.where(hidden > 1, -np.inf, stored + np.log1p(-np.exp(np.minimum(own - stored, 0))))
            share = np.nan_to_num(own - level, nan=LOWEST_LOG_SHARE).clip(LOWEST_LOG_SHARE, 0)
        link = link_features(share, np.nan_to_num(of_rules, neginf=0.0))
        context = self._context(rows, level, best, stored, 0 if hidden is None else hidden)
        return np.column_stack([link, context, share - self._medians[rows]]), np.isfinite(own) & (
            own != self._predictor.blank
        )

    @cached_property
    def _medians(self) -> Floats:
        """Of each row's log shares. The places in a sampled row depend on what else was asked, so all count there."""
        stride = self.scores.shape[1] // _TYPICAL_OF + 1 if self.columns.targets is None else 1
        shares = self.log_shares(slice(None, None, stride))
        return shares.masked_fill_(shares.isinf(), torch.nan).nanmedian(1).values.nan_to_num().cpu().numpy()

    def _context(self, rows: Ints, level: Floats, best: Floats, stored: Floats, hidden: Ints | int) -> Floats:
        with np.errstate(invalid="ignore"):
            learned = np.column_stack(
                [-np.logaddexp(0, stored - level), best - level, level * self._predictor.has_absolute_scores]
            )
        structure = structure_of(self._graph.adjacency, self.sources[rows], self.relations[rows], hidden)
        return np.column_stack([np.nan_to_num(learned, neginf=_LOWEST_LOG).clip(min=_LOWEST_LOG), structure])


def link_features(log_shares: Floats, of_rules: Floats) -> Floats:
    """[links, LINK_FEATURES]"""
    log_shares = np.minimum(log_shares, 0)
    return np.column_stack([log_shares, -np.log(1.002 - np.exp(log_shares)), of_rules])


def structure_of(adjacency: Adjacency, sources: Ints, relations: Ints, hidden: Ints | int = 0) -> Floats:
    """The part of the context that needs no model, [batch, 4], with `hidden` edges fewer in each row."""
    start, stop = adjacency.spans(sources, relations)
    count, likeness = np.maximum(stop - start - hidden, 0), np.zeros(len(sources))
    for relation in np.unique(relations[count == 0]).tolist():
        empty = (count == 0) & (relations == relation)
        likeness[empty] = roles_of(adjacency).likeness(relation)[sources[empty]]
    degree = np.maximum(adjacency.degree[sources] - hidden, 0)
    return np.column_stack([np.log(np.maximum(count, 1)), count == 0, likeness, np.log1p(degree)])
