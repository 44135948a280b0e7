"""How the number of likely links moves between trainings: `python -m benchmarks.stability codex-s hetionet genres`.

Three seeds train on a graph less 0.2% of its edges. Then the first trains on all of it. None knows of the others.
"""

import time

import click
import numpy as np
import pandas as pd

from benchmarks.calibration import proposals
from benchmarks.missing_facts import whole_graph
from benchmarks.query_sets import DATA
from kgplugin.clock import clock
from kgplugin.graph.graph import Graph
from kgplugin.graph.merging import graph_of_triples
from kgplugin.training import api


def read(name: str) -> Graph:
    if name == "hetionet":
        return graph_of_triples(pd.read_csv(DATA / "hetionet-sample" / "edges-5k.sif.gz", sep="\t").to_numpy().tolist())
    return whole_graph(name, 0)[0]


@click.command()
@click.argument("names", nargs=-1)
@click.option("--minutes", default=1.0, help="Of CPU time, for each training.")
def main(names: tuple[str, ...], minutes: float) -> None:
    clock.source = time.process_time
    for name in names:
        whole = read(name)
        fewer = whole.select(np.flatnonzero(np.random.default_rng(0).random(whole.num_statements) >= 0.002))
        counts = [
            len(proposals(api.train(graph, minutes=minutes, seed=seed).bind(graph), list(graph.types), 0.5)[0])
            for graph, seed in ((fewer, 0), (fewer, 1), (fewer, 2), (whole, 0))
        ]
        click.echo(f"{name}: {counts} links at 0.5 or more, {max(counts) / max(min(counts), 1):.2f}x")


if __name__ == "__main__":
    main()
