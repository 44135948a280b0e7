"""kg.model.list, drop, export and import."""

from dataclasses import replace

import msgspec

from kgplugin.catalog import archive
from kgplugin.catalog.folder import Catalog
from kgplugin.catalog.trained_model import TrainedModel
from kgplugin.errors import InputError
from kgplugin.evaluation.drift import drift
from kgplugin.graph.derived import derived
from kgplugin.operations.train import refuse_while_training
from kgplugin.options import Options
from kgplugin.paths import checked_name
from kgplugin.runtime.context import Context
from kgplugin.runtime.serving import catalog_of, forget, projection_of
from kgplugin.store.database import Row
from kgplugin.store.sync.snapshot import Snapshot

_COLUMNS = (
    *("model", "status", "method", "chosen", "trainedAt", "seconds", "nodes", "relationships", "qualifiers"),
    *(
        "validationMrr",
        "testMrr",
        "nodesAdded",
        "relationshipsAdded",
        "relationshipsRemoved",
        "drift",
        "members",
        "notes",
    ),
)


class ImportOptions(Options):
    graph: str | None = None  # the projection to serve it on; by default, the one that it was trained on
    replace: bool = False


def list_models(context: Context, config: Options) -> list[Row]:
    """Your models in this database, what each is made of, and how far its graph has moved since it was trained."""
    catalog = catalog_of(context)
    rows = {name: {"status": "unfinished"} for name in catalog.resumable()}
    rows |= {name: _describe(context, name) for name in catalog.names()}
    return [dict.fromkeys(_COLUMNS) | {"model": name} | rows[name] for name in sorted(rows)]


def drop(context: Context, model: str, config: Options) -> list[Row]:
    """Delete a model and its checkpoint. What it wrote into the graph stays until its runs are undone."""
    refuse_while_training(context, model)
    catalog_of(context).drop(model)
    forget(context, model)
    return [{"model": model}]


def export_model(context: Context, model: str, config: Options) -> list[Row]:
    """A model as the bytes of one safetensors file. It holds the nodes' keys, but none of the graph's facts."""
    return [{"model": model, "bytes": catalog_of(context).load(model).to_bytes()}]


def import_model(context: Context, model: str, content: object, config: ImportOptions) -> list[Row]:
    """Add a model that was exported, or trained from files."""
    catalog = catalog_of(context)
    if checked_name("model", model) in catalog.names() and not config.replace:
        raise InputError(f"There is a model '{model}' already. Choose another name, or set 'replace'.")
    if not isinstance(content, bytes | bytearray):
        raise InputError("kg.model.import needs the bytes of a model file, as kg.model.export yields them.")
    refuse_while_training(context, model)
    trained = TrainedModel.from_bytes(bytes(content), "The file", "cpu")
    with archive.reading("The file"):
        own = projection_of(trained.record)
    if config.graph is None and own.cypher:
        raise InputError(
            f"The model was trained on the result of a query, which is not run unseen: {own.cypher}\n"
            "Make a projection with kg.graph.project, and name it as 'graph'."
        )
    snapshot = context.snapshot(own if config.graph is None else context.projection(config.graph))
    with archive.reading("The file"):
        predictor = trained.bind(snapshot.graph).predictor
    if snapshot.graph.num_statements and not (
        predictor.scorable.any() and any(map(trained.knows_type, snapshot.graph.types))
    ):
        raise InputError("The model knows none of this graph's node keys, or none of its relationship types.")
    # An empty database cannot tell its key yet, so that is left to be found when the model is used.
    projection = snapshot.projection if snapshot.graph.num_statements or config.graph else own
    record = msgspec.structs.replace(trained.record, projection=msgspec.to_builtins(projection))
    catalog.save(model, replace(trained, record=record, split=None))
    catalog.drop_checkpoint(model)
    return [dict.fromkeys(_COLUMNS) | {"model": model} | _describe(context, model)]


@derived
def _drift(snapshot: Snapshot, catalog: Catalog, name: str, version: tuple[int, ...]) -> Row:
    return drift(catalog.record(name), *catalog.training_data(name), snapshot.graph)


def _describe(context: Context, name: str) -> Row:
    """A model that cannot be read or served is still listed, with the reason."""
    catalog = catalog_of(context)
    row: Row = {}
    try:
        record = catalog.record(name)
        row = record.summary() | {"trainedAt": record.trained_at, "members": msgspec.to_builtins(record.members)}
        snapshot = context.snapshot(projection_of(record))
        return row | {"status": "ready"} | _drift(snapshot, catalog, name, catalog.version(name))
    except InputError as error:
        return row | {"status": "unusable", "notes": [str(error)]}
