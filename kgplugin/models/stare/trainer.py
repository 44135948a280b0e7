"""One step hides a batch of statements from the encoder and the pointers, and asks for their members.

The answers compete in one softmax over the batch's own values and a few drawn at random, corrected for each one's
chance to be there. Only those values and their neighbours are encoded and updated.
"""

from collections.abc import Iterator, Mapping

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from kgplugin.graph.arrays import Floats, Ints
from kgplugin.graph.graph import Graph
from kgplugin.kernels.precision import fastest_dtype
from kgplugin.kernels.ragged import point
from kgplugin.memory import fitting_batch
from kgplugin.models.adagrad import adagrad
from kgplugin.models.protocol import Trainer
from kgplugin.models.stare.index import index_of
from kgplugin.models.stare.neighbor_sampler import Neighbourhood
from kgplugin.models.stare.network import Dropout, StarENetwork
from kgplugin.models.stare.ordering import Ordering
from kgplugin.models.stare.statements import BLANK, Numbering, Statements

_WARM_UP_STEPS = 20
# Times the learning rate: for the tables of roles, and for Adagrad on the values.
_TABLE_LR_SCALE, _VALUE_LR_SCALE = 6, 40
_MOST_NEIGHBOURS = 8  # on each side of an entity
_RANDOM_CANDIDATES = 256
_THINNED = 0.1  # of the questions lose some qualifiers, as a user's questions do
_RARE = 5  # a value with this many statements loses its own vector in every second step


class StarETrainer(Trainer):
    fewest_steps = 1000  # what follows only from two members together takes that long to learn, on any graph

    def __init__(self, model: StarENetwork, graph: Graph, numbering: Numbering, seed: int) -> None:
        self._model, self._settings, self._random = model, model.settings, np.random.default_rng(seed)
        self._index = index_of(graph, numbering, model.settings)
        self._dropout = Dropout(model.settings.dropout, seed)
        self._statements = self._index.statements
        self._uses = np.bincount(self._statements.value, minlength=model.settings.values)
        wanted = min(model.settings.batch_size, len(self._statements))
        # A statement brings about three questions, three candidates, and those candidates' neighbours.
        each = 48 * (3 * wanted + _RANDOM_CANDIDATES) + 2400 * model.settings.width
        self._size = fitting_batch(wanted, each, model.values.device)
        self._batches, self._steps = self._draw_batches(), 0
        # The schedule ignores free memory, since every process of a training must follow the same one.
        self._most_steps = max(model.settings.passes * len(self._statements) // wanted, self.fewest_steps)
        self._ordering = Ordering(graph.qualifiers.literals, model.settings.entities, model.values.device)
        self._pooled_uses = self._ordering.pooled(self._uses)
        self._squares = torch.ones_like(model.values)
        tables = [model.roles, model.decoder.marks, model.keys]
        others = [p for p in model.parameters() if p.requires_grad and all(p is not table for table in tables)]
        groups = [{"params": tables, "lr_scale": _TABLE_LR_SCALE}, {"params": others, "lr_scale": 1}]
        self.optimizers = [torch.optim.AdamW(groups, betas=(0.9, 0.99), fused=model.values.is_cpu or None)]

    def step(self, elapsed: float) -> float:
        model, hidden = self._model, next(self._batches)
        questions, answers = self._mask_members(hidden)
        candidates, log_chances = self._candidates(hidden)
        column_of = np.full(self._settings.values, -1)
        column_of[candidates] = np.arange(len(candidates))
        inputs, neighbourhoods = self._sample_neighbourhoods(candidates, hidden)
        rows = torch.as_tensor(inputs, device=model.values.device)
        vectors = model.values.index_select(0, rows).requires_grad_()

        with torch.autocast("cpu", enabled=fastest_dtype() == torch.bfloat16):
            # A rare value's vector would learn its few statements by heart, leaving the rest of the model no work.
            kept = self._random.random(len(inputs)) > _RARE / (_RARE + self._pooled_uses[inputs])
            states, roles = vectors * vectors.new_tensor(kept)[:, None], model.roles
            for layer, neighbourhood in zip(model.encoder, neighbourhoods, strict=True):
                states, roles = layer(states, roles, neighbourhood)
            wanted, queries = model.decoder(states, roles, questions, column_of, self._dropout)
            logits = functional.linear(wanted, self._dropout(states), -vectors.new_tensor(log_chances)).float()
        if self._settings.pointers:
            logits = point(logits, queries, model.keys, self._index.cooccurrence.pointers(questions, column_of, hidden))
        model.zero_grad()
        loss = _backpropagate(logits, rows.new_tensor(column_of[answers]))
        assert vectors.grad is not None
        with self._ordering.shared(model.values.data):
            self._update(rows, vectors.grad, elapsed)
        return loss

    def state(self) -> dict[str, Tensor]:
        return super().state() | {"squares": self._squares}

    def load_state(self, state: Mapping[str, Tensor]) -> None:
        self._squares.copy_(state["squares"])
        super().load_state({name: value for name, value in state.items() if name != "squares"})

    def _draw_batches(self) -> Iterator[Ints]:
        while True:
            order = self._random.permutation(len(self._statements))
            for start in range(0, len(order) - self._size + 1, self._size):
                yield order[start : start + self._size]

    def _mask_members(self, batch: Ints) -> tuple[Statements, Ints]:
        """Questions for every subject and object and for some qualifier values, and their answers."""
        statements, random = self._statements, self._random
        start, stop = statements.offsets[batch], statements.offsets[batch + 1]
        qualified = np.flatnonzero(stop > start + 2)[: (len(batch) + 1) // 2]
        asked = np.concatenate([start, start + 1, random.integers(start[qualified] + 2, stop[qualified])])
        asked = np.resize(asked, len(asked) + -len(asked) % 32)  # few distinct shapes: see `padded`
        owner, member = statements.members_of(statements.owner[asked])
        blank, main = member == asked[owner], statements.role[member] < self._settings.relations
        thinning = np.where(random.random(len(asked)) < _THINNED, random.random(len(asked)), 0)
        kept = blank | main | (random.random(len(member)) >= thinning[owner])
        value = np.where(blank, BLANK, statements.value[member])
        return Statements(owner[kept], statements.role[member[kept]], value[kept]), statements.value[asked]

    def _candidates(self, batch: Ints) -> tuple[Ints, Floats]:
        """The batch's values and random others up to a round number, with the log of each one's chance to be listed."""
        statements, outside = self._statements, self._uses > 0
        own = np.unique(statements.value[statements.members_of(batch)[1]])
        outside[own] = False
        others = np.flatnonzero(outside)
        drawn = self._random.choice(others, min(_RANDOM_CANDIDATES + -len(own) % 128, len(others)), replace=False)
        candidates = np.concatenate([own, drawn])
        not_in_batch = (1 - len(batch) / len(statements)) ** self._uses[candidates]
        return candidates, np.log1p(-not_in_batch * (len(others) - len(drawn)) / max(len(others), 1))

    def _sample_neighbourhoods(self, values: Ints, hidden: Ints) -> tuple[Ints, list[Neighbourhood]]:
        """The values that the encoder reads to encode these, and what each layer reads, from the first."""
        neighbourhoods: list[Neighbourhood] = []
        for _ in self._model.encoder:
            neighbourhoods.insert(
                0, self._index.neighbor_sampler.sample(values, hidden, _MOST_NEIGHBOURS, self._random)
            )
            values = neighbourhoods[0].inputs
        return values, neighbourhoods

    def _update(self, rows: Tensor, gradients: Tensor, elapsed: float) -> None:
        self._steps += 1
        self.finished = self._steps >= self._most_steps
        left = max(1 - max(elapsed, self._steps / self._most_steps), 0.0)
        rate = self._settings.learning_rate * min(self._steps / _WARM_UP_STEPS, 1.0, 0.01 + 1.5 * left)
        for group in self.optimizers[0].param_groups:
            group["lr"] = rate * group["lr_scale"]
        self.optimizers[0].step()
        adagrad(self._model.values.data, self._squares, rows, gradients, rate * _VALUE_LR_SCALE)


def _backpropagate(logits: Tensor, answers: Tensor) -> float:
    """The gradient of the summed cross-entropy, in fewer passes over the logits than autograd's. Returns the mean."""
    errors, at = logits.detach().softmax(1), (torch.arange(len(answers), device=answers.device), answers)
    loss = -errors[at].clamp(min=1e-30).log().mean().item()
    errors[at] -= 1
    logits.backward(errors)
    return loss
