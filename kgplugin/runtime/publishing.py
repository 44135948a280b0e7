"""What a model's name means to a caller: their own model, else one that another user has published."""

from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from kgplugin.catalog.folder import Catalog
from kgplugin.catalog.record import Record
from kgplugin.errors import InputError, RetryableError, unknown
from kgplugin.runtime.context import Context
from kgplugin.runtime.register import MODELS, Contents, DatabaseEntry, Owner
from kgplugin.store.sync.projection import Projection


@dataclass(frozen=True)
class ModelSource:
    name: str
    catalog: Catalog
    owner_id: str
    publisher: Owner | None = None  # if the model is not the caller's

    def record(self) -> Record:
        return self.catalog.record(self.name)

    def usable(self, projection: Projection) -> Projection:
        """The model's projection as the caller may run it."""
        if self.publisher is None:
            return projection
        if projection.cypher not in (None, self.publisher.published[self.name]):
            raise InputError(
                f"Model '{self.name}' now takes its graph from a query that was not published with it, "
                "and that is not run as you. An administrator must publish it again."
            )
        # The notes can quote the data.
        return replace(projection, notes=[])


def catalog_in(folder: Path) -> Catalog:
    return Catalog(folder / MODELS)


def find_model(context: Context, name: str) -> ModelSource:
    own = catalog_in(context.folder)
    if not own.has(name):
        published = published_models(context)
        if owner := published.get(name):
            return ModelSource(name, catalog_in(context.workspace.register.root / owner.folder), owner.id, owner)
        if name not in own.resumable():
            raise unknown("model", name, [*own.names(), *published])
    return ModelSource(name, own, context.workspace.owner_id)


def own_catalog(context: Context, name: str) -> Catalog:
    """For what only a model's owner may do."""
    own = catalog_in(context.folder)
    if name not in own.resumable() and (publisher := find_model(context, name).publisher):
        raise InputError(f"Model '{name}' belongs to {publisher.user}. Others can only answer with it.")
    return own


def published_models(context: Context) -> dict[str, Owner]:
    """All of this database's, the caller's included."""
    register = context.workspace.register
    database, _ = place_of(context, register.read())
    return publishers(register.root, database)


def publishers(root: Path, database: DatabaseEntry) -> dict[str, Owner]:
    pairs = ((name, owner) for owner in database.owners for name in owner.published)
    return {name: owner for name, owner in pairs if catalog_in(root / owner.folder).has(name)}


def place_of(context: Context, contents: Contents) -> tuple[DatabaseEntry, Owner]:
    """The caller's database and the caller, in the register."""
    if not (place := contents.folders().get(context.folder.name)):
        raise RetryableError("The register of owners was replaced during the call. Try again.")
    return place
