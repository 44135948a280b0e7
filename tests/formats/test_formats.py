"""What users stored with each format version still opens whole."""

import json
import lzma
from pathlib import Path

import pyoxigraph
import pytest

from tests.formats.dumps import restore
from tests.formats.store import ask

VERSIONS = sorted(Path(__file__).parent.glob("version-*"))


def canonical(file):
    dataset = pyoxigraph.Dataset(pyoxigraph.parse(path=file))
    dataset.canonicalize(pyoxigraph.CanonicalizationAlgorithm.UNSTABLE)
    return set(dataset)


@pytest.mark.parametrize("folder", VERSIONS, ids=lambda folder: folder.name)
def test_a_stored_database_and_its_models_open(kg, folder, tmp_path):
    restore(kg, (folder / "database.json").read_text())
    for model, answers in json.loads((folder / "answers.json").read_text()).items():
        kg.model.import_(model, lzma.decompress((folder / f"{model}.kgmodel.xz").read_bytes()))
        assert answers
        now = ask(kg, model, top_k=500)
        # Version 1 recorded a number for one end of each link, which now counts for half.
        assert max(now, key=now.get) == max(answers, key=answers.get), model
        assert {key: now[key] for key in answers} == pytest.approx(
            answers, abs=0.4 if folder.name == "version-1" else 0.02
        ), model
    runs = kg.run.list()
    assert [run["kind"] for run in runs] == ["confidence", "rules", "links", "links"]
    for run in runs:
        kg.undo(run["run"])
    assert kg.cypher("MATCH ()-[r]->() WHERE r._kgRun IS NOT NULL OR r.kgConfidence IS NOT NULL RETURN r") == []
    kg.export(tmp_path / "export.nq")
    assert canonical(tmp_path / "export.nq") == canonical(folder / "export.nq")
