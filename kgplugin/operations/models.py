"""kg.model.list, drop, export and import."""

from dataclasses import replace

import msgspec

from kgplugin.catalog import archive
from kgplugin.catalog.folder import Catalog
from kgplugin.catalog.health import check_weights
from kgplugin.catalog.trained_model import TrainedModel
from kgplugin.errors import InputError
from kgplugin.evaluation.drift import drift
from kgplugin.graph.derived import derived
from kgplugin.operations.train import refuse_while_training
from kgplugin.options import Options
from kgplugin.paths import checked_name
from kgplugin.runtime.context import Context
from kgplugin.runtime.publishing import find_model, own_catalog, place_of, published_models
from kgplugin.runtime.readable import readable_model, readable_record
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
    *("owner", "published", "pending"),
)


class ImportOptions(Options):
    graph: str | None = None  # the projection to serve it on; by default, the one that it was trained on
    replace: bool = False


class ExportOptions(Options):
    whole: bool = False  # for administrators: keep the names that the graph no longer shows


def list_models(context: Context, config: Options) -> list[Row]:
    """Your models and the published ones: what each is made of, and how far its graph has moved since training."""
    catalog = catalog_of(context)
    return [
        _row(context, name) for name in sorted({*catalog.names(), *catalog.resumable(), *published_models(context)})
    ]


def drop(context: Context, model: str, config: Options) -> list[Row]:
    """Delete a model and its checkpoints. What it wrote into the graph stays until its runs are undone."""
    refuse_while_training(context, model)
    own_catalog(context, model).drop(model)
    with context.workspace.register.editing() as contents:
        place_of(context, contents)[1].published.pop(model, None)
    forget(context, model)
    return [{"model": model}]


def export_model(context: Context, model: str, config: ExportOptions) -> list[Row]:
    """A model as the bytes of one safetensors file. It holds the nodes' keys, but none of the graph's facts.

    `leftOut` counts the keys and names that you can no longer read, which the file does not hold.
    """
    trained, left_out = own_catalog(context, model).load(model, "cpu"), 0
    if config.whole:
        context.require_admin("export a model whole")
    else:
        trained, left_out = readable_model(context, model, trained)
    return [{"model": model, "bytes": trained.to_bytes(), "leftOut": left_out}]


def import_model(context: Context, model: str, content: object, config: ImportOptions) -> list[Row]:
    """Add a model that was exported, or trained from files."""
    catalog = catalog_of(context)
    if checked_name("model", model) in catalog.names() and not config.replace:
        raise InputError(f"There is a model '{model}' already. Choose another name, or set 'replace'.")
    if not isinstance(content, bytes | bytearray):
        raise InputError("kg.model.import needs the bytes of a model file, as kg.model.export yields them.")
    refuse_while_training(context, model)
    trained = TrainedModel.from_bytes(bytes(content), "The file", "cpu")
    check_weights(trained, "The file")
    with archive.reading("The file"):
        own = projection_of(trained.record)
    if config.graph is None and own.cypher:
        raise InputError(
            f"The model was trained on the result of a query, which is not run unseen: {own.cypher}\n"
            "Make a projection with kg.graph.project, and name it as 'graph'."
        )
    snapshot = context.snapshot(
        own if config.graph is None else context.projection(config.graph), trained.record.features
    )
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
    return [_row(context, model)]


@derived
def _drift(snapshot: Snapshot, catalog: Catalog, name: str, version: tuple[int, ...]) -> Row:
    return drift(catalog.record(name), *catalog.training_data(name), snapshot.graph)


def _row(context: Context, name: str) -> Row:
    own, publisher = catalog_of(context), published_models(context).get(name)
    is_anothers = publisher is not None and not own.has(name)
    return (
        dict.fromkeys(_COLUMNS)
        | {"model": name, "owner": publisher.user if publisher and is_anothers else context.database.user}
        | {"published": is_anothers or (publisher is not None and publisher.id == context.workspace.owner_id)}
        | {"pending": name in own.pending()}
        | (_describe(context, name) if is_anothers or own.has(name) else {"status": "unfinished"})
    )


def _describe(context: Context, name: str) -> Row:
    """A model that cannot be read or served is still listed, with the reason."""
    row: Row = {}
    try:
        source, record = find_model(context, name), readable_record(context, name)
        row = record.summary() | {"trainedAt": record.trained_at, "members": msgspec.to_builtins(record.members)}
        source.catalog.verify(name)
        # Drift would count, for others, the facts that are hidden from them.
        if source.publisher is None:
            snapshot = context.snapshot(projection_of(source.record()))
            row |= _drift(snapshot, source.catalog, name, source.catalog.version(name))
        return row | {"status": "ready"}
    except InputError as error:
        return row | {"status": "unusable", "notes": [str(error)]}
