"""A model as it was before it learned its held-out edges, so that it can be judged on them."""

from dataclasses import replace

import msgspec
import numpy as np

from kgplugin.catalog import archive
from kgplugin.catalog.trained_model import TrainedModel, read_split, restore_model
from kgplugin.errors import InputError
from kgplugin.graph.splits import Split
from kgplugin.runtime.context import Context
from kgplugin.runtime.serving import catalog_of
from kgplugin.training.checkpoint import Checkpoint


def before_final_pass(context: Context, name: str) -> tuple[TrainedModel, Split]:
    catalog = catalog_of(context)
    model = catalog.load(name)
    if (split := model.split) is None:
        raise InputError(f"Model '{name}' was imported, so it has no held-out edges. Give some as 'test' (--test).")
    what = f"The checkpoint of model '{name}'"
    document, tensors = archive.decode(catalog.checkpoint(name), what)
    with archive.reading(what):
        saved = msgspec.convert(document, Checkpoint).members
        members = {
            m.method: restore_model(m.method, m.settings, tensors).eval() for m in saved if m.method in model.members
        }
    if len(members) < len(model.members) or not np.array_equal(read_split(tensors).test_ids, split.test_ids):
        raise InputError(f"Model '{name}' is being trained again. Wait for that, or give edges as 'test' (--test).")
    return replace(model, members=members), split
