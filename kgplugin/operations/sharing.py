"""kg.model.publish, unpublish, owners and reassign."""

from pathlib import Path

from kgplugin.errors import InputError, unknown
from kgplugin.options import Options
from kgplugin.runtime.context import Context
from kgplugin.runtime.enrolment import Enrolment
from kgplugin.runtime.job_table import JobTable
from kgplugin.runtime.publishing import catalog_in, own_catalog, place_of, publishers
from kgplugin.runtime.register import Contents, DatabaseEntry, Owner, projections_in
from kgplugin.runtime.serving import projection_of
from kgplugin.store.database import Row


class ReassignOptions(Options):
    models: list[str] | None = None  # only these, and no projections


def publish(context: Context, model: str, config: Options) -> list[Row]:
    """Let the database's other users answer with your model, on what they may read. It follows your retraining."""
    catalog, register = own_catalog(context, model), context.workspace.register
    catalog.verify(model)
    if cypher := projection_of(catalog.record(model)).cypher:
        context.require_admin("publish a model whose graph comes from a query, since that runs as each of its users")
    with register.editing() as contents:
        database, owner = place_of(context, contents)
        if (other := publishers(register.root, database).get(model, owner)) is not owner:
            raise InputError(f"{other.user} has published a model '{model}' already. Give yours another name.")
        for anyone in database.owners:
            anyone.published.pop(model, None)
        owner.published[model] = cypher
    return [{"model": model, "owner": owner.user, "published": True}]


def unpublish(context: Context, model: str, config: Options) -> list[Row]:
    """Make a model its owner's alone again. What others wrote with it stays. For its owner or an administrator."""
    register = context.workspace.register
    with register.editing() as contents:
        database, caller = place_of(context, contents)
        published = publishers(register.root, database)
        if model not in published:
            raise unknown("published model", model, published)
        if (owner := published[model]) is not caller:
            context.require_admin(f"unpublish a model of {owner.user}'s")
        del owner.published[model]
    return [{"model": model, "owner": owner.user, "published": False}]


def list_owners(context: Context, config: Options) -> list[Row]:
    """For administrators: who owns the engine's models and projections.

    `status` is active, dropped (the user or the database), elsewhere (another database) or unclaimed.
    """
    context.require_admin("list the owners of models")
    return _owners(context, context.workspace.register.read())


def reassign(context: Context, owner: str, user: str, config: ReassignOptions) -> list[Row]:
    """For administrators: give an owner's models and projections to a user of this database.

    `owner` is as kg.model.owners lists it, or a user's name that it lists only once.
    """
    context.require_admin("reassign models")
    if config.models == []:
        raise InputError("'models' is empty. Leave it out to take all.")
    register = context.workspace.register
    with register.editing() as contents:
        held = _one_of(_owners(context, contents), owner)
        database, _ = place_of(context, contents)
        heir = _heir(context, contents, database, user)
        models, graphs = (held["models"], held["graphs"]) if config.models is None else (sorted({*config.models}), [])
        if missing := [name for name in models if name not in held["models"]]:
            raise unknown("model", missing[0], held["models"])
        _move(register.root / held["owner"], register.root / heir.folder, user, models, graphs)
        origin, former = contents.folders().get(held["owner"], (None, None))
        for name in models:
            heir.published.pop(name, None)
            if former and name in former.published:
                cypher = former.published.pop(name)
                heir.published |= {name: cypher} if origin is database else {}
    return [{"user": user, "models": models, "graphs": graphs}]


def _owners(context: Context, contents: Contents) -> list[Row]:
    here, _ = place_of(context, contents)
    known, rows = contents.folders(), []
    for folder in sorted(context.workspace.register.root.glob("*/")):
        row: Row = {"owner": folder.name, "user": None, "database": None, "status": "unclaimed"}
        models, graphs = _holdings(folder)
        published = []
        if folder.name in known:
            database, owner = known[folder.name]
            status = "dropped" if owner.dropped or database.dropped else "active" if database is here else "elsewhere"
            row |= {"user": owner.user, "database": database.name, "status": status}
            published = [name for name in models if name in owner.published]
        if models or graphs:
            rows.append(row | {"models": models, "published": published, "graphs": graphs})
    return sorted(rows, key=lambda row: (row["status"], row["user"] or ""))


def _holdings(folder: Path) -> tuple[list[str], list[str]]:
    catalog = catalog_in(folder)
    return sorted({*catalog.names(), *catalog.resumable()}), projections_in(folder).names()


def _one_of(owners: list[Row], given: str) -> Row:
    found = [row for row in owners if given in (row["owner"], row["user"])]
    if not found:
        raise unknown("owner", given, [row["user"] or row["owner"] for row in owners])
    if len(found) > 1:
        choices = ", ".join(f"{row['owner']} ({row['status']})" for row in found)
        raise InputError(f"Several owners are called '{given}'. Give one of: {choices}.")
    return found[0]


def _heir(context: Context, contents: Contents, database: DatabaseEntry, user: str) -> Owner:
    """One of the server's own users, or anyone else who has made a call."""
    users = context.database.users() or {}
    names = {*users, *(owner.user for owner in database.owners if not owner.dropped)}
    if user not in names:
        raise unknown("user", user, names)
    enrolment = Enrolment(context.workspace.register.root, contents, context.database.identity(), users)
    return enrolment.owner(database, user, users.get(user))


def _move(source: Path, target: Path, user: str, models: list[str], graphs: list[str]) -> None:
    for folder in source, target:
        for job in JobTable(folder / "jobs").rows():
            if job["status"] == "running" and job["subject"] in models:
                raise InputError(f"A job is using the model '{job['subject']}'. Wait for it, or have it cancelled.")
    for kind, moved, held in zip(("model", "graph"), (models, graphs), _holdings(target), strict=True):
        if clashes := sorted({*moved} & {*held}):
            raise InputError(
                f"{user} has a {kind} '{clashes[0]}' already, so nothing was moved. Drop it, or choose with 'models'."
            )
    for name in graphs:
        projections_in(source).move(name, projections_in(target))
    for name in models:
        catalog_in(source).move(name, catalog_in(target))
