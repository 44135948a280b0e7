"""One graph network alone on a query benchmark: `python -m benchmarks.network_accuracy nell995-betae --minutes 10`."""

import json
import time
from typing import Any

import click
import torch

from benchmarks.query_sets import DATA, QUERY_SETS, read_query_set, show_shapes
from kgplugin.clock import clock
from kgplugin.evaluation.queries.metrics import as_published, as_users_ask, rank_answers, summarize
from kgplugin.graph.splits import Split
from kgplugin.graph.tensors import choose_device
from kgplugin.training import api


def train_and_judge(
    name: str,
    method: str,
    minutes: float,
    settings: dict[str, Any],
    per_shape: int | None,
    device: torch.device,
    plain: bool = False,
) -> dict[str, dict[str, Any]]:
    """The metrics of each shape. `minutes` are of CPU time on the CPU, and by the clock elsewhere."""
    data = read_query_set(name)
    split = Split.of_sizes(data.train_and_valid, data.train.num_statements, data.valid.num_statements)
    weights = {"weights": str(DATA / "ultra" / "ultraquery.pth")} if method == "ultra" else {}
    clock.source = time.process_time if device.type == "cpu" else time.monotonic
    model = api.train(split, method=method, minutes=minutes, settings=weights | settings, device=str(device))
    (member,) = model.record.members
    click.echo(f"{model.record.seconds:.0f} s, {member.steps} steps, validation {member.validation}")

    scorer = model.bind(data.train)
    network = scorer.predictor.projector
    assert network
    answer = as_published(network, data.train.num_entities, device) if plain else as_users_ask(scorer, data.train)
    return summarize(rank_answers(answer, data.test_queries(per_shape)))


@click.command()
@click.argument("name", type=click.Choice(QUERY_SETS))
@click.option("--method", type=click.Choice(["gnn-qe", "ultra"]), default="gnn-qe")
@click.option("--minutes", default=10.0, help="On the CPU, of its time over all threads.")
@click.option("--settings", default="{}", help="The method's settings, as JSON.")
@click.option("--per-shape", default=500)
@click.option("--plain", is_flag=True, help="Use the papers' executor, not the one that serves kg.query.")
@click.option("--device", default="cpu")
def main(name: str, method: str, minutes: float, settings: str, per_shape: int, plain: bool, device: str) -> None:
    show_shapes(train_and_judge(name, method, minutes, json.loads(settings), per_shape, choose_device(device), plain))


if __name__ == "__main__":
    main()
