"""Confidences against the whole truth: `python -m benchmarks.calibration umls kinship`.

A share of a complete graph is hidden, `auto` trains on the rest, and its proposals are checked against all of it.
"""

import time

import click
import numpy as np

from benchmarks.auto import read_split
from kgplugin.clock import clock
from kgplugin.inference.proposals import plausible_sources, propose
from kgplugin.training import api


@click.command()
@click.argument("names", nargs=-1)
@click.option("--minutes", default=5.0, help="Of CPU time, for each training.")
@click.option("--seed", default=0)
def main(names: tuple[str, ...], minutes: float, seed: int) -> None:
    clock.source = time.process_time
    for name in names:
        truth = read_split(name).graph
        for hidden in 0.1, 0.4:
            graph = truth.select(np.flatnonzero(np.random.default_rng(seed + 1).random(truth.num_statements) > hidden))
            model = api.train(graph, minutes=minutes, seed=seed)
            predictor = model.bind(graph).in_bulk()
            forward = range(0, graph.num_relations, 2)
            sources, relations = np.array([(s, r) for r in forward for s in plausible_sources(predictor, r)]).T
            rows, targets, confidence = propose(predictor, sources, relations, top_k=10)
            true = truth.stored.find(sources[rows], relations[rows], targets) >= 0
            bins = np.minimum(10 * confidence, 9).astype(int)
            counts, stated, found = (np.bincount(bins, values, 10)[1:] for values in (None, confidence, true))
            click.echo(
                f"{name}, {hidden:.0%} hidden: completeness {model.record.reliability.completeness:.2f}, "
                f"ECE {np.abs(stated - found).sum() / counts.sum():.3f} over {counts.sum()} proposals from 0.1 up"
            )
            click.echo("  true share by tenth: " + " ".join(f"{share:.2f}" for share in found / np.maximum(counts, 1)))


if __name__ == "__main__":
    main()
