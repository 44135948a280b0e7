"""PyKEEN beside `auto`, in CPU seconds: `python -m benchmarks.versus_pykeen codex-s`.

PyKEEN trains with inverse triples and a full softmax, its most accurate recipe for the time. Both are ranked by our
evaluator on the same test edges. Then `auto` gets doubling budgets until it matches, and both complete the graph.
"""

import copy
import time
from collections.abc import Sequence

import click
import numpy as np
import torch
from pykeen.models import model_resolver
from pykeen.predict import predict_all
from pykeen.training import LCWATrainingLoop, TrainingCallback
from pykeen.triples import CoreTriplesFactory
from torch import Tensor

from benchmarks.auto import read_split
from kgplugin.budget import Allowance
from kgplugin.clock import clock
from kgplugin.evaluation.link_ranking import rank_links
from kgplugin.evaluation.ranking import Questions, rank_questions
from kgplugin.evaluation.ranks import ranking_metrics
from kgplugin.graph.graph import Graph
from kgplugin.graph.qualifiers import QualifierSet
from kgplugin.inference.scorer import LinkScorer
from kgplugin.models.protocol import Predictor
from kgplugin.training import api

_WIDTH = 256  # real numbers an entity


class TimeIsUp(Exception):
    pass


class Deadline(TrainingCallback):
    def __init__(self, seconds: float) -> None:
        super().__init__()
        self._end = time.process_time() + seconds

    def post_batch(self, *_: object, **__: object) -> None:
        if time.process_time() > self._end:
            raise TimeIsUp


class Peer(Predictor):
    """A PyKEEN model that has our directed relations for its own."""

    def __init__(self, graph: Graph, name: str, width: int) -> None:
        self.graph, self.device, self.scorable = graph, torch.device("cpu"), graph.adjacency.degree > 0
        edges = graph.adjacency
        triples = torch.tensor(np.stack([edges.source, edges.relation, edges.target], 1)).long()
        self.triples = CoreTriplesFactory(triples, graph.num_entities, graph.num_relations)
        shape = {"embedding_dim": width // 2 if name == "ComplEx" else width}
        small = {"entity_initializer": "xavier_normal", "relation_initializer": "xavier_normal", "regularizer": None}
        own = {"ComplEx": small, "DistMult": small | {"entity_constrainer": None}, "TuckER": {"relation_dim": 32}}
        self.model = model_resolver.make(
            name, shape | own[name], triples_factory=self.triples, loss="crossentropy", random_seed=0
        )

    def train(self, seconds: float, learning_rate: float) -> None:
        optimizer = torch.optim.Adam(self.model.parameters(), learning_rate)
        loop = LCWATrainingLoop(
            model=self.model, triples_factory=self.triples, optimizer=optimizer, automatic_memory_optimization=False
        )
        try:
            loop.train(self.triples, 10**6, 512, label_smoothing=0.1, use_tqdm=False, callbacks=Deadline(seconds))
        except TimeIsUp:
            self.model.eval()

    def score(self, sources: Tensor, relations: Tensor, qualifiers: Sequence[QualifierSet] | None = None) -> Tensor:
        return self.model.score_t(torch.stack([sources, relations], 1))


def sample_questions(held_out: Graph, known: Graph, count: int) -> Questions:
    """Both directions of random statements."""
    chosen = np.random.default_rng(0).permutation(held_out.num_statements)[: count // 2]
    return Questions.of(held_out.select(chosen), known)


def completion_seconds(scorer: LinkScorer, sample: int = 3000) -> tuple[float, int]:
    """Extrapolated from a sample of the (source, type) pairs; and their number."""
    began = time.process_time()
    forward = range(0, scorer.graph.num_relations, 2)
    pairs = np.array([(source, r) for r in forward for source in scorer.plausible_sources(r).tolist()])
    listed = time.process_time()
    chosen = pairs[np.sort(np.random.default_rng(0).permutation(len(pairs))[:sample])]
    scorer.propose(chosen[:, 0], chosen[:, 1], top_k=10)
    return listed - began + (time.process_time() - listed) * len(pairs) / len(chosen), len(pairs)


def peer_completion_seconds(graph: Graph, name: str, width: int) -> float:
    """`predict_all` scores every pair of entities for each type, so one type is timed."""
    triples = CoreTriplesFactory(torch.zeros(1, 3, dtype=torch.int64), graph.num_entities, 1)
    model = model_resolver.make(name, triples_factory=triples, embedding_dim=width // 2, random_seed=0)
    began = time.process_time()
    predict_all(model=model, k=10_000, batch_size=256)
    return (time.process_time() - began) * len(graph.types)


@click.command()
@click.argument("name")
@click.option("--peer", "peers", multiple=True, default=["ComplEx", "DistMult", "TuckER"])
@click.option("--minutes", default=10.0, help="Of CPU time, for each of PyKEEN's models.")
@click.option("--learning-rate", default=0.003)
@click.option("--at-least", default=0.0, help="A published MRR that `auto` must also reach.")
@click.option("--rankings", default=8000)
@click.option("--complete", is_flag=True, help="Also time the completion of the whole graph.")
def main(
    name: str,
    peers: tuple[str, ...],
    minutes: float,
    learning_rate: float,
    at_least: float,
    rankings: int,
    complete: bool,
) -> None:
    split = read_split(name)
    clock.source = time.process_time
    valid = sample_questions(split.valid, split.train_and_valid, 1000)
    test = sample_questions(split.test, split.graph, rankings)

    def mrr(peer: Peer, questions: Questions) -> float:
        return ranking_metrics(rank_questions(peer, questions))["mrr"]

    checkpoints = []
    for peer_name in peers:
        peer = Peer(split.train, peer_name, _WIDTH)
        for share in np.diff([0, 0.05, 0.1, 0.2, 0.4, 0.7, 1]):
            peer.train(60 * minutes * share, learning_rate)
            checkpoints.append((mrr(peer, valid), copy.deepcopy(peer)))
            click.echo(f"PyKEEN {peer_name}: validation {checkpoints[-1][0]:.4f}")
    target = mrr(max(checkpoints, key=lambda checkpoint: checkpoint[0])[1], test)
    for seconds in 15, 30, 60, 120:
        model = api.train(split, minutes=seconds / 60)
        reached = ranking_metrics(rank_links(model.bind(split.train), test, Allowance()))["mrr"]
        click.echo(f"auto: test {reached:.4f} in {model.record.seconds:.1f} s, against PyKEEN's best {target:.4f}")
        if reached >= max(target, at_least):
            break
    if complete:
        ours = api.train(split, method="complex", minutes=0.1, settings={"rank": _WIDTH // 2})
        for title, trained in ("complex", ours), ("auto", model):
            taken, pairs = completion_seconds(trained.bind(split.train))
            click.echo(f"{title} completes the graph in {taken:.0f} s: {pairs:,} (source, type) pairs")
        click.echo(f"PyKEEN's ComplEx takes {peer_completion_seconds(split.train, 'ComplEx', _WIDTH):.0f} s")


if __name__ == "__main__":
    main()
