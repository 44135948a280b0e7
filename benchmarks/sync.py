"""Export, catch-up and the listener's cost: `python -m benchmarks.sync FILE [--listener]`."""

import argparse
import statistics
from collections.abc import Callable

import numpy as np

from benchmarks.scratch import median_seconds, scratch_client, seconds
from kgplugin.client.client import Client, connect
from kgplugin.graph.packing import unpack
from kgplugin.store.database import quote

ROWS = "MATCH (a)-[r]->(b) RETURN id(a), type(r), id(b)"
WRITES = {
    "one edge a transaction": (1, 100),
    "1,000 edges a transaction": (1000, 10),
}
CREATE = "UNWIND $pairs AS p MATCH (a) WHERE id(a) = p[0] MATCH (b) WHERE id(b) = p[1] CREATE (a)-[r:{type}]->(b)"


def row_by_row(kg: Client) -> np.ndarray:
    codes: dict[str, int] = {}
    with kg.database.driver.session(fetch_size=-1) as session:
        rows = ((head, codes.setdefault(type_, len(codes)), tail) for head, type_, tail in session.run(ROWS))
        return np.fromiter(rows, np.dtype((np.int64, 3)))


def make_stale(kg: Client) -> None:
    """Overflow the change feed, so that the listener leaves and the next call must export everything."""
    kg.cypher("UNWIND range(1, 140000) AS i CREATE (:_Kg:Filler)")
    kg.cypher("MATCH (n:Filler) DELETE n")


def listener_cost(kg: Client, nodes: np.ndarray) -> None:
    rng = np.random.default_rng(0)

    def write(edges: int, transactions: int) -> float:
        with kg.database.driver.session() as session:
            batches = rng.choice(nodes, (transactions, edges, 2)).tolist()
            create = CREATE.format(type="BENCH") + " SET r.weight = 1"
            return seconds(lambda: [session.run(create, pairs=pairs).consume() for pairs in batches])

    ratios: dict[str, list[float]] = {name: [] for name in WRITES}
    for _ in range(7):
        make_stale(kg)
        without = {name: min(write(*shape) for _ in range(3)) for name, shape in WRITES.items()}
        kg.graph.project("few", types=["BENCH"])
        for name, shape in WRITES.items():
            ratios[name].append(min(write(*shape) for _ in range(3)) / without[name] - 1)
    for name, found in ratios.items():
        print(f"listener, {name}: {statistics.median(found):+.1%} (from {min(found):+.1%} to {max(found):+.1%})")


def sync_seconds(kg: Client, before: Callable[[], None], runs: int) -> float:
    """The engine's time to bring the graph up to date, as at the start of any call."""
    times = []
    for _ in range(runs):
        before()
        times.append(kg.graph.project("all")[0]["syncMillis"] / 1000)
    return statistics.median(times)


def main(file: str, listener: bool) -> None:
    with scratch_client() as kg, connect(plugin=False) as bolt:
        kg.load(file)
        graph, nodes, _ = unpack(kg.graph.export()[0]["graph"])
        print(f"{graph.num_statements:,} relationships")
        rows = median_seconds(lambda: row_by_row(kg), 3 if graph.num_statements < 10**6 else 1)
        plugin = sync_seconds(kg, lambda: make_stale(kg), 5)
        client = median_seconds(lambda: unpack(kg.graph.export()[0]["graph"]), 3, before=lambda: make_stale(kg))
        plain = median_seconds(bolt.context().snapshot, 3)
        rng = np.random.default_rng(0)

        def change() -> None:
            kg.cypher("MATCH ()-[r]->() WITH r SKIP $skip LIMIT 50 DELETE r", skip=rng.integers(100_000))
            kg.cypher(CREATE.format(type=quote(graph.types[0])), pairs=rng.choice(nodes, (50, 2)))

        catch_up = sync_seconds(kg, change, 61)
        print(f"a row per relationship: {rows:.2f} s")
        for name, taken in ("through the plugin", plugin), ("on to a client", client), ("over plain Bolt", plain):
            print(f"export {name}: {taken:.3f} s, {rows / taken:.1f}x")
        print(f"catching up after 100 changes: {catch_up * 1000:.1f} ms, {plugin / catch_up:.1f}x")
        if listener:
            listener_cost(kg, nodes)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file")
    parser.add_argument("--listener", action="store_true")
    main(**vars(parser.parse_args()))
