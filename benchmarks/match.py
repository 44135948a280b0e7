"""kg.match: how many public queries it gets right, and its accuracy and speed on cyclic and long patterns.

`python -m benchmarks.match public movies`, `python -m benchmarks.match patterns fb15k-237 MODEL_FILE`
"""

import gzip
import random
import statistics
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path

import click

from benchmarks.scratch import DATA, scratch_client, seconds
from kgplugin.client.client import Client, connect
from kgplugin.matching.syntax import has_relationship
from kgplugin.query.cypher.tokens import tokenize
from kgplugin.store.database import quote
from tests.matching import support

Triple = tuple[str, str, str]
Arrow = tuple[str, bool]  # a type, and whether it is followed forwards
TOP_K = 20


def public(kg: Client, name: str, sample: int | None) -> None:
    """A fifth of the edges is hidden. The oracle has them without properties, as a guess is, and also with."""
    queries = support.load_example(kg, DATA / name)
    queries = random.Random(0).sample(queries, sample) if sample else queries
    whole = {query: rows for query in queries if (rows := support.neo4j_rows(kg, query)) is not None}
    with support.standing_in(kg, {}):
        same = sum(support.matched_rows(kg, query, top_k=0) == rows for query, rows in whole.items())
    click.echo(f"{len(whole)} of {len(queries)} queries run in Neo4j, and {same} give its rows with topK 0")

    linked = {query: support.without_ties(query) for query in whole if has_relationship(tokenize(query))}
    hidden = support.choose_hidden(kg, 0.2)
    as_stated = {query: support.neo4j_rows(kg, untied) for query, untied in linked.items()}
    support.on_relationships(kg, hidden, "SET r = {}")
    bare = {query: support.neo4j_rows(kg, untied) for query, untied in linked.items()}
    support.on_relationships(kg, hidden, "DELETE r")
    counts: Counter[str] = Counter()
    with support.standing_in(kg, dict.fromkeys(hidden.values(), 1.0)):
        for query, untied in linked.items():
            if bare[query] is None:
                click.echo(f"No oracle: {untied!r}")
                continue
            rows = Counter(support.matched_rows(kg, untied, top_k=100_000))
            counts["equal the whole graph's rows"] += rows == Counter(bare[query])
            counts["do so even if hidden edges had properties"] += rows == Counter(as_stated[query])
            if rows != Counter(bare[query]):
                click.echo(f"Differs: {untied!r}")
    for what, count in counts.items():
        click.echo(f"{count} of {len(linked)} with a relationship {what}")


def read_triples(file: Path) -> list[Triple]:
    with gzip.open(file, "rt", encoding="utf-8") as lines:
        return [(head, type_, tail) for head, type_, tail in map(str.split, lines)]


class Neighbours:
    def __init__(self, triples: list[Triple]) -> None:
        self.of: defaultdict[str, defaultdict[str, list[Arrow]]] = defaultdict(lambda: defaultdict(list))
        for head, type_, tail in triples:
            self.of[head][tail].append((type_, True))
            self.of[tail][head].append((type_, False))

    def reach(self, nodes: set[str], arrow: Arrow) -> set[str]:
        return {far for near in nodes for far, arrows in self.of[near].items() if arrow in arrows}

    def closing(self, anchor: str, arrows: list[Arrow]) -> set[str]:
        return self.reach(self.reach({anchor}, arrows[0]), arrows[1]) & self.reach({anchor}, arrows[2])


def triangles(stored: Neighbours, whole: Neighbours, test: list[Triple]) -> Iterator[tuple[str, list[Arrow], str]]:
    """(a, arrows, c) with a-b, b-c and a-c, of which any one is a test edge and c is no stored answer."""
    draw = random.Random(0)
    while True:
        head, type_, tail = draw.choice(test)
        if head == tail or not (third := sorted(whole.of[head].keys() & whole.of[tail].keys() - {head, tail})):
            continue
        a, b, c = draw.sample([head, tail, draw.choice(third)], 3)
        arrows = [
            (type_, near == head) if {near, far} == {head, tail} else draw.choice(whole.of[near][far])
            for near, far in ((a, b), (b, c), (a, c))
        ]
        if c not in stored.closing(a, arrows) and all(stored.of[node] for node in (a, b, c)):
            yield a, arrows, c


def written(arrow: Arrow) -> str:
    return f"-[:{quote(arrow[0])}]->" if arrow[1] else f"<-[:{quote(arrow[0])}]-"


def reciprocal_rank(rows: list[dict], answer: str, true: set[str]) -> float:
    """Filtered, with the mean rank among ties. An answer that is not returned counts 0."""
    scores = {row["row"]["name"]: row["score"] for row in rows if row["row"]}
    wrong = [score for name, score in scores.items() if name not in true]
    own = scores.get(answer)
    return 1 / (1 + sum(score > own for score in wrong) + wrong.count(own) / 2) if own else 0.0


def patterns(kg: Client, name: str, model: Path, count: int) -> None:
    train, valid, test = (read_triples(DATA / name / f"{part}.txt.gz") for part in ("train", "valid", "test"))
    kg.load(DATA / name / "train.txt.gz")
    kg.model.import_("m", model.read_bytes())
    stored, whole, draw = Neighbours(train), Neighbours(train + valid + test), random.Random(0)
    ranks, times = defaultdict(list), defaultdict(list)
    for _, (anchor, arrows, answer) in zip(range(count), triangles(stored, whole, test), strict=False):
        first, second, closing = map(written, arrows)
        onward = written(draw.choice(draw.choice([*stored.of[answer].values()])))
        start, config = f"MATCH (a:Resource {{name: $a}}){first}(){second}(c)", {"params": {"a": anchor}}
        triangle = f"{start}, (a){closing}(c) RETURN DISTINCT c.name AS name"
        for kind, query in ("closed", triangle), ("open", f"{start} RETURN DISTINCT c.name AS name"):
            rows = kg.match(query, top_k=TOP_K, **config)
            ranks[kind].append(reciprocal_rank(rows, answer, whole.closing(anchor, arrows)))
        three = f"{start}{onward}(d) RETURN DISTINCT d"
        for kind, verb, query in ("query", "query", three), ("three", "match", three), ("triangle", "match", triangle):
            # The first run also compiles the statements.
            times[kind].append([seconds(lambda: kg.call(verb, query, **config)) for _ in range(2)])  # noqa: B023
        closed, open_ = (statistics.mean(ranks[kind]) for kind in ("closed", "open"))
        medians = {
            kind: [round(statistics.median(run), 3) for run in zip(*runs, strict=True)] for kind, runs in times.items()
        }
        click.echo(f"{len(ranks['open'])}: MRR {closed:.3f}, open {open_:.3f}; seconds, first and again: {medians}")


def unanchored(kg: Client, types: tuple[str, ...]) -> None:
    query = f"MATCH (a)-[:{quote(types[0])}]->(b)-[:{quote(types[1])}]->(c) RETURN a.name, c.name"
    for _ in range(2):
        matching, completing = seconds(lambda: kg.match(query)), seconds(lambda: kg.complete.stream(types=list(types)))
        click.echo(f"Unanchored: {matching:.2f} s, completing its types {completing:.2f} s")


@click.group()
def main() -> None:
    pass


@main.command("public")
@click.argument("name")
@click.option("--sample", type=int)
def public_command(name: str, sample: int | None) -> None:
    with scratch_client(), connect(plugin=False) as kg:
        public(kg, name, sample)


@main.command("patterns")
@click.argument("name")
@click.argument("model", type=click.Path(exists=True, path_type=Path))
@click.option("--count", default=200)
@click.option("--types", nargs=2, default=("/film/actor/film./film/performance/film", "/film/film/country"))
def patterns_command(name: str, model: Path, count: int, types: tuple[str, ...]) -> None:
    with scratch_client() as kg:
        patterns(kg, name, model, count)
        unanchored(kg, types)


if __name__ == "__main__":
    main()
