"""Probabilities against the whole truth: `python -m benchmarks.calibration umls kinship genres family company`.

Part of a complete graph is hidden, `auto` trains on the rest, and its proposals are checked against all of it.
"""

import time
from dataclasses import replace

import click
import numpy as np

from benchmarks.missing_facts import WAYS, hide, whole_graph
from kgplugin.clock import clock
from kgplugin.graph.graph import Graph
from kgplugin.graph.relations import directed, inverse, type_of
from kgplugin.inference.calibration.reliability import LOWEST_PROPOSED, calibration_error
from kgplugin.inference.calibration.verdicts import Judged, refit, review_sample
from kgplugin.inference.features import Links, RowMemo
from kgplugin.inference.scorer import LinkScorer
from kgplugin.training import api

SURELY = 0.95  # of an inverse's edges in the whole graph come with the link


def proposals(scorer: LinkScorer, types: list[str], least: float) -> tuple[np.ndarray, ...]:
    """(sources, relations, targets, probabilities), best first, as `kg.complete.stream` finds them."""
    asked = [(source, r) for r in map(scorer.graph.relation, types) for source in scorer.plausible_sources(r)]
    sources, relations = np.array(asked).T
    rows, targets, probabilities = scorer.propose(sources, relations, 100, least=least)
    order = np.argsort(-probabilities)
    return sources[rows][order], relations[rows][order], targets[order], probabilities[order]


def implied_links(truth: Graph, graph: Graph, hidden: Graph) -> set[tuple[int, int, int]]:
    """The hidden links whose reverse is stored, under a type that is the inverse of theirs in the whole graph."""
    found = set()
    for type_, other in np.ndindex(len(truth.types), len(truth.types)):
        own, lost = truth.type == other, hidden.type == type_
        reverse = np.full(own.sum(), inverse(directed(type_)))
        if own.sum() >= 20 and (truth.stored.find(truth.head[own], reverse, truth.tail[own]) >= 0).mean() >= SURELY:
            heads, tails = hidden.head[lost], hidden.tail[lost]
            stored = graph.stored.find(tails, np.full(len(heads), directed(other)), heads) >= 0
            found |= {(head, directed(type_), tail) for head, tail in zip(heads[stored], tails[stored], strict=True)}
    return found


def measure(name: str, way: str, minutes: float, seed: int) -> str:
    truth, target = whole_graph(name, seed)
    lost = hide(truth, way, target, seed)
    graph, types = truth.select(np.flatnonzero(~lost)), target or list(truth.types)
    model = api.train(graph, minutes=minutes, seed=seed, target=target)
    scorer = model.bind(graph)
    *links, claimed = proposals(scorer, types, LOWEST_PROPOSED)
    true = truth.stored.find(*links) >= 0
    implied = implied_links(truth, graph, truth.select(np.flatnonzero(lost)))
    likely = set(zip(*(ids[claimed >= 0.5] for ids in links), strict=True))

    chosen = review_sample(claimed, 100)
    heads, relations, tails = (ids[chosen] for ids in links)
    features, _ = scorer.describer.describe(Links(heads, type_of(relations), tails), None, RowMemo())
    logits = scorer.pair_scorer.logits(features, type_of(relations))
    refitted = refit(model.assembly.pair_scorer, Judged(logits, type_of(relations), true[chosen], chosen >= 0))
    *later, reviewed = proposals(replace(model.assembly, pair_scorer=refitted).bind(model.members, graph), types, 0.1)
    return (
        f"{name:8} {way:8} ECE {calibration_error(claimed, true):.3f} on {len(true):5} links; "
        f"after 100 verdicts {calibration_error(reviewed, truth.stored.find(*later) >= 0):.3f}; "
        f"implied links found {len(implied & likely)} of {len(implied)}; "
        f"completeness {model.record.reliability.completeness:.2f}; {'+'.join(model.record.methods)}"
    )


@click.command()
@click.argument("names", nargs=-1)
@click.option("--minutes", default=1.0, help="Of CPU time, for each training.")
@click.option("--seed", default=1)
def main(names: tuple[str, ...], minutes: float, seed: int) -> None:
    clock.source = time.process_time
    for name in names:
        for way in WAYS:
            click.echo(measure(name, way, minutes, seed))


if __name__ == "__main__":
    main()
