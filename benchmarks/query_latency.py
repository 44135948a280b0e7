"""What the server adds to a model's own time, on FB15k-237: `python -m benchmarks.query_latency`."""

import statistics
from collections.abc import Callable

from benchmarks.scratch import DATA, scratch_client, seconds
from kgplugin.client.client import Client, connect
from kgplugin.operations.predict import PredictOptions, predict

RUNS = 300
NATIONALITY = "/people/person/nationality"
THREE_HOPS = f"""
MATCH ({{name: $person}})-[:`{NATIONALITY}`]->()<-[:`/film/film/country`]-()-[:`/film/film/language`]->(language)
WHERE language.name STARTS WITH '/m/' RETURN language LIMIT 10"""
QUERY = "CALL kg.query($pattern, {params: {person: $person}, topK: $k}) YIELD node, score RETURN node.name, score"
PREDICT = "CALL kg.predict($person, $type) YIELD node, score RETURN node.name, score"


def medians(works: dict[str, Callable[[], object]]) -> dict[str, float]:
    """Milliseconds. The works take turns, so that other load on the machine falls on all alike."""
    rounds = [[seconds(work) for work in works.values()] for _ in range(2 * RUNS)][RUNS:]
    return {name: 1000 * statistics.median(times) for name, times in zip(works, zip(*rounds, strict=True), strict=True)}


def measure(kg: Client) -> None:
    kg.load(DATA / "fb15k-237" / "train.txt.gz")
    kg.wait(kg.train("m", method="complex", minutes=0.1)[0]["jobId"])
    with connect(plugin=False) as direct, direct.pinned(), kg.database.driver.session() as session:
        context = direct.context()
        usual, *others = (row["p"]["name"] for row in kg.cypher(f"MATCH (p)-[:`{NATIONALITY}`]->() RETURN DISTINCT p"))

        def call(statement: str, person: str = usual, **parameters: object) -> object:
            return session.run(statement, person=person, type=NATIONALITY, pattern=THREE_HOPS, **parameters).values()

        times = medians(
            {
                "RETURN 1 over Bolt": lambda: call("RETURN 1"),
                "kg.predict in the engine": lambda: predict(context, usual, NATIONALITY, PredictOptions()),
                "kg.predict over Bolt": lambda: call(PREDICT),
                "kg.status over Bolt": lambda: call("CALL kg.status()"),
                "three hops, no model, repeated": lambda: call(QUERY, k=0),
                "three hops, no model, new anchor": lambda: call(QUERY, others.pop(), k=0),
            }
        )
    for name, milliseconds in times.items():
        print(f"{name:40}{milliseconds:7.2f} ms")
    print(f"{'Bolt adds to kg.predict':40}{times['kg.predict over Bolt'] - times['kg.predict in the engine']:7.2f} ms")


if __name__ == "__main__":
    with scratch_client() as client:
        measure(client)
