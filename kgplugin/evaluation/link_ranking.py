"""Ranks held-out facts by the probability that the verbs report.

As in `kg.predict`, a question's leading candidates are scored as links. An answer beyond them keeps its rough rank.
"""

from collections.abc import Sequence

import numpy as np
import torch

from kgplugin.budget import Allowance
from kgplugin.evaluation.ranking import Questions
from kgplugin.evaluation.ranks import mean_ranks
from kgplugin.graph.arrays import Floats, Ints
from kgplugin.graph.qualifiers import QualifierSet
from kgplugin.inference.blend import stored_cells
from kgplugin.inference.features import RowMemo
from kgplugin.inference.scorer import LinkScorer, shortlist_size

_SHORTLIST = shortlist_size(10)
_CHUNK = 4096


def rank_links(scorer: LinkScorer, questions: Questions, allowance: Allowance) -> Floats:
    """The rank of each answer, for as many of the questions as the time allows."""
    memo = RowMemo(allowance.budget.progress)
    return np.concatenate(
        [[], *(_ranks(scorer, questions, part, memo) for part in allowance.batches(len(questions), _CHUNK, 16))]
    )


def _ranks(scorer: LinkScorer, questions: Questions, part: slice, memo: RowMemo) -> Floats:
    sources, relations, answers = (ids[part] for ids in (questions.sources, questions.relations, questions.answers))
    qualifiers = questions.qualifiers[part] if questions.qualifiers and scorer.predictor.uses_qualifiers else None
    ranks, rivals = np.empty(len(sources)), np.full((len(sources), _SHORTLIST - 1), -1)
    for positions, rows, logits in scorer.rough_rows(sources, relations, None, qualifiers, memo):
        competing, at = questions.rivals(part.start + positions), np.arange(len(positions))
        unlisted = competing.sum(1)
        if rows.columns.targets is not None and rows.columns.counted is not None:
            competing = np.take_along_axis(competing, rows.columns.targets, 1) & rows.columns.counted
        unlisted -= competing.sum(1)  # these tie with a target that cannot be guessed
        table, columns = logits.numpy(), rows.columns.locate(at, answers[positions])
        own = np.where(columns >= 0, table[at, columns], -np.inf)
        ranks[positions] = mean_ranks(own, table, competing) + unlisted * np.isinf(own) / 2
        best, leading = logits.masked_fill_(torch.from_numpy(~competing), -torch.inf).topk(
            min(rivals.shape[1], table.shape[1])
        )
        found = rows.columns.entities(at[:, None], leading.numpy())
        rivals[positions, : found.shape[1]] = np.where(best.isfinite().numpy() & np.isfinite(own)[:, None], found, -1)
    listed = np.flatnonzero((ranks <= _SHORTLIST) & (rivals[:, 0] >= 0))
    targets = np.column_stack([answers, rivals])[listed]
    row, place = (targets >= 0).nonzero()
    given = [qualifiers[number] for number in listed[row].tolist()] if qualifiers else None
    scores = np.zeros(targets.shape)
    scores[row, place] = scorer.score(sources[listed[row]], relations[listed[row]], targets[row, place], given, memo)
    ranks[listed] = mean_ranks(scores[:, 0], scores[:, 1:], targets[:, 1:] >= 0)
    ranks[_is_stored(scorer, sources, relations, answers, qualifiers)] = 1
    return ranks


def _is_stored(
    scorer: LinkScorer, sources: Ints, relations: Ints, answers: Ints, qualifiers: Sequence[QualifierSet] | None
) -> Ints:
    rows, targets = stored_cells(scorer.graph, sources, relations, qualifiers)
    return rows[targets == answers[rows]]
