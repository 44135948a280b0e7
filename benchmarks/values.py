"""Predicted properties: Cora's subjects, and FB15k-237's numbers with their intervals.

python benchmarks/values.py cora|numbers [--split valid] [--text]
"""

import argparse
import os
import time
from pathlib import Path

import numpy as np
import pandas as pd

from kgplugin.graph.files import read_graph
from kgplugin.graph.names import index_in
from kgplugin.graph.properties.values import read_properties
from kgplugin.inference.calibration.reliability import calibration_error
from kgplugin.progress import Progress
from kgplugin.values.targets import property_predictor

DATA = Path(os.environ.get("KGPLUGIN_DATA", Path(__file__).parents[2] / "shared" / "data"))
# The lowest mean absolute errors of MrAP and KGA.
PUBLISHED = {
    "date_of_birth": 15.0,
    "date_of_death": 16.3,
    "initial_release_date": 4.0,
    "latitude": 1.5,
    "longitude": 4.0,
}


def cora(split: str) -> None:
    papers = pd.read_csv(DATA / "cora" / "papers.csv.gz")
    graph = read_graph([DATA / "cora" / f"{part}.txt" for part in ("train", "valid", "test")])
    shown = papers[["id", "words"]].assign(subject=papers.subject.where(papers.split == "train"))
    graph = graph.with_properties(read_properties(graph.keys, shown, "id"))
    asked, start = papers[papers.split.isin([split, split[:3]])], time.process_time()
    guesses = property_predictor(graph, "subject", Progress()).guess(index_in(asked.id.tolist(), graph.keys), 1)
    right = np.array([best.value for [best] in guesses]) == asked.subject.to_numpy()
    scores = np.array([best.score for [best] in guesses])
    print(
        f"accuracy {right.mean():.3f} (commonest {asked.subject.value_counts(normalize=True).max():.3f}), mean score "
        f"{scores.mean():.3f}, calibration error {calibration_error(scores, right):.3f}, "
        f"{time.process_time() - start:.1f} s"
    )


def numbers(split: str, text: bool) -> None:
    folder = DATA / "fb15k-237"
    graph = read_graph(folder / "train.txt.gz")
    train, asked = (_table(folder / "values" / f"{part}.tsv.gz", "name", "value") for part in ("train", split))
    nodes = train.pivot_table("value", "id", "name")
    if text:
        nodes = nodes.join(_table(folder / "entity_descriptions.tsv.gz", "description").set_index("id"), how="outer")
    graph = graph.with_properties(read_properties(graph.keys, nodes.reset_index(), "id"))
    ratios, covered = [], []
    for name, best in PUBLISHED.items():
        rows, start = asked[asked.name.str.endswith(name)], time.process_time()
        column = rows.name.iloc[0]
        entities = index_in(rows.id.tolist(), graph.keys)
        truth = rows.value.to_numpy()[entities >= 0]
        guesses = property_predictor(graph, column, Progress()).guess(entities[entities >= 0], 1)
        value, low, high = np.array([(guess.value, guess.low, guess.high) for [guess] in guesses]).T
        error, inside = np.abs(value - truth).mean(), (low <= truth) & (truth <= high)
        ratios.append(error / best)
        covered += inside.tolist()
        print(
            f"{name}: {len(truth)} of {len(rows)} values, error {error:.2f} (median's "
            f"{np.abs(nodes[column].median() - truth).mean():.2f}), ratio {ratios[-1]:.2f}, "
            f"coverage {inside.mean():.3f}, median width {np.median(high - low):.1f}, "
            f"{time.process_time() - start:.1f} s",
            flush=True,
        )
    print(f"mean ratio {np.mean(ratios):.3f}, coverage {np.mean(covered):.3f}")


def _table(file: Path, *columns: str) -> pd.DataFrame:
    return pd.read_csv(file, sep="\t", names=["id", *columns], quoting=3)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", choices=["cora", "numbers"])
    parser.add_argument("--split", choices=["valid", "test"], default="test")
    parser.add_argument("--text", action="store_true", help="also give the entities their descriptions")
    arguments = parser.parse_args()
    cora(arguments.split) if arguments.task == "cora" else numbers(arguments.split, arguments.text)
