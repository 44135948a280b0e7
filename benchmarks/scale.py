"""Growth from one size of graph to ten times that, through Neo4j: `python -m benchmarks.scale 200000 2000000`."""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import parquet

from benchmarks.scratch import scratch_client, seconds
from kgplugin.client.client import Client

TWO_HOPS = "MATCH (:Resource {uri: $start})-[:r0]->()-[:r1]->(answer) RETURN answer"
BASE_TYPES = 6


def planted_graph(entities: int, hidden: float = 0.1) -> pa.Table:
    """About ten edges an entity. Half the targets are near their source, and half follow a power law.

    `composed` is r0 then r1, `inverse` is r2 backwards and `same` is r3. Then a share of all edges is hidden.
    """
    rng, everyone = np.random.default_rng(0), np.arange(entities)

    def targets(sources: np.ndarray) -> np.ndarray:
        near = (sources + rng.integers(1, 200, len(sources))) % entities
        return np.where(rng.random(len(sources)) < 0.5, near, (entities * rng.random(len(sources)) ** 3).astype(int))

    edges = {f"r{number}": (everyone, targets(everyone)) for number in range(BASE_TYPES)}
    skewed = (entities * rng.random(211 * entities // 100) ** 2).astype(int)
    edges["other"] = skewed, targets(skewed)
    edges |= {"composed": (everyone, edges["r1"][1][edges["r0"][1]]), "inverse": edges["r2"][::-1], "same": edges["r3"]}
    kept = {name: rng.random(len(heads)) >= hidden for name, (heads, _) in edges.items()}
    edges = {name: (heads[kept[name]], tails[kept[name]]) for name, (heads, tails) in edges.items()}

    def names(ids: np.ndarray) -> pa.Array:
        return pc.binary_join_element_wise("e", pa.array(ids).cast(pa.string()), "")

    return pa.concat_tables(
        pa.table({"head": names(heads), "relation": pa.repeat(name, len(heads)), "tail": names(tails)})
        for name, (heads, tails) in edges.items()
    )


def peak_gigabytes(process: psutil.Process) -> float:
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) / 2**20


def score_predictions(kg: Client, entities: int) -> dict:
    truth = planted_graph(entities, hidden=0).filter(pc.field("relation") == "composed")
    written = kg.cypher("MATCH (s)-[:PREDICTED]->(o) RETURN collect(s.uri) AS head, collect(o.uri) AS tail")[0]
    stored = kg.cypher("MATCH ()-[r:composed]->() RETURN count(r) AS n")[0]["n"]
    right = len(truth.join(pa.table(written), ["head", "tail"], join_type="inner")) if written["head"] else 0
    return {"missing": entities - stored, "written": len(written["head"]), "right": right}


def measure(entities: int, minutes: float) -> dict:
    figures: dict = {"entities": entities}
    with scratch_client() as kg, tempfile.TemporaryDirectory() as folder:
        parquet.write_table(planted_graph(entities), file := Path(folder, "graph.parquet"))
        figures["load"] = seconds(lambda: subprocess.run([sys.executable, "-m", "kgplugin", "load", file], check=True))
        engine = psutil.Process(kg.status()[0]["pid"])
        idle = engine.memory_info().rss
        figures["sync"] = seconds(lambda: figures.update(edges=kg.graph.project("all")[0]["relationships"]))
        figures["synced bytes an edge"] = (engine.memory_info().rss - idle) / figures["edges"]
        print(json.dumps(figures), flush=True)
        figures["train"] = seconds(lambda: figures.update(model=kg.wait(kg.train("m", minutes=minutes)[0]["jobId"])))
        starts = [f"e{start}" for start in np.random.default_rng(1).integers(entities, size=41)]
        first, *times = (seconds(lambda: kg.query(TWO_HOPS, params={"start": start})) for start in starts)  # noqa: B023
        figures |= {"first query": first, "median query": statistics.median(times)}
        print(json.dumps(figures), flush=True)
        job = partial(kg.complete.write, types=["composed"], limit=entities, background=True)
        figures["completion"] = seconds(lambda: kg.wait(job()[0]["jobId"]))
        figures |= score_predictions(kg, entities)
        figures |= {"engine GB": peak_gigabytes(engine), "Neo4j GB": peak_gigabytes(kg.server.process())}
    return figures


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("entities", type=int, nargs="+")
    parser.add_argument("--minutes", type=float, default=5)
    arguments = parser.parse_args()
    for size in arguments.entities:
        print(json.dumps(measure(size, arguments.minutes)), flush=True)
