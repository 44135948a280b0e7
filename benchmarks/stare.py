"""StarE on the hyper-relational benchmarks, by its paper's protocol.

python -m benchmarks.stare wd50k_100 --minutes 30 [--settings '{"qualifiers": false}'] [--validate]
"""

import gzip
import json
import tempfile
import time
from dataclasses import replace
from pathlib import Path
from typing import Any

import click
import numpy as np

from benchmarks.scratch import DATA
from kgloaders.options import ReadOptions
from kgplugin.clock import clock
from kgplugin.graph.files import read_graphs
from kgplugin.graph.graph import Graph
from kgplugin.graph.merging import concatenate, supplied_split
from kgplugin.graph.qualifiers import Qualifiers
from kgplugin.training import api

PARTS = "train", "valid", "test"
JF17K = "jf17k-original"


def read_parts(name: str) -> list[Graph]:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch) if name == JF17K else DATA / name
        for part in PARTS if name == JF17K else ():
            with gzip.open(DATA / name / f"{part}.txt.gz", "rt") as rows:
                (folder / f"{part}.txt").write_text("".join(_as_statement(*row.split()) for row in rows))
        return read_graphs([folder / f"{part}.txt" for part in PARTS], ReadOptions(format="statements"))


def _as_statement(relation: str, first: str, *others: str) -> str:
    return first + "".join(f",{relation}{place},{entity}" for place, entity in enumerate(others, 1)) + "\n"


def distinct_triples(graph: Graph) -> Graph:
    _, first = np.unique(graph.stored.find(graph.head, 2 * graph.type, graph.tail), return_index=True)
    return replace(graph.select(first), qualifiers=Qualifiers())


def rank_qualifier_values(model: api.TrainedModel, observed: Graph, held_out: Graph, count: int = 1000) -> dict:
    """Store some held-out statements less one qualifier each, and rank its value, beside the name's popularity."""
    random, entries = np.random.default_rng(0), held_out.qualifiers
    sample = held_out.select(random.permutation(np.unique(entries.statement))[:count])
    entries = sample.qualifiers
    order = random.permutation(len(entries))
    asked = order[np.unique(entries.statement[order], return_index=True)[1]]
    rest = {column: np.delete(getattr(entries, column), asked) for column in ("statement", "name", "value")}
    graph = concatenate([observed, replace(sample, qualifiers=replace(entries, **rest))])
    scorer = model.bind(graph).predictor.qualifier_scorer
    assert scorer
    ranks = []
    for row, (name, value) in enumerate(zip(entries.name[asked], entries.value[asked], strict=True)):
        scores = scorer.score_values(np.array([observed.num_statements + row]), np.array([name]))[0].numpy()
        counts = np.bincount(graph.qualifiers.value[graph.qualifiers.name == name], minlength=len(scores))
        ranks.append([(np.sum(by > by[value]) + np.sum(by >= by[value]) + 1) / 2 for by in (scores, counts)])
    return dict(zip(("valueMrr", "valuePopularityMrr"), np.mean(1 / np.array(ranks), 0), strict=True))


@click.command()
@click.argument("name", type=click.Choice(["wd50k_100", "wd50k_33", "wd50k", JF17K]))
@click.option("--minutes", default=30.0, help="The most time to train for.")
@click.option("--settings", "variants", multiple=True, default=["{}"], help="JSON. Repeat it for several runs.")
@click.option("--validate", is_flag=True, help="Train on train and score valid, not on both and score test.")
@click.option("--cpu-clock", is_flag=True, help="Count CPU time, on a busy machine.")
def main(name: str, minutes: float, variants: tuple[str, ...], validate: bool, cpu_clock: bool) -> None:
    clock.source = time.process_time if cpu_clock else clock.source
    parts = read_parts(name)
    for settings in map(json.loads, variants):
        qualified = settings.get("qualifiers", True)
        train, valid, test = parts if qualified else map(distinct_triples, parts)
        observed, held_out = (train, valid) if validate else (concatenate([train, valid]), test)
        began = time.process_time()
        model = api.train(supplied_split(observed), method="stare", minutes=minutes, settings=settings)
        [member] = model.record.members
        passes = member.steps * member.settings["batchSize"] / observed.num_statements
        result: dict[str, Any] = {"cpuSeconds": time.process_time() - began, "passes": passes}
        result["secondsAPass"] = member.seconds / passes
        protocol = api.Protocol(filter_by_qualifiers=qualified, linked_candidates_only=name != JF17K)
        report = api.evaluate(model, observed, held_out, [valid, test], protocol)
        shown = "statements", "mrr", "hits1", "hits10", "mrrUnseen"
        result |= {key: report[key] for key in shown if report.get(key) is not None}
        if qualified and not validate:
            result |= rank_qualifier_values(model, observed, held_out)
        print(name, json.dumps(settings), *(f"{key} {value:.5g}" for key, value in result.items()), flush=True)


if __name__ == "__main__":
    main()
