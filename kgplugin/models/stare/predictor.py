"""StarE bound to a graph, which it encodes once."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from kgplugin.graph.arrays import Ints, Mask, find_sorted
from kgplugin.graph.graph import Graph
from kgplugin.graph.qualifiers import QualifierSet
from kgplugin.graph.relations import directed, inverse
from kgplugin.kernels.ragged import point
from kgplugin.models.protocol import Predictor, QualifierScorer
from kgplugin.models.stare.index import index_of
from kgplugin.models.stare.network import StarENetwork
from kgplugin.models.stare.statements import BLANK, Numbering, Statements

_ENCODED_AT_ONCE = 2**14
_NOTHING = np.empty(0, np.int64)


class StarEPredictor(Predictor):
    @torch.no_grad()
    def __init__(self, model: StarENetwork, graph: Graph, numbering: Numbering) -> None:
        self.graph, self.device = graph, model.values.device
        self.uses_qualifiers = bool(model.learned_roles[model.settings.relations :].any())
        self._model, self._numbering, self._index = model, numbering, index_of(graph, numbering, model.settings)
        known = numbering.values >= 0
        self.scorable = known[: graph.num_entities]
        self._unknown = self._tensor(np.flatnonzero(~known))
        self._column_of = np.full(model.settings.values, -1)
        self._column_of[numbering.values[known]] = np.flatnonzero(known)
        states, self._roles = self._encode()
        self._states = states[self._tensor(numbering.values)]  # [entities + literals, width], in the graph's order

    def score(self, sources: Tensor, relations: Tensor, qualifiers: Sequence[QualifierSet] | None = None) -> Tensor:
        source, relation = sources.cpu().numpy(), relations.cpu().numpy()
        roles, values = np.stack([relation, inverse(relation)], 1), np.stack([source, np.full_like(source, BLANK)], 1)
        given = [(row, name, value) for row, pairs in enumerate(qualifiers or ()) for name, value in pairs]
        scores = self._answer(roles, values, np.array(given, np.int64).reshape(-1, 3).T, _NOTHING)
        return scores[:, : self.graph.num_entities].contiguous()

    @property
    def qualifier_scorer(self) -> QualifierScorer | None:
        return self if self.uses_qualifiers else None

    def score_values(self, statements: Ints, names: Ints) -> Tensor:
        graph, entries = self.graph, self.graph.qualifiers.select(statements)
        forward = directed(graph.type[statements])
        roles = np.stack([forward, inverse(forward), graph.num_relations + names], 1)
        values = np.stack([graph.head[statements], graph.tail[statements], np.full_like(forward, BLANK)], 1)
        # As in training, a statement does not point to its own members.
        hidden = np.unique(find_sorted(self._index.origin, statements))
        scores = self._answer(
            roles, values, np.stack([entries.statement, entries.name, entries.value]), hidden[hidden >= 0]
        )
        allowed = np.stack([self._allowed_values(name) for name in names.tolist()])
        return scores.masked_fill_(self._tensor(~allowed), -torch.inf)

    def unknown_qualifiers(self, qualifiers: QualifierSet) -> QualifierSet:
        names, values = self._numbering.roles[self.graph.num_relations :], self._numbering.values
        return tuple((name, value) for name, value in qualifiers if names[name] < 0 or values[value] < 0)

    def _allowed_values(self, name: int) -> Mask:
        """bool [entities + literals]: the qualifier's own literals, and every entity if it has ever named one."""
        entries, allowed = self.graph.qualifiers, np.zeros(len(self._states), bool)
        allowed[entries.value[entries.name == name]] = True
        allowed[: self.graph.num_entities] = allowed[: self.graph.num_entities].any()
        return allowed

    @torch.no_grad()
    def _answer(self, roles: Ints, values: Ints, qualifiers: Ints, hidden: Ints) -> Tensor:
        """Logits [batch, entities + literals]. Ids are the graph's, and qualifiers that the model lacks are left out.

        roles, values: [batch, members], those that a question needs. qualifiers: [3, any]: row, name, value.
        """
        owner = np.concatenate([np.repeat(np.arange(len(roles)), roles.shape[1]), qualifiers[0]])
        role = self._numbering.roles[np.concatenate([roles.ravel(), self.graph.num_relations + qualifiers[1]])]
        value = np.concatenate([values.ravel(), qualifiers[2]])
        blank, value = value == BLANK, self._numbering.values[value]
        known = (role >= 0) & (blank | (value >= 0))
        answerable = known[: roles.size].reshape(roles.shape).all(1)
        if not answerable.any():
            return self._states.new_full((len(roles), len(self._states)), -torch.inf)
        kept = known & answerable[owner]
        logits = self._decode(Statements.sorted(owner[kept], role[kept], np.where(blank, BLANK, value)[kept]), hidden)
        if answerable.all():
            return logits
        return logits.new_full((len(roles), logits.shape[1]), -torch.inf).index_put_(
            (self._tensor(answerable),), logits
        )

    def _decode(self, questions: Statements, hidden: Ints) -> Tensor:
        wanted, queries = self._model.decoder(self._states, self._roles, questions, self._column_of)
        logits = wanted @ self._states.T
        if self._model.settings.pointers:
            pointers = self._index.cooccurrence.pointers(questions, self._column_of, hidden)
            logits = point(logits, queries, self._model.keys, pointers)
        return logits.index_fill_(1, self._unknown, -torch.inf)

    def _encode(self) -> tuple[Tensor, Tensor]:
        """The states of all the model's values, and its role vectors."""
        states, roles = self._model.values.data, self._model.roles.data
        for layer in self._model.encoder:
            parts = []
            for start in range(0, len(states), _ENCODED_AT_ONCE):
                values = np.arange(start, min(start + _ENCODED_AT_ONCE, len(states)))
                neighbourhood = self._index.neighbor_sampler.sample(values, _NOTHING)
                parts.append(layer(states[self._tensor(neighbourhood.inputs)], roles, neighbourhood))
            states, roles = torch.cat([encoded for encoded, _ in parts]), parts[0][1]
        return states, roles

    def _tensor(self, array: Ints | Mask) -> Tensor:
        return torch.as_tensor(array, device=self.device)
