"""The layers: qualifier-aware message passing, and a Transformer over a question's members."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from kgplugin.graph.arrays import Ints
from kgplugin.kernels.ragged import HEAD, Bags, attend, compose
from kgplugin.models.stare.neighbourhoods import ALPHA, Neighbourhood
from kgplugin.models.stare.settings import StarESettings
from kgplugin.models.stare.statements import BLANK, Statements, offsets_of

_ROWS = 256


def padded(offsets: Ints) -> Ints:
    """With empty bags up to a round number: torch compiles a bfloat16 product anew for each shape that it meets."""
    return np.pad(offsets, (0, -(len(offsets) - 1) % _ROWS), "edge")


def drop(states: Tensor, rate: float) -> Tensor:
    """Dropout from one random byte a number, several times faster than torch's own on a CPU."""
    if not rate:
        return states
    noise = states.new_empty(states.numel() // 8, dtype=torch.int64).random_(-(2**63), None).view(torch.uint8)
    return states * noise.view(states.shape).float().gt_(256 * rate - 1).div_(1 - rate)


class EncoderLayer(nn.Module):
    """x'(u) = x(u) + tanh(norm(W [F(u), B(u), x(u)] + degrees)), where F and B sum `x(v) * edge vector` over u's edges.

    An edge's vector is `ALPHA z(r) + (1 - ALPHA) W_q sum x(value) * z(name)`, and `*` is the complex product.
    """

    def __init__(self, width: int) -> None:
        super().__init__()
        self.qualifiers, self.roles = nn.Linear(width, width, bias=False), nn.Linear(width, width, bias=False)
        self.neighbours, self.own = nn.Linear(2 * width, width, bias=False), nn.Linear(width, width, bias=False)
        self.degrees = nn.Parameter(torch.zeros(2, width))
        self.norm = nn.LayerNorm(width)
        nn.init.eye_(self.roles.weight)
        nn.init.constant_(self.norm.weight, 0.3)

    def forward(self, states: Tensor, roles: Tensor, around: Neighbourhood) -> tuple[Tensor, Tensor]:
        """From states [inputs, width] and roles [roles, width] to float32 states [entities, width] and new roles."""
        count = len(around.degrees)
        summaries = compose(states, roles, around.qualifiers._replace(offsets=padded(around.qualifiers.offsets)))
        vectors = torch.cat([roles, self.qualifiers(summaries)])
        own, heard = states[:count], compose(states, vectors, around.edges).view(count, -1)
        mixed = torch.as_tensor(around.degrees, device=states.device).log1p() @ self.degrees
        mixed = mixed + self.neighbours(heard) + self.own(own)
        return own + self.norm(mixed.float()).tanh(), self.roles(roles).float()


class DecoderLayer(nn.Module):
    """A pre-norm Transformer layer over runs of tokens."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.project = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width))
        self.merge = nn.Linear(width, width)
        self.feed = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 2 * width), nn.ReLU(inplace=True), nn.Linear(2 * width, width)
        )

    def forward(self, tokens: Tensor, offsets: Ints) -> Tensor:
        tokens = tokens + self.merge(attend(self.project(tokens), offsets)).float()
        return tokens + self.feed(tokens).float()


class Decoder(nn.Module):
    """A token is one member, `x(value) * z(role)` plus a vector for the role. There are no positions to depend on.

    A subject's or object's z(role) also takes in the qualifiers, as an edge's vector does in the encoder.
    """

    def __init__(self, settings: StarESettings) -> None:
        super().__init__()
        width, self._relations = settings.width, settings.relations
        self.qualifiers = nn.Linear(width, width, bias=False)
        self.qualifiers.weight.data = torch.eye(width) * (1 - ALPHA) / ALPHA
        self.marks = nn.Parameter(torch.randn(2 * settings.roles, width) * 0.3)  # of given members, then of blanks
        self.layers = nn.ModuleList(DecoderLayer(width) for _ in range(settings.decoder_layers))
        self.norm = nn.LayerNorm(width)
        self.answer, self.pointer = nn.Linear(width, width), nn.Linear(width, HEAD)
        self.answer.weight.data = torch.eye(width) * 0.2

    def forward(
        self, states: Tensor, roles: Tensor, questions: Statements, row_of: Ints, dropout: float = 0.0
    ) -> tuple[Tensor, Tensor]:
        """Each question's vector [questions, width], and each token's pointer query [tokens and padding, HEAD].

        row_of: int64 [values], each one's row of `states`.
        """
        tokens = drop(self._members(states, roles, questions, row_of), dropout)
        mark = np.resize(questions.role + len(roles) * (questions.value == BLANK), len(tokens))
        tokens = tokens + self.marks.index_select(0, torch.as_tensor(mark, device=tokens.device))
        for layer in self.layers:
            tokens = layer(tokens, questions.offsets)
        tokens = self.norm(tokens)
        index = torch.arange(len(questions.value), device=tokens.device)
        starts = torch.as_tensor(questions.offsets[:-1], device=tokens.device)
        return self.answer(functional.embedding_bag(index, tokens, starts, mode="mean")), self.pointer(tokens)

    def _members(self, states: Tensor, roles: Tensor, questions: Statements, row_of: Ints) -> Tensor:
        """float32 [tokens and padding, width]: zero for a blank."""
        given, main = np.flatnonzero(questions.value != BLANK), questions.role < self._relations

        def bags(bag: Ints, count: int, member: Ints, vector: Ints) -> Bags:
            offsets = padded(offsets_of(bag, count))
            return Bags(offsets, row_of[questions.value[member]], vector, np.ones(len(member), np.float32))

        pair = given[~main[given]]
        summaries = compose(states, roles, bags(questions.owner[pair], len(questions), pair, questions.role[pair]))
        member = np.repeat(given, 1 + main[given])  # a main member goes in with its role, then with the summary
        vector = np.where(np.diff(member, prepend=-1), questions.role[member], len(roles) + questions.owner[member])
        vectors = torch.cat([roles, self.qualifiers(summaries)])
        return compose(states, vectors, bags(member, len(main), member, vector))
