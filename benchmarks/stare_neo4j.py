"""WD50K(100) the user's way: written as Turtle-star, loaded into Neo4j, trained and evaluated from Cypher.

python -m benchmarks.stare_neo4j --minutes 30
"""

import tempfile
from pathlib import Path

import click

from benchmarks.scratch import DATA, scratch_client
from kgplugin.graph.files import read_graph
from kgplugin.graph.packing import pack

_PREFIXES = "@prefix wd: <http://www.wikidata.org/entity/> .\n@prefix p: <http://www.wikidata.org/prop/direct/> .\n"


def write_turtle(parts: list[str], path: Path) -> Path:
    """Each annotation block is a statement of its own, so a triple may be stated several times."""
    with path.open("w") as turtle:
        turtle.write(_PREFIXES)
        for part in parts:
            for line in (DATA / "wd50k_100" / f"{part}.txt").read_text().splitlines():
                subject, relation, object_, *rest = line.split(",")
                pairs = " ; ".join(f"p:{name} wd:{value}" for name, value in zip(rest[::2], rest[1::2], strict=True))
                turtle.write(f"wd:{subject} p:{relation} wd:{object_} {{| {pairs} |}} .\n")
    return path


@click.command()
@click.option("--minutes", default=30.0, help="The most time to train for.")
def main(minutes: float) -> None:
    with tempfile.TemporaryDirectory() as folder, scratch_client() as kg:
        print(kg.load(write_turtle(["train", "valid"], Path(folder, "facts.ttl"))), flush=True)
        [job] = kg.cypher("CALL kg.train('wd', {method: 'stare', minutes: $minutes})", minutes=minutes)
        summary = kg.wait(job["jobId"])
        print({key: value for key, value in summary.items() if key != "qualifiers"})
        graph = read_graph(write_turtle(["test"], Path(folder, "test.ttl")))
        test = pack(graph, graph.head[:0], graph.head[:0])
        columns = "statements, mrr, hits1, hits10, popularityMrr"
        print(kg.cypher(f"CALL kg.model.evaluate('wd', {{test: $test}}) YIELD {columns} RETURN *", test=test))


if __name__ == "__main__":
    main()
