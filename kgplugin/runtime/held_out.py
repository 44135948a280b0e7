"""A model as it was before it learned its held-out edges, so that it can be judged on them."""

from dataclasses import replace

import msgspec

from kgplugin.catalog import archive
from kgplugin.catalog.trained_model import TrainedModel, read_split, restore_model
from kgplugin.graph.splits import Split
from kgplugin.runtime.context import Context
from kgplugin.runtime.publishing import own_catalog
from kgplugin.runtime.readable import readable_split
from kgplugin.training.checkpoint import Checkpoint


def before_final_pass(context: Context, name: str) -> tuple[TrainedModel, Split]:
    model, checkpoint = own_catalog(context, name).load_with_checkpoint(name)
    what = f"The checkpoint of model '{name}'"
    document, tensors = archive.decode(checkpoint, what)
    with archive.reading(what):
        saved = msgspec.convert(document, Checkpoint).members
        members = {
            m.method: restore_model(m.method, m.settings, tensors).eval() for m in saved if m.method in model.members
        }
    return replace(model, members=members), readable_split(context, name, read_split(tensors))
