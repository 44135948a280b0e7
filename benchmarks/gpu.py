"""GNN-QE's speed and accuracy on a GPU: `python -m benchmarks.gpu [--authors CHECKOUT]`. Needs no Neo4j."""

import sys
from collections.abc import Callable
from functools import partial
from importlib import import_module
from pathlib import Path
from types import ModuleType

import click
import torch
from torch import Tensor

from benchmarks.network_accuracy import train_and_judge
from benchmarks.projection_speed import (
    GRAPHS,
    Aggregate,
    Propagate,
    in_plain_layer,
    milliseconds,
    paper_passes,
    pna_bags,
    training_graph,
)
from kgplugin.errors import InputError
from kgplugin.graph.derived import derived
from kgplugin.graph.graph import Graph
from kgplugin.graph.tensors import choose_device
from kgplugin.kernels import operations, reference
from kgplugin.kernels.edges import Aggregation, Edges, Messages


def authors_kernel(checkout: Path) -> Aggregate:
    if not (checkout / "ultra" / "rspmm").is_dir():
        raise click.BadParameter(f"{checkout} is not a checkout of DeepGraphLearning/ULTRA.", param_hint="--authors")
    sys.path.append(str(checkout))
    return partial(_on_rspmm, import_module("ultra.rspmm.rspmm"))


@derived
def _sorted(edges: Edges) -> tuple[Tensor, ...]:
    """Their wrapper sorts the edges at every call. That is done once here, so that only their kernel is timed."""
    receiver, sender, relation, weight = edges.listed[0]
    order = (receiver * edges.num_nodes + sender).argsort()
    return torch.stack([receiver, sender])[:, order], relation[order], weight[order]


def _on_rspmm(rspmm: ModuleType, edges: Edges, messages: Messages, _: Aggregation) -> Tensor:
    """Their kernel knows no batch, so the queries lie side by side in its columns."""
    add, top, bottom = (
        partial(getattr(rspmm, f"RSPMM{name}MulFunction").apply, *_sorted(edges)) for name in ("Add", "Max", "Min")
    )
    operands = [tensor.transpose(0, 1).flatten(1) for tensor in (messages.vectors, messages.states)]
    reduced = add(*operands), add(*(tensor.square() for tensor in operands)), top(*operands), bottom(*operands)
    batched = (columns.unflatten(1, (len(messages.states), -1)).transpose(0, 1) for columns in reduced)
    return pna_bags(edges, messages, *batched)


def passes(graph: Graph, device: torch.device, batch: int) -> dict[str, Callable[[Aggregate], object]]:
    """One aggregation of random states, and the paper's network."""
    forward, train = paper_passes(graph, device, batch)
    edges, shapes = Edges.of(graph.adjacency).to(device), (graph.num_entities, graph.num_relations, 1)
    states, vectors, query = (torch.randn(batch, size, 32, device=device, requires_grad=True) for size in shapes)
    messages = Messages(states, vectors, torch.zeros(states.shape[:2], device=device), query[:, 0])
    direction = torch.randn(*states.shape[:2], 128, device=device)

    def layers(aggregate: Aggregate) -> Propagate:
        return operations.propagate if aggregate is operations.aggregate else partial(in_plain_layer, aggregate)

    return {
        "kernel, forward": torch.no_grad()(lambda aggregate: aggregate(edges, messages, "pna")),
        "kernel, both": lambda aggregate: torch.autograd.grad(
            aggregate(edges, messages, "pna"), (states, vectors), direction
        )[0],
        "network, forward": lambda aggregate: forward(layers(aggregate)),
        "network, both": lambda aggregate: train(layers(aggregate)),
    }


def compare_speeds(name: str, peers: dict[str, Aggregate], device: torch.device, batch: int) -> None:
    for what, run in passes(training_graph(name), device, batch).items():
        result, ours = run(operations.aggregate), milliseconds(partial(run, operations.aggregate), 0.2)
        line = f"{name:18} {batch:3} {what:17} {ours:7.2f} ms"
        for peer, aggregate in peers.items():
            line += f" | {peer} {milliseconds(partial(run, aggregate), 0.2) / ours:5.1f}x"
            if isinstance(result, Tensor):
                line += f", error {(run(aggregate) - result).norm() / result.norm():.0e}"
        click.echo(line)


@click.command()
@click.argument("graphs", nargs=-1, type=click.Choice(GRAPHS))
@click.option("--device", "device_name", default="cuda")
@click.option("--authors", type=click.Path(path_type=Path), help="A checkout of DeepGraphLearning/ULTRA, to import.")
@click.option(
    "--batch", "batches", type=click.IntRange(1), multiple=True, default=[1, 16], help="Queries in each timed pass."
)
@click.option("--minutes", default=8.0, help="Of training on NELL995. With 0 there is none.")
@click.option("--per-shape", type=click.IntRange(1), default=500, help="Test queries.")
def main(
    graphs: tuple[str, ...],
    device_name: str,
    authors: Path | None,
    batches: tuple[int, ...],
    minutes: float,
    per_shape: int,
) -> None:
    try:
        device = choose_device(device_name)
    except InputError as error:
        raise click.ClickException(str(error)) from None
    peers = {"scatter_reduce": reference.aggregate} | ({"authors' kernel": authors_kernel(authors)} if authors else {})
    click.echo(f"{torch.cuda.get_device_name(device) if device.type == 'cuda' else device}, torch {torch.__version__}")
    for name in graphs or GRAPHS:
        for batch in batches:
            compare_speeds(name, peers, device, batch)
    if not authors:
        click.echo("The authors' kernel was not timed: that needs --authors.")
    if not minutes:
        return
    rows = train_and_judge("nell995-betae", "gnn-qe", minutes, {}, per_shape, device)
    positive, negated = (100 * rows[mean]["mrr"] for mean in ("avg_p", "avg_n"))
    click.echo(f"gnn-qe on NELL995, MRR without / with negation: {positive:.1f} / {negated:.1f} (paper: 28.9 / 9.7)")


if __name__ == "__main__":
    main()
