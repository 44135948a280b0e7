"""Stacking: a softmax regression over each validation question's leading candidates gives a blend's weights."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from kgplugin.budget import Allowance
from kgplugin.evaluation.ranking import Questions
from kgplugin.evaluation.ranks import mean_ranks
from kgplugin.graph.arrays import Floats
from kgplugin.graph.graph import Graph
from kgplugin.graph.statistics.targets import PAIR_FEATURES, TARGET_FEATURES, pair_features, target_features
from kgplugin.inference.blend import MEMBER_FEATURES, equal_weights, near_top, relative_scores, stored_cells
from kgplugin.inference.columns import Columns
from kgplugin.inference.rows import batch_size
from kgplugin.models.protocol import Predictor
from kgplugin.models.softmax_regression import regress

_CANDIDATES = 64
_MOST_QUESTIONS = 24_000
_PULL_TO_EQUAL = 3.0  # the precision of the prior on the shared weights
_PULL_TO_SHARED = 20.0  # and on a relation's departure from them
_NEWTON_STEPS = 5


@dataclass(frozen=True, eq=False)
class StackingSet:
    """What each member made of the first validation questions."""

    ranks: Mapping[str, Floats]  # by method, [questions]
    features: Tensor  # float32 [examples, candidates, features]; candidate 0 is the answer
    absent: Tensor  # bool [examples, candidates]: padding
    relations: Tensor  # int64 [examples]. An example is a question whose answer is among the leading candidates.
    num_relations: int

    @property
    def count(self) -> int:
        return len(next(iter(self.ranks.values())))

    def mrr(self, method: str) -> float:
        return float((1 / self.ranks[method]).mean())

    def fit(self, members: Sequence[str], per_relation: bool = True) -> Floats:
        """A blend's weights, float32 [relations + 1, features]."""
        features = self._features_of(members)
        equal = torch.from_numpy(equal_weights(len(members), 0))
        offsets = torch.where(self.absent, -torch.inf, 0.0)
        shared, _ = regress(features, offsets, torch.zeros_like(self.relations), equal, _PULL_TO_EQUAL, _NEWTON_STEPS)
        weights = shared.repeat(self.num_relations + 1, 1)
        if per_relation:
            weights, _ = regress(features, offsets, self.relations, weights, _PULL_TO_SHARED, _NEWTON_STEPS)
        return weights.numpy()

    def blended_mrr(self, members: Sequence[str]) -> float:
        """For comparing sets of members: with shared weights, and only over the leading candidates."""
        weights = torch.from_numpy(self.fit(members, per_relation=False)[0])
        scores = (self._features_of(members) @ weights).masked_fill(self.absent, -torch.inf)
        ranks = mean_ranks(scores[:, 0].numpy(), scores[:, 1:].numpy(), ~self.absent[:, 1:].numpy())
        return float((1 / ranks).sum()) / self.count

    def _features_of(self, members: Sequence[str]) -> Tensor:
        width, methods = len(MEMBER_FEATURES), list(self.ranks)
        columns = [methods.index(method) * width + offset for method in members for offset in range(width)]
        return self.features[:, :, [*columns, *range(len(methods) * width, self.features.shape[2])]]


def stacking_set(members: Mapping[str, Predictor], questions: Questions, allowance: Allowance) -> StackingSet:
    """Ask every member as many questions as the time allows."""
    first = next(iter(members.values()))
    graph = first.graph
    ranks: dict[str, list[float]] = {method: [] for method in members}
    features, absent, relations = [], [], []
    for part in allowance.batches(min(len(questions), _MOST_QUESTIONS), min(map(batch_size, members.values()))):
        source, relation, answer = (
            torch.from_numpy(ids[part]) for ids in (questions.sources, questions.relations, questions.answers)
        )
        rivals = questions.rivals(part)
        stored = Columns().cells(*stored_cells(graph, source.numpy(), relation.numpy()), source.device)
        relative = []
        for method, member in members.items():
            scores = questions.scores(member, part)
            ranks[method] += questions.ranks(scores.numpy(), part).tolist()
            relative.append(relative_scores(scores, stored, Columns()))
        # A candidate leads if any member likes it.
        liking = torch.stack(relative).amax(0)
        own = liking.gather(1, answer[:, None])
        liking, leading = liking.masked_fill_(torch.from_numpy(~rivals), -torch.inf).topk(
            min(_CANDIDATES, graph.num_entities)
        )
        leads = own[:, 0] > liking[:, -1]
        candidates = torch.cat([answer[:, None], leading], 1)
        picked = [scores.gather(1, candidates) for scores in relative]
        columns = [column for scores in picked for column in (scores, near_top(scores))]
        features.append(torch.cat([torch.stack(columns, 2), _structure(graph, source, relation, candidates)], 2)[leads])
        absent.append(torch.cat([own, liking], 1).isinf()[leads])
        relations.append(relation[leads])
    table = torch.cat(features)
    return StackingSet(
        {method: np.array(values) for method, values in ranks.items()},
        table - table[:, :1],
        torch.cat(absent),
        torch.cat(relations),
        graph.num_relations,
    )


def _structure(graph: Graph, sources: Tensor, relations: Tensor, candidates: Tensor) -> Tensor:
    """float32 [batch, candidates, target and pair features]"""
    targets, relation_ids = candidates.numpy(), relations.numpy()
    features = np.zeros((len(TARGET_FEATURES + PAIR_FEATURES), *targets.shape), np.float32)
    for row, relation in enumerate(relation_ids.tolist()):
        features[: len(TARGET_FEATURES), row] = target_features(graph, relation, targets[row])
    for number, places in enumerate(pair_features(graph, sources.numpy(), relation_ids), len(TARGET_FEATURES)):
        holds = np.zeros((len(targets), graph.num_entities), bool)
        holds[places] = True
        features[number] = np.take_along_axis(holds, targets, 1)
    return torch.from_numpy(features).permute(1, 2, 0)
