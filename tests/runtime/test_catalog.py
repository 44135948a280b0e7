"""A model's files: its checkpoints, its checksum, its name, and how they are written."""

import errno
import json
import lzma
import os
import signal
import subprocess
import sys
import unicodedata
from dataclasses import replace
from functools import partial
from pathlib import Path

import msgspec
import pytest
import torch
from safetensors.torch import load, save

from kgplugin import paths
from kgplugin.budget import Budget
from kgplugin.catalog import archive
from kgplugin.catalog.folder import Catalog
from kgplugin.catalog.record import Recipe
from kgplugin.errors import InputError
from kgplugin.progress import Progress
from kgplugin.runtime.serving import catalog_of
from kgplugin.training.api import make_split
from kgplugin.training.session import Session
from tests.runtime.support import guesses, models
from tests.support import create_towns, eventually, train
from tests.training.support import towns

RELEASED = Path(__file__).parents[1] / "formats" / "version-1"


def trained(catalog, rank):
    """Not yet saved."""
    recipe = Recipe(method="complex", minutes=0.02, steps=5, settings={"rank": rank})
    session = Session(make_split(towns(), None, 0), recipe, Budget(1, Progress(), timed=False))
    return session.train(partial(catalog.save_checkpoint, "m"))


def rank_of(checkpoint):
    return archive.decode(checkpoint, "It")[0]["members"][0]["settings"]["rank"]


def ranks(catalog):
    """Of the live model's checkpoint, and of the one that would be resumed."""
    return rank_of(catalog.load_with_checkpoint("m")[1]), rank_of(catalog.checkpoint("m"))


def rewritten(content, change, names=""):
    """With other weights under the same header."""
    metadata = json.loads(content[8 : 8 + int.from_bytes(content[:8], "little")])["__metadata__"]
    tensors = load(content)
    chosen = [n for n, t in tensors.items() if n.startswith("members/") and n.endswith(names) and t.is_floating_point()]
    return save(tensors | {name: change(tensors[name]) for name in chosen}, metadata)


def test_a_cancelled_retraining_leaves_the_live_checkpoint_and_can_be_resumed(kg):
    create_towns(kg, people=240)
    train(kg, settings={"rank": 8})
    before = kg.query.evaluate("m", per_shape=3)
    [job] = kg.train("m", method="complex", minutes=10, steps=10**8, settings={"rank": 16})
    eventually(lambda: kg.job.list()[0]["log"] or kg.job.list()[0]["progress"] > 0)
    assert kg.job.cancel(job["jobId"])[0]["status"] == "cancelled"
    assert kg.query.evaluate("m", per_shape=3) == before
    assert [(row["status"], row["pending"]) for row in kg.model.list()] == [("ready", True)]

    kg.wait(kg.model.resume("m", minutes=0.005)[0]["jobId"])
    [row] = kg.model.list()
    assert (row["members"][0]["settings"]["rank"], row["pending"]) == (16, False)
    assert kg.query.evaluate("m", per_shape=3) != before


def test_only_saving_makes_a_checkpoint_the_live_one(tmp_path):
    catalog = Catalog(tmp_path)
    first = trained(catalog, 2)
    assert (catalog.names(), catalog.resumable()) == ([], ["m"])
    catalog.save("m", first)
    second = trained(catalog, 3)
    assert ranks(catalog) == (2, 3)

    version = catalog.version("m")
    catalog.update("m", replace(first, record=msgspec.structs.replace(first.record, notes=["new"]), split=None))
    assert (ranks(catalog), catalog.record("m").notes) == ((2, 3), ["new"])
    assert catalog.version("m") != version

    catalog.save("m", second)
    assert (ranks(catalog), catalog.pending()) == ((3, 3), [])
    trained(catalog, 4)
    catalog.save("m", replace(second, split=None))
    assert catalog.resumable() == []
    with pytest.raises(InputError, match="Unknown model"):
        catalog.update("other", second)


def test_a_kill_between_a_model_and_its_checkpoint_pairs_nothing_wrong(tmp_path):
    catalog = Catalog(tmp_path)
    catalog.save("m", trained(catalog, 2))
    catalog.update("m", trained(catalog, 3))  # as far as `save` got
    assert ranks(catalog) == (3, 3)
    trained(catalog, 4)
    assert ranks(catalog) == (3, 4)


def test_a_training_that_diverged_never_replaces_the_model(tmp_path):
    catalog = Catalog(tmp_path)
    catalog.save("m", trained(catalog, 2))
    diverged = trained(catalog, 3)
    diverged.members["complex"].entities[0] = torch.nan
    with pytest.raises(InputError, match="NaN"):
        catalog.save("m", diverged)
    assert ranks(catalog)[0] == 2


def test_any_changed_byte_is_noticed():
    content = archive.encode({"kgplugin_sha256": "0" * 64}, {"weights": torch.arange(4.0)})
    assert archive.decode(content, "It")[1]["weights"].tolist() == [0, 1, 2, 3]
    for place in range(len(content)):
        with pytest.raises(InputError, match=r"damaged|newer"):
            archive.decode(content[:place] + bytes([content[place] ^ 3]) + content[place + 1 :], "It")


def test_a_damaged_model_is_listed_as_unusable(kg, kg_bolt):
    create_towns(kg)
    train(kg, steps=5)
    assert (kg.model.list()[0]["status"], bool(guesses(kg))) == ("ready", True)
    file = catalog_of(kg_bolt.context()).folder / "m.kgmodel"
    file.write_bytes(rewritten(file.read_bytes(), lambda weights: 2 * weights))
    [row] = kg.model.list()
    assert (row["status"], "checksum" in row["notes"][0]) == ("unusable", True)
    for call in lambda: guesses(kg), lambda: kg.model.split("m"), lambda: kg.model.publish("m"):
        with pytest.raises(InputError, match="damaged"):
            call()
    kg.model.drop("m")
    assert models(kg) == []


@pytest.mark.parametrize("method", ["complex", "gnn-qe", "qirl", "quest", "stare", "auto"])
def test_released_files_with_nan_or_zeroed_weights_are_unusable(kg_bolt, method):
    content = lzma.decompress((RELEASED / f"{method}.kgmodel.xz").read_bytes())
    files = {"sound": content, "nan": rewritten(content, lambda weights: weights * torch.nan)}
    files["zero"] = rewritten(content, torch.zeros_like)
    if method in ("complex", "quest", "auto"):
        files["zero table"] = rewritten(content, torch.zeros_like, "/relations")
    for name, stored in files.items():
        paths.write_atomically(catalog_of(kg_bolt.context()).folder / f"{name}.kgmodel", stored)
    statuses = {row["model"]: row["status"] for row in kg_bolt.model.list()}
    assert statuses == dict.fromkeys(files, "unusable") | {"sound": "ready"}
    with pytest.raises(InputError, match="NaN"):
        kg_bolt.model.import_("copy", files["nan"])


def test_names_that_differ_only_in_case_or_normal_form_have_their_own_files(kg_bolt):
    kg, names = kg_bolt, ["M", "m", "\u00c5", "\u00e5", "\u212b"]
    create_towns(kg, people=24)
    train(kg, "first", steps=2)
    for name in names:
        kg.model.import_(name, kg.model.export("first")[0]["bytes"])
        kg.graph.project(name)
    kg.model.drop("first")
    assert models(kg) == [row["name"] for row in kg.graph.list()] == names
    files = [unicodedata.normalize("NFD", file.name).casefold() for file in kg.context().folder.glob("[mg]*/*")]
    assert len(set(files)) == 10


def test_a_full_disk_leaves_the_old_file_and_no_other(tmp_path, monkeypatch):
    def full(handle):
        raise OSError(errno.ENOSPC, "No space left on device")

    paths.write_atomically(tmp_path / "file", b"old")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="No space"):
        paths.write_atomically(tmp_path / "file", b"new")
    assert [(file.name, file.read_bytes()) for file in tmp_path.iterdir()] == [("file", b"old")]


def test_a_killed_writers_partial_file_is_swept_but_a_live_ones_is_not(tmp_path):
    script = (
        "import os, pathlib, sys; from kgplugin import paths; os.fsync = lambda _: (print(flush=True), input());"
        "paths.write_atomically(pathlib.Path(sys.argv[1], 'slow'), b'part')"
    )
    (tmp_path / ".users").touch()
    command = [sys.executable, "-c", script, tmp_path]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as writer:
        writer.stdout.readline()
        paths.write_atomically(tmp_path / "file", b"")
        assert len(list(tmp_path.iterdir())) == 3
        writer.kill()
        assert writer.wait() == -signal.SIGKILL
    paths.write_atomically(tmp_path / "file", b"")
    assert sorted(file.name for file in tmp_path.iterdir()) == [".users", "file"]
