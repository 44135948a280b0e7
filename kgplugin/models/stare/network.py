"""The layers: qualifier-aware message passing, and a Transformer over a question's members."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from kgplugin.graph.arrays import Ints
from kgplugin.kernels.layers import Linear
from kgplugin.kernels.ragged import HEAD, Bags, attend, compose
from kgplugin.models.protocol import Model
from kgplugin.models.stare.cooccurrence import key_count
from kgplugin.models.stare.neighbor_sampler import ALPHA, Neighbourhood
from kgplugin.models.stare.settings import StarESettings
from kgplugin.models.stare.statements import BLANK, Statements, offsets_of

_ROWS = 256


def padded(offsets: Ints) -> Ints:
    """With empty bags up to a round number: torch compiles a bfloat16 product anew for each shape that it meets."""
    return np.pad(offsets, (0, -(len(offsets) - 1) % _ROWS), "edge")


class Dropout:
    """Dropout from one random byte a number, several times faster than torch's own on a CPU."""

    def __init__(self, rate: float, seed: int) -> None:
        self._rate, self._generator = rate, torch.Generator().manual_seed(seed)

    def __call__(self, states: Tensor) -> Tensor:
        if not self._rate:
            return states
        bits = torch.empty(states.numel() // 8, dtype=torch.int64).random_(-(2**63), None, generator=self._generator)
        noise = bits.view(torch.uint8).view(states.shape).to(states.device)
        return states * noise.float().gt_(256 * self._rate - 1).div_(1 - self._rate)


class EncoderLayer(nn.Module):
    """x'(u) = x(u) + tanh(norm(W [F(u), B(u), x(u)] + degrees)), where F and B sum `x(v) * edge vector` over u's edges.

    An edge's vector is `ALPHA z(r) + (1 - ALPHA) W_q sum x(value) * z(name)`, and `*` is the complex product.
    """

    def __init__(self, width: int, generator: torch.Generator) -> None:
        super().__init__()
        self.qualifiers, self.roles = (
            Linear(width, width, generator, bias=False),
            Linear(width, width, generator, bias=False),
        )
        self.neighbours, self.own = (
            Linear(2 * width, width, generator, bias=False),
            Linear(width, width, generator, bias=False),
        )
        self.degrees = nn.Parameter(torch.zeros(2, width))
        self.norm = nn.LayerNorm(width)
        nn.init.eye_(self.roles.weight)
        nn.init.constant_(self.norm.weight, 0.3)

    def forward(self, states: Tensor, roles: Tensor, neighbourhood: Neighbourhood) -> tuple[Tensor, Tensor]:
        """From states [inputs, width] and roles [roles, width] to float32 states [entities, width] and new roles."""
        count = len(neighbourhood.degrees)
        summaries = compose(
            states, roles, neighbourhood.qualifiers._replace(offsets=padded(neighbourhood.qualifiers.offsets))
        )
        vectors = torch.cat([roles, self.qualifiers(summaries)])
        own, heard = states[:count], compose(states, vectors, neighbourhood.edges).view(count, -1)
        mixed = torch.as_tensor(neighbourhood.degrees, device=states.device).log1p() @ self.degrees
        mixed = mixed + self.neighbours(heard) + self.own(own)
        return own + self.norm(mixed.float()).tanh(), self.roles(roles).float()


class DecoderLayer(nn.Module):
    """A pre-norm Transformer layer over runs of tokens."""

    def __init__(self, width: int, generator: torch.Generator) -> None:
        super().__init__()
        self.project = nn.Sequential(nn.LayerNorm(width), Linear(width, 3 * width, generator))
        self.merge = Linear(width, width, generator)
        self.feed = nn.Sequential(
            nn.LayerNorm(width),
            Linear(width, 2 * width, generator),
            nn.ReLU(inplace=True),
            Linear(2 * width, width, generator),
        )

    def forward(self, tokens: Tensor, offsets: Ints) -> Tensor:
        tokens = tokens + self.merge(attend(self.project(tokens), offsets)).float()
        return tokens + self.feed(tokens).float()


class Decoder(nn.Module):
    """A token is one member, `x(value) * z(role)` plus a vector for the role. There are no positions to depend on.

    A subject's or object's z(role) also takes in the qualifiers, as an edge's vector does in the encoder.
    """

    def __init__(self, settings: StarESettings, generator: torch.Generator) -> None:
        super().__init__()
        width, self._relations = settings.width, settings.relations
        self.qualifiers = Linear(width, width, generator, bias=False)
        self.qualifiers.weight.data = torch.eye(width) * (1 - ALPHA) / ALPHA
        # Of given members, then of blanks.
        self.marks = nn.Parameter(torch.randn(2 * settings.roles, width, generator=generator) * 0.3)
        self.layers = nn.ModuleList(DecoderLayer(width, generator) for _ in range(settings.decoder_layers))
        self.norm = nn.LayerNorm(width)
        self.answer, self.pointer = Linear(width, width, generator), Linear(width, HEAD, generator)
        self.answer.weight.data = torch.eye(width) * 0.2

    def forward(
        self, states: Tensor, roles: Tensor, questions: Statements, row_of: Ints, dropout: Dropout | None = None
    ) -> tuple[Tensor, Tensor]:
        """Each question's vector [questions, width], and each token's pointer query [tokens and padding, HEAD].

        row_of: int64 [values], each one's row of `states`.
        """
        tokens = self._members(states, roles, questions, row_of)
        if dropout:
            tokens = dropout(tokens)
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


class StarENetwork(Model):
    """The weights, which the trainer and the predictors share."""

    def __init__(self, settings: StarESettings, seed: int = 0) -> None:
        super().__init__(settings)
        width, generator = settings.width, torch.Generator().manual_seed(seed)
        self.values = nn.Parameter(
            torch.randn(settings.values, width, generator=generator).mul_(0.1), requires_grad=False
        )
        phases = 2 * torch.pi * torch.rand(settings.roles, width // 2, generator=generator)
        phases[1 : settings.relations : 2] = -phases[: settings.relations : 2]  # an inverse starts as the conjugate
        self.roles = nn.Parameter(torch.cat([phases.cos(), phases.sin()], 1))
        self.encoder = nn.ModuleList(
            EncoderLayer(width, generator) for _ in range(settings.encoder_layers * settings.encoder)
        )
        self.decoder = Decoder(settings, generator)
        self.keys = nn.Parameter(torch.zeros(key_count(settings) * settings.pointers, HEAD))
        # The values and roles that had a statement to learn from.
        self.learned_values = nn.Buffer(torch.zeros(settings.values, dtype=torch.bool))
        self.learned_roles = nn.Buffer(torch.zeros(settings.roles, dtype=torch.bool))
