"""What `target` gains at an equal number of steps: `python -m benchmarks.target [METHOD ...]`.

Both trainings have the same held-out edges of the target type. Only one of them tells its trainer of the target.
"""

import sys

import numpy as np
import pandas as pd

from benchmarks.missing_facts import movielens
from benchmarks.reasons import with_error
from benchmarks.scratch import DATA
from kgplugin.evaluation.ranking import rank_questions
from kgplugin.graph.arrays import Floats
from kgplugin.graph.files import read_graph
from kgplugin.graph.graph import Graph
from kgplugin.graph.holdout import split_graph
from kgplugin.graph.merging import graph_of_triples
from kgplugin.graph.splits import Split
from kgplugin.graph.vocabulary import Alignment
from kgplugin.models.registry import model_class
from kgplugin.training.distributed import new_trainer
from kgplugin.training.loop import validation_questions

STEPS = {"rules": (100,), "complex": (200, 1000)}
SETTINGS = {"complex": {"rank": 32, "negatives": 256}}
SEEDS = 2


def graphs() -> dict[str, tuple[Graph, str]]:
    edges = pd.read_csv(DATA / "hetionet-sample" / "edges-5k.sif.gz", sep="\t")
    return {
        "Hetionet sample": (graph_of_triples(list(edges.itertuples(index=False, name=None))), "CtD"),
        "MovieLens-100k": (movielens(), "IN_GENRE"),
        "CoDEx-S": (read_graph(DATA / "codex-s" / "train.txt"), "P27"),
    }


def reciprocal_ranks(split: Split, method: str, steps: int, seed: int, target: list[str] | None) -> Floats:
    model = model_class(method).create(split.train, 60, SETTINGS.get(method, {}), seed)
    trainer = new_trainer(model, split.train, split.valid, seed, target)
    for step in range(steps):
        if not trainer.finished:
            trainer.step(step / steps)
    questions = validation_questions(split)
    predictor = model.eval().bind(split.train, Alignment.identity(split.train))
    return 1 / rank_questions(predictor, questions, len(questions))


def main(methods: list[str]) -> None:
    print("graph | method | steps | MRR without | MRR with | gain")
    for name, (graph, type_) in graphs().items():
        splits = [split_graph(graph, seed, [type_]) for seed in range(SEEDS)]
        for method in methods:
            for steps in STEPS[method]:
                plain, focused = (
                    np.concatenate(
                        [reciprocal_ranks(split, method, steps, n, target) for n, split in enumerate(splits)]
                    )
                    for target in (None, [type_])
                )
                cells = name, method, steps, f"{plain.mean():.3f}", f"{focused.mean():.3f}", with_error(focused - plain)
                print(*cells, sep=" | ", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:] or list(STEPS))
