"""Do the listed paths carry the score? `python -m benchmarks.reasons [GRAPH ...]`

For each guess, the same model scores it again without the edges that its reasons list, and without as many other edges.
"""

import sys

import numpy as np

from benchmarks.missing_facts import family_tree
from benchmarks.scratch import DATA
from kgplugin.catalog.trained_model import TrainedModel
from kgplugin.graph.arrays import Ints
from kgplugin.graph.files import read_graph
from kgplugin.graph.graph import Graph
from kgplugin.graph.holdout import split_graph
from kgplugin.graph.relations import directed
from kgplugin.inference.reasons import Reasons, find_reasons
from kgplugin.runtime.evidence import facts_of
from kgplugin.training.api import train

GRAPHS = "family", "umls", "kinship", "codex-s"
STEPS, GUESSES = 60, 100


def listed_edges(graph: Graph, reasons: Reasons) -> Ints:
    """As forward edges of the adjacency."""
    facts = [fact for path in reasons.paths for fact in facts_of(path)]
    heads, types, tails = np.array(facts, np.int64).reshape(-1, 3).T
    return np.unique(graph.adjacency.find(heads, directed(types), tails))


def nearby_edges(graph: Graph, head: int, tail: int, listed: Ints, random: np.random.Generator) -> list[Ints]:
    """Two draws of as many other edges: those at the link's ends first, and those on short paths between them first."""
    adjacency = graph.adjacency
    others = np.setdiff1d(np.flatnonzero(adjacency.relation % 2 == 0), listed)
    ends = adjacency.source[others], adjacency.target[others]
    from_head, from_tail = np.full((2, graph.num_entities), 2)
    for distance, entity in (from_head, head), (from_tail, tail):
        distance[adjacency.target[adjacency.offsets[entity] : adjacency.offsets[entity + 1]]] = 1
        distance[entity] = 0
    nearness = np.minimum(from_head, from_tail)
    at_ends = np.minimum(nearness[ends[0]], nearness[ends[1]])
    detour = np.minimum(from_head[ends[0]] + from_tail[ends[1]], from_head[ends[1]] + from_tail[ends[0]])
    orders = at_ends, 3 * np.maximum(detour, 1) + at_ends
    return [others[np.argsort(order + random.random(len(others)))[: len(listed)]] for order in orders]


def falls(model: TrainedModel, graph: Graph, missing: Graph, count: int) -> tuple[np.ndarray, list[Reasons]]:
    """[guesses with a path, 4]: the score, and its fall without the listed edges and without each draw of others.

    The guesses are the best ones for the rows of `missing` statements, right or wrong.
    """
    random, scorer = np.random.default_rng(0), model.bind(graph)
    rows = random.permutation(np.unique(np.stack([missing.head, directed(missing.type)], 1), axis=0))[:count]
    owners, tails, scores = scorer.propose(*rows.T.astype(np.int64), 1)
    heads, relations = rows[owners].T.astype(np.int64)
    found = find_reasons(scorer, heads, relations, tails)
    edge_of = graph.adjacency.find(graph.head, directed(graph.type), graph.tail)
    table = []
    for at, reasons in enumerate(found):
        if len(listed := listed_edges(graph, reasons)):
            link = heads[[at]], relations[[at]], tails[[at]]
            removals = listed, *nearby_edges(graph, heads[at], tails[at], listed, random)
            thinned = (graph.select(np.flatnonzero(~np.isin(edge_of, removed))) for removed in removals)
            table.append([scores[at], *(scores[at] - model.bind(less).score(*link)[0] for less in thinned)])
    return np.array(table).reshape(-1, 4), found


def with_error(values: np.ndarray) -> str:
    return f"{values.mean():.3f} ± {values.std(ddof=1) / np.sqrt(len(values)):.3f}"


def main(names: list[str]) -> None:
    print("graph | members | with paths | elsewhere | score | fall | more than at the ends | more than on short paths")
    for name in names:
        split = split_graph(family_tree(0) if name == "family" else read_graph(DATA / name / "train.txt"))
        graph = split.train_and_valid
        model = train(graph, steps=STEPS, minutes=0.3, device="cpu")
        table, found = falls(model, graph, split.test, GUESSES)
        cells = [name, "+".join(model.assembly.ensembles[0].members), f"{len(table)} of {len(found)}"]
        cells.append(f"{np.mean([reasons.elsewhere for reasons in found]):.0%}")
        if len(table) > 1:
            score, listed, *others = table.T
            cells += [f"{score.mean():.2f}", with_error(listed), *(with_error(listed - other) for other in others)]
        print(" | ".join(cells), flush=True)


if __name__ == "__main__":
    main(sys.argv[1:] or list(GRAPHS))
