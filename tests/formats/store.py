"""Stores a database and a model of each method in today's formats: `python -m tests.formats.store FOLDER`.

Run it once for each new format version, and never again for a released one.
"""

import json
import lzma
import sys
from pathlib import Path

from benchmarks.scratch import scratch_client
from kgplugin.catalog.trained_model import TrainedModel
from tests.formats.dumps import dump
from tests.support import train

CASES = Path(__file__).parents[1] / "cases"
FILES = "01_annotations.ttl", "02_quoted_not_asserted.ttl", "03_same_triple_twice.ttl", "10_wd_ranks.json"
# ULTRA is left out, since its model is the publisher's weights. A blend stands in its place.
SETTINGS = {
    "complex": {"rank": 8},
    "gnn-qe": {"width": 8, "layers": 2},
    "stare": {"width": 64},
    "quest": {"rank": 8, "hidden": 8},
    "qirl": {},
}


def rounded(content):
    """The model with short mantissas, so that it compresses to half its size."""
    model = TrainedModel.from_bytes(content, "The model")
    for member in model.members.values():
        for parameter in member.parameters():
            parameter.data = parameter.data.bfloat16().to(parameter.dtype)
    return model.to_bytes()


def ask(kg, model, top_k=3):
    return {row["node"]["uri"]: row["score"] for row in kg.predict("p0", "citizenOf", model=model, top_k=top_k)}


def store(kg, folder):
    rows = [(f"t{t}", "locatedIn", f"c{t % 3}", 1, "") for t in range(6)]
    rows += [(f"p{p}", "bornIn", f"t{p % 6}", 0.5 + p % 5 / 10, 1990 + p % 3) for p in range(48)]
    rows += [(f"p{p}", "citizenOf", f"c{p % 3}", 0.9, "") for p in range(48) if p % 7]
    table = folder / "people.tsv"
    table.write_text(
        "".join("\t".join(map(str, row)) + "\n" for row in [("head", "relation", "tail", "confidence", "year"), *rows])
    )
    kg.load([table, *(CASES / name for name in FILES)])
    table.unlink()
    answers = {}
    for method, settings in [*SETTINGS.items(), ("auto", {name: SETTINGS[name] for name in ("complex", "quest")})]:
        members = {"members": [*settings, "qirl"]} if method == "auto" else {}
        train(kg, method, method, minutes=0.06, settings=settings, **members)
        content = rounded(kg.model.export(method)[0]["bytes"])
        kg.model.import_(method, content, replace=True)
        (folder / f"{method}.kgmodel.xz").write_bytes(lzma.compress(content))
        answers[method] = ask(kg, method)
    kg.export(folder / "export.nq")
    for limit in 4, 3:
        kg.complete.write(model="qirl", limit=limit)
    kg.rules.write(model="qirl")
    kg.confidence.write(model="quest")
    (folder / "answers.json").write_text(json.dumps(answers, indent=1))
    (folder / "database.json").write_text(dump(kg))


if __name__ == "__main__":
    (target := Path(sys.argv[1])).mkdir()
    with scratch_client() as client:
        store(client, target)
