"""The time of one projection: `python -m benchmarks.projection_speed [--device cuda] [GRAPH...]`. Needs no Neo4j."""

import statistics
import time
from collections.abc import Callable, Iterator
from functools import partial
from importlib.util import find_spec

import click
import numpy as np
import torch
from torch import Tensor, nn

from benchmarks.query_sets import DATA, read_query_set
from kgplugin.graph.files import read_graph
from kgplugin.graph.graph import Graph
from kgplugin.graph.tensors import choose_device
from kgplugin.graph.vocabulary import Alignment
from kgplugin.kernels import operations, reference
from kgplugin.kernels.edges import VARIANCE_FLOOR, Aggregation, Edges, Messages, Update
from kgplugin.kernels.layers import Layer, ReadOut
from kgplugin.models.gnn_qe import GnnQe
from kgplugin.models.ultra import Ultra

GRAPHS = ("fb15k-237-queries", "nell995-betae", "wn18rr")
Aggregate = Callable[[Edges, Messages, Aggregation], Tensor]
Propagate = Callable[[Edges, Messages, Update, Aggregation], Tensor]


class PaperNetwork(nn.Module):
    """GNN-QE's projection as published: four PNA layers of width 32 over the whole graph."""

    def __init__(self, relations: int, width: int = 32, depth: int = 4) -> None:
        super().__init__()
        generator = torch.Generator()
        self.queries = nn.Embedding(relations, width)
        self.vectors = nn.ModuleList(nn.Linear(width, relations * width) for _ in range(depth))
        self.layers = [Layer(width, "pna", generator) for _ in range(depth)]
        self.owned = nn.ModuleList(self.layers)
        self.read_out = ReadOut(width, 2 * width, generator)

    def forward(self, propagate: Propagate, edges: Edges, sets: Tensor, relations: Tensor) -> Tensor:
        query = self.queries(relations)
        states = sets[..., None] * query[:, None]
        for vectors, layer in zip(self.vectors, self.layers, strict=True):
            messages = Messages(states, vectors(query).unflatten(1, (edges.num_relations, -1)), sets, query)
            states = propagate(edges, messages, layer.update, "pna")
        return self.read_out(states, query)


def on_torch_scatter(edges: Edges, messages: Messages, aggregation: Aggregation) -> Tensor:
    from torch_scatter import segment_csr

    _, sender, relation, _ = edges.listed[0]
    sent = messages.states[:, sender] * messages.vectors[:, relation]
    reduce = partial(segment_csr, indptr=edges.offsets)
    reduced = reduce(sent), reduce(sent.square()), reduce(sent, reduce="max"), reduce(sent, reduce="min")
    return pna_bags(edges, messages, *reduced)


def pna_bags(
    edges: Edges, messages: Messages, sums: Tensor, squares: Tensor, largest: Tensor, smallest: Tensor
) -> Tensor:
    """The rest of an aggregation, after a peer has reduced each node's edges to [batch, nodes, width]."""
    boundary, size = messages.seeds[..., None] * messages.query[:, None], edges.bag_size[..., None]
    mean, squares, isolated = (sums + boundary) / size, (squares + boundary.square()) / size, size == 1
    largest, smallest = (boundary.where(isolated, it) for it in (largest.maximum(boundary), smallest.minimum(boundary)))
    return torch.cat([mean, largest, smallest, (squares - mean.square()).clamp(min=VARIANCE_FLOOR).sqrt()], 2)


def in_plain_layer(
    aggregate: Aggregate, edges: Edges, messages: Messages, update: Update, aggregation: Aggregation
) -> Tensor:
    return reference.apply_update(edges, messages.states, aggregate(edges, messages, aggregation), update, aggregation)


def milliseconds(work: Callable[[], object], seconds: float = 0.5) -> float:
    """The median of at least three runs after a warm-up: in CPU time on one CPU thread, else by the clock."""
    on_gpu = torch.cuda.is_initialized()
    clock = time.process_time if torch.get_num_threads() == 1 and not on_gpu else time.perf_counter
    times: list[float] = []
    while len(times) < 4 or sum(times[1:]) < seconds:
        began = clock()
        work()
        if on_gpu:
            torch.cuda.synchronize()
        times.append(clock() - began)
    return 1000 * statistics.median(times[1:])


def training_graph(name: str) -> Graph:
    return read_graph(DATA / name / "train.txt.gz") if name == "wn18rr" else read_query_set(name).train


def sample_hops(graph: Graph, count: int, device: torch.device) -> tuple[Tensor, Tensor]:
    """The sources, as sets, and the relations of random edges."""
    adjacency = graph.adjacency
    edges = np.random.default_rng(0).integers(len(adjacency), size=count)
    sources, relations = (
        torch.tensor(ids[edges], device=device).long() for ids in (adjacency.source, adjacency.relation)
    )
    return nn.functional.one_hot(sources, graph.num_entities).float(), relations


def paper_passes(
    graph: Graph, device: torch.device, batch: int
) -> tuple[Callable[[Propagate], Tensor], Callable[[Propagate], None]]:
    """The paper's network on one batch, with the given kernel: forward, and forward and backward."""
    sets, relations = sample_hops(graph, batch, device)
    edges, network = Edges.of(graph.adjacency).to(device), PaperNetwork(graph.num_relations).to(device)

    def train(propagate: Propagate) -> None:
        network.zero_grad()
        network(propagate, edges, sets, relations).sum().backward()

    return torch.no_grad()(lambda propagate: network(propagate, edges, sets, relations)), train


def measure(graph: Graph, device: torch.device) -> Iterator[tuple[str, float]]:
    """What was timed, and its milliseconds a query."""
    forward, train = paper_passes(graph, device, 1)
    peers = {"torch-scatter": partial(in_plain_layer, on_torch_scatter)} if find_spec("torch_scatter") else {}
    for name, propagate in ({"fused": operations.propagate, "scatter_reduce": reference.propagate} | peers).items():
        yield f"paper's network, {name}, forward", milliseconds(partial(forward, propagate))
        yield f"paper's network, {name}, forward and backward", milliseconds(partial(train, propagate))

    sets, relations = sample_hops(graph, 16, device)
    model = GnnQe.create(graph, 600, {}).to(device)
    yield "gnn-qe, training", milliseconds(partial(model.trainer(graph, 0).step, 0)) / model.settings.batch_size
    ultra = Ultra.create(graph, 0, {"weights": str(DATA / "ultra" / "ultraquery.pth")}).to(device)
    for each in (model, ultra):
        predictor = each.bind(graph, Alignment.identity(graph))
        for batch in (1, 16):
            project = partial(predictor.project, sets[:batch], relations[:batch])
            yield f"{each.method}, batch of {batch}", milliseconds(project) / batch


@click.command()
@click.argument("graphs", nargs=-1, type=click.Choice(GRAPHS))
@click.option("--device", default="cpu")
def main(graphs: tuple[str, ...], device: str) -> None:
    for name in graphs or GRAPHS:
        for what, taken in measure(training_graph(name), choose_device(device)):
            click.echo(f"{name:18} {what:58} {taken:8.1f} ms")


if __name__ == "__main__":
    main()
