"""kg.match: how many public queries it gets right, and its accuracy and speed on cyclic and long patterns.

`python -m benchmarks.match public movies`, `python -m benchmarks.match patterns fb15k-237 --minutes 3`
"""

import gzip
import itertools
import random
import statistics
import tempfile
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from functools import partial

import click
import psutil

from benchmarks.scratch import DATA, scratch_client, show
from kgplugin.client.client import Client, connect
from kgplugin.local.server import LocalServer
from kgplugin.matching.syntax import has_relationship
from kgplugin.query.cypher.tokens import tokenize
from kgplugin.store.database import quote
from tests.matching import support

Triple = tuple[str, str, str]
Arrow = tuple[str, bool]  # a type, and whether it is followed forwards
TOP_K = 20


def public(kg: Client, name: str, part: slice) -> None:
    """A fifth of the edges is hidden. The oracle has them without properties, as a guess is, and also with."""
    queries = list(dict.fromkeys(support.load_example(kg, DATA / name)))[part]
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
            found = kg.match(untied, top_k=100_000)
            rows = Counter(support.plain(row["row"]) for row in found)
            counts["equal the whole graph's rows"] += rows == Counter(bare[query])
            counts["do so even if hidden edges had properties"] += rows == Counter(as_stated[query])
            counts["have a notice"] += bool(found.notice)
            if rows != Counter(bare[query]) or found.notice:
                click.echo(f"{'Equal' if rows == Counter(bare[query]) else 'Differs'}: {untied!r} {found.notice}")
    for what, count in counts.items():
        click.echo(f"{count} of {len(linked)} with a relationship {what}")


def read_triples(name: str, part: str) -> list[Triple]:
    with gzip.open(DATA / name / f"{part}.txt.gz", "rt", encoding="utf-8") as lines:
        triples = [(head, type_, tail) for head, type_, tail in map(str.split, lines)]
    if not name.endswith("betae"):
        return triples
    # These files number everything, and list each edge's inverse too.
    return [(f"e{head}", f"r{type_}", f"e{tail}") for head, type_, tail in triples if int(type_) % 2 == 0]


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
    scores = {row["row"]["name"]: row["score"] for row in rows}
    wrong = [score for name, score in scores.items() if name not in true]
    own = scores.get(answer)
    return 1 / (1 + sum(score > own for score in wrong) + wrong.count(own) / 2) if own else 0.0


def cpu_seconds(work: Callable[[], object]) -> float:
    """Of this process, the local Neo4j and its engine together."""
    server = LocalServer().process()
    processes = [psutil.Process(), server, *server.children()]
    before = sum(sum(process.cpu_times()[:2]) for process in processes)
    work()
    return sum(sum(process.cpu_times()[:2]) for process in processes) - before


def sampled(name: str, count: int) -> Iterator[tuple[str, list[str], str, set[str]]]:
    """Triangles as (anchor, hops, hidden answer, all answers). A fourth hop leads on from the answer."""
    train, valid, test = (read_triples(name, part) for part in ("train", "valid", "test"))
    stored, whole, draw = Neighbours(train), Neighbours(train + valid + test), random.Random(0)
    for anchor, arrows, answer in itertools.islice(triangles(stored, whole, test), count):
        onward = draw.choice(draw.choice([arrows for arrows in stored.of[answer].values() if arrows]))
        yield anchor, list(map(written, [*arrows, onward])), answer, whole.closing(anchor, arrows)


def cycles(kg: Client, name: str, count: int) -> None:
    ranks = defaultdict(list)
    for anchor, (first, second, closing, _), answer, true in sampled(name, count):
        for kind, more in ("closed", f", (a){closing}(c)"), ("open", ""):
            query = f"MATCH (a:Resource {{name: $a}}){first}(){second}(c){more} RETURN DISTINCT c.name AS name"
            ranks[kind].append(reciprocal_rank(kg.match(query, top_k=TOP_K, params={"a": anchor}), answer, true))
    show(queries=count, **{f"{kind} MRR": statistics.mean(found) for kind, found in ranks.items()})


def speed(kg: Client, name: str, count: int) -> None:
    """Each query runs once, so Neo4j has not seen its text. kg.query answers three different types by sets."""
    times = defaultdict(list)
    for anchor, (first, second, closing, onward), *_ in sampled(name, count):
        if len({hop.strip("<->") for hop in (first, second, onward)}) < 3:
            continue
        start = f"MATCH (a:Resource {{name: $a}}){first}(){second}(c)"
        three, triangle = f"{start}{onward}(d) RETURN DISTINCT d", f"{start}, (a){closing}(c) RETURN DISTINCT c"
        calls = [("kg.query", "query", three), ("three hops", "match", three), ("triangle", "match", triangle)]
        turn = len(times["triangle"]) % len(calls)  # whichever comes first fills the caches
        for kind, verb, query in calls[turn:] + calls[:turn]:
            times[kind].append(cpu_seconds(partial(kg.call, verb, query, params={"a": anchor})))
    for kind, runs in times.items():
        show(kind=kind, queries=len(runs), median=statistics.median(runs), mean=statistics.mean(runs), most=max(runs))


def unanchored(kg: Client, types: tuple[str, ...]) -> None:
    query = f"MATCH (a)-[:{quote(types[0])}]->(b)-[:{quote(types[1])}]->(c) RETURN a.name, c.name"
    for _ in range(2):
        matching = cpu_seconds(lambda: kg.match(query))
        show(unanchored=matching, completing=cpu_seconds(lambda: kg.complete.stream(types=list(types))))


@click.group()
def main() -> None:
    pass


@main.command("public")
@click.argument("name")
@click.option("--part", type=(int, int), default=(0, 1), help="Every Nth query from the Ith, as I N.")
def public_command(name: str, part: tuple[int, int]) -> None:
    with scratch_client(), connect(plugin=False) as kg:
        public(kg, name, slice(part[0], None, part[1]))


@main.command("patterns")
@click.argument("name")
@click.option("--minutes", default=3.0, help="Of training.")
@click.option("--count", default=200)
@click.option("--types", nargs=2, help="Those of a two-hop query with no anchor.")
def patterns_command(name: str, minutes: float, count: int, types: tuple[str, ...] | None) -> None:
    with scratch_client() as kg, tempfile.NamedTemporaryFile("w", suffix=".tsv", encoding="utf-8") as file:
        file.writelines("\t".join(triple) + "\n" for triple in read_triples(name, "train"))
        file.flush()
        kg.load(file.name)
        kg.wait(kg.train("m", minutes=minutes, members=["qirl", "complex"])[0]["jobId"])
        cycles(kg, name, count)
        speed(kg, name, count)
        if types:
            unanchored(kg, types)


if __name__ == "__main__":
    main()
