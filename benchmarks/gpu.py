"""GNN-QE's speed and accuracy on a GPU: `python -m benchmarks.gpu [--authors CHECKOUT]`. Needs no Neo4j."""

import sys
from collections.abc import Callable
from functools import partial
from importlib import import_module
from pathlib import Path

import click
import torch
from torch import Tensor

from benchmarks.network_accuracy import train_and_judge
from benchmarks.projection_speed import GRAPHS, Propagate, finish_pna, milliseconds, paper_passes, training_graph
from kgplugin.errors import InputError
from kgplugin.graph.tensors import choose_device
from kgplugin.kernels import operations, reference
from kgplugin.kernels.edges import Aggregation, Edges, Messages, Update


def authors_kernel(checkout: Path) -> Propagate:
    if not (checkout / "ultra" / "rspmm").is_dir():
        raise click.BadParameter(f"{checkout} is not a checkout of DeepGraphLearning/ULTRA.", param_hint="--authors")
    sys.path.append(str(checkout))
    return partial(_on_rspmm, import_module("ultra.rspmm").generalized_rspmm)


def _on_rspmm(rspmm: Callable[..., Tensor], edges: Edges, messages: Messages, update: Update, _: Aggregation) -> Tensor:
    """Their kernel knows no batch, so the queries lie side by side in its columns."""
    receiver, sender, relation, weight = edges.listed[0]
    reduce = partial(rspmm, torch.stack([receiver, sender]), relation, weight)
    operands = [tensor.transpose(0, 1).flatten(1) for tensor in (messages.vectors, messages.states)]
    squared = [tensor.square() for tensor in operands]
    reduced = reduce(*operands), reduce(*squared), reduce(*operands, sum="max"), reduce(*operands, sum="min")
    batched = (columns.unflatten(1, (len(messages.states), -1)).transpose(0, 1) for columns in reduced)
    return finish_pna(edges, messages, update, *batched)


def compare_speeds(name: str, peers: dict[str, Propagate], device: torch.device, batch: int) -> None:
    forward, train = paper_passes(training_graph(name), device, batch)
    logits, ours = forward(operations.propagate), milliseconds(partial(train, operations.propagate)) / batch
    click.echo(f"{name:18} {'ours':16} {ours:9.2f} ms")
    for peer, propagate in peers.items():
        gap, theirs = (forward(propagate) - logits).abs().max(), milliseconds(partial(train, propagate)) / batch
        click.echo(f"{name:18} {peer:16} {theirs:9.2f} ms {theirs / ours:6.1f}x   logits differ by {gap:.0e}")


@click.command()
@click.argument("graphs", nargs=-1, type=click.Choice(GRAPHS))
@click.option("--device", "device_name", default="cuda")
@click.option("--authors", type=click.Path(path_type=Path), help="A checkout of DeepGraphLearning/ULTRA, to import.")
@click.option("--batch", type=click.IntRange(1), default=4, help="Queries in each timed pass.")
@click.option("--minutes", default=8.0, help="Of training on NELL995.")
@click.option("--per-shape", type=click.IntRange(1), default=500, help="Test queries.")
def main(
    graphs: tuple[str, ...], device_name: str, authors: Path | None, batch: int, minutes: float, per_shape: int
) -> None:
    try:
        device = choose_device(device_name)
    except InputError as error:
        raise click.ClickException(str(error)) from None
    peers = {"scatter_reduce": reference.propagate} | ({"authors' kernel": authors_kernel(authors)} if authors else {})
    click.echo(f"{torch.cuda.get_device_name(device) if device.type == 'cuda' else device}, torch {torch.__version__}")
    click.echo(f"The paper's network, forward and backward, for each of {batch} queries:")
    for name in graphs or GRAPHS:
        compare_speeds(name, peers, device, batch)
    if not authors:
        click.echo("The authors' kernel was not timed: that needs --authors.")
    rows = train_and_judge("nell995-betae", "gnn-qe", minutes, {}, per_shape, device)
    positive, negated = (100 * rows[mean]["mrr"] for mean in ("avg_p", "avg_n"))
    click.echo(f"gnn-qe on NELL995, MRR without / with negation: {positive:.1f} / {negated:.1f} (paper: 28.9 / 9.7)")


if __name__ == "__main__":
    main()
