"""Duplicates: accuracy on DBLP-ACM and ReVerb45K, false alarms on graphs with few, and time on made-up people.

python benchmarks/duplicates.py dblp|reverb|clean|people [--nodes N ...]
"""

import argparse
import gzip
import os
import resource
import time
from collections.abc import Iterable, Sequence
from itertools import combinations, pairwise
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from kgplugin.duplicates.nodes import Duplicate, Search, find_duplicates
from kgplugin.graph.graph import Graph
from kgplugin.graph.properties.values import read_properties

DATA = Path(os.environ.get("KGPLUGIN_DATA", Path(__file__).parents[2] / "shared" / "data"))
Pairs = set[tuple[int, int]]
Verdicts = dict[tuple[int, int], bool]


def graph_of(nodes: pd.DataFrame, heads: Sequence[int] = (), tails: Sequence[int] = ()) -> Graph:
    """A node for each row."""
    keys, head, tail = (
        pa.array(np.arange(len(nodes))).cast(pa.string()),
        *(np.array(x, np.int32) for x in (heads, tails)),
    )
    properties = read_properties(keys, nodes.assign(_row=np.arange(len(nodes))), "_row")
    return Graph(keys, ("LINK",), head, np.zeros_like(head), tail, properties=properties)


def people(count: int, copied: float = 0.1, seed: int = 0) -> tuple[pd.DataFrame, Pairs]:
    """Households that share a surname, an address and a telephone, and copies of some people with errors and gaps."""
    random, copies = np.random.default_rng(seed), int(count * copied / (1 + copied))
    count -= copies
    syllables = np.array([consonant + vowel for consonant in "bcdfghklmnprstvz" for vowel in "aeiou"], object)

    def words(kinds: int) -> np.ndarray:
        parts = random.choice(syllables, (4, kinds))
        frequency = 1 / (np.arange(kinds) + 10)
        spelt = parts[0] + parts[1] + parts[2] + np.where(random.random(kinds) < 0.5, parts[3], "")
        return random.choice(spelt, count, p=frequency / frequency.sum())

    def digits(below: int) -> np.ndarray:
        return random.integers(below, size=count).astype(str).astype(object)

    home = random.integers(count // 2, size=count)
    nodes = pd.DataFrame(
        {
            "name": words(2000) + " " + words(count // 3 + 20)[home],
            "address": (digits(200) + " " + words(count // 10 + 10) + " street")[home],
            "town": words(count // 100 + 5)[home],
            "phone": digits(10**9)[home],
            "born": random.integers(25_000, size=count).astype(float),
        }
    )
    originals = random.choice(count, copies, replace=False)
    copy = nodes.iloc[originals].reset_index(drop=True)
    for column in nodes:
        draw = random.random(copies)
        if column in ("name", "address"):
            cuts = random.integers(1, 8, copies)
            misspelt = [text[:cut] + "x" + text[cut + 1 :] for text, cut in zip(copy[column], cuts, strict=True)]
            copy[column] = np.where(draw > 0.75, misspelt, copy[column])
        if column != "name":
            copy[column] = copy[column].mask(draw < 0.15, nodes[column].to_numpy()[::-1][:copies]).mask(draw < 0.1)
    return pd.concat([nodes, copy], ignore_index=True), set(
        zip(originals.tolist(), range(count, count + copies), strict=True)
    )


def report(
    title: str, graph: Graph, true: Pairs, across: str | None = None, verdicts: Verdicts | None = None
) -> list[Duplicate]:
    """Pairs with a verdict count neither way."""
    start, true = time.process_time(), true - {*(verdicts or ())}
    found = find_duplicates(graph, Search(across=across, min_confidence=0.1, verdicts=verdicts or {}))
    seconds = time.process_time() - start
    right, claimed = np.array([pair[:2] in true for pair in found], bool), np.array([pair.confidence for pair in found])
    listed, ends = claimed >= 0.5, np.flatnonzero(np.diff(claimed, append=0))
    best = (2 * right.cumsum() / (np.arange(len(right)) + 1 + len(true)))[ends].max(initial=0)
    print(
        f"{title}: {graph.num_entities:,} nodes, {len(true):,} true pairs, {listed.sum():,} listed, "
        f"{right[listed].sum():,} right, F1 {2 * right[listed].sum() / max(listed.sum() + len(true), 1):.3f}, "
        f"best {best:.3f}, {seconds:.1f} s, peak {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20:.1f} GB"
    )
    for low, high in pairwise([0.1, 0.3, 0.5, 0.7, 0.9, 1.01]):
        if (own := (low <= claimed) & (claimed < high)).any():
            print(f"  from {low}: {own.sum():,} pairs, claimed {claimed[own].mean():.2f}, true {right[own].mean():.2f}")
    return found


def equal_texts(texts: pd.Series, true: Pairs) -> None:
    """The trivial baseline."""
    plain = texts.str.lower().str.replace(r"\W", "", regex=True)
    listed = _pairs(plain.groupby(plain).indices.values())
    print(f"  equal {texts.name}: {len(listed):,} listed, F1 {2 * len(listed & true) / (len(listed) + len(true)):.3f}")


def dblp() -> None:
    folder = DATA / "dblp-acm"
    # Some rows have stray cells at their end.
    parts = (pd.read_csv(folder / f"{name}.csv.gz", usecols=range(5)).assign(source=name) for name in ("acm", "dblp"))
    nodes = pd.concat(parts, ignore_index=True)
    row = {key: number for number, key in enumerate(nodes.id)}
    true = _pairs([row[key] for key in pair] for pair in _lines(folder / "matches.tsv"))
    report("across", graph_of(nodes), true, "source")
    report("without across", graph_of(nodes), true)
    equal_texts(nodes.title, true)


def reverb() -> None:
    keys, heads, tails = _triples(DATA / "reverb45k" / "triples.tsv.gz")
    true = _pairs(keys.get_indexer(cluster).tolist() for cluster in _lines(DATA / "reverb45k" / "gold_clusters.tsv.gz"))
    nodes = pd.DataFrame({"name": keys})
    found = report("ReVerb45K", graph := graph_of(nodes, heads, tails), true)
    for seed in range(3):
        judged = (found[row][:2] for row in np.random.default_rng(seed).choice(len(found), 100, replace=False))
        report("after 100 verdicts", graph, true, verdicts={pair: pair in true for pair in judged})
    equal_texts(nodes.name, true)


def clean() -> None:
    keys, heads, tails = _triples(DATA / "fb15k-237" / "train.txt.gz")
    names = dict(_lines(DATA / "fb15k-237" / "entity_labels.tsv"))
    report("FB15k-237", graph_of(pd.DataFrame({"name": keys.map(names)}), heads, tails), set())
    for table in "customers", "orders", "products":
        report(table, graph_of(pd.read_csv(DATA / "northwind" / f"{table}.csv", on_bad_lines="skip")), set())
    report("households", graph_of(people(10_000, copied=0)[0]), set())


def _lines(file: Path) -> list[list[str]]:
    with (gzip.open if file.suffix == ".gz" else open)(file, "rt", encoding="utf-8") as lines:
        return [line.rstrip("\n").split("\t") for line in lines]


def _triples(file: Path) -> tuple[pd.Index, np.ndarray, np.ndarray]:
    heads, _, tails = zip(*_lines(file), strict=True)
    keys = pd.Index(sorted({*heads, *tails}))
    return keys, keys.get_indexer(heads), keys.get_indexer(tails)


def _pairs(groups: Iterable[Sequence[int]]) -> Pairs:
    return {pair for group in groups for pair in combinations(sorted(group), 2)}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="+", choices=["dblp", "reverb", "clean", "people"])
    parser.add_argument("--nodes", type=int, nargs="+", default=[10_000, 100_000, 1_000_000])
    arguments = parser.parse_args()
    find_duplicates(graph_of(people(100)[0]), Search())  # compiles the kernels
    for task in arguments.tasks:
        for size in arguments.nodes if task == "people" else ():
            table, copies = people(size)
            report("people", graph_of(table), copies)
        if task != "people":
            {"dblp": dblp, "reverb": reverb, "clean": clean}[task]()
