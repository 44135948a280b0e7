"""Adds verdicts to a stored database: `python -m tests.formats.store_reviewed FOLDER`.

Run it with the release that stored FOLDER, against an empty Neo4j.
"""

import lzma
import sys
from pathlib import Path

import kgplugin
from tests.formats.dumps import dump, restore


def prediction(kg, source, model):
    query = "MATCH ({name: $source})-[p:PREDICTED {model: $model}]->() RETURN p ORDER BY p.confidence DESC"
    return kg.cypher(query, source=source, model=model)[0]["p"]


def store(kg, folder):
    restore(kg, (folder / "database.json").read_text())
    for model in "qirl", "stare":
        kg.model.import_(model, lzma.decompress((folder / f"{model}.kgmodel.xz").read_bytes()))
    kg.complete.write(model="qirl", types=["citizenOf"], nodes=[f"p{p}" for p in range(0, 48, 7)], top_k=1)
    kg.accept(prediction(kg, "p0", "qirl"))
    kg.reject(prediction(kg, "p7", "qirl"))
    kg.complete.write(model="qirl", types=["citizenOf"], nodes=["p14", "p21"], limit=0)
    kg.complete.write(model="stare", types=["bornIn"], nodes=["p1"], qualifiers={"year": 1990}, top_k=2)
    kg.reject(prediction(kg, "p1", "stare"))
    (folder / "reviewed.json.xz").write_bytes(lzma.compress(dump(kg).encode()))


if __name__ == "__main__":
    with kgplugin.connect(plugin=False) as client:
        store(client, Path(sys.argv[1]))
