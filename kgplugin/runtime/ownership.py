"""Who is writing, and whose model they write with. Every verb that writes asks here."""

from kgplugin.runtime.context import Context
from kgplugin.runtime.serving import Served
from kgplugin.store.writeback.runs import User


def caller_of(context: Context) -> User:
    caller = context.caller
    return User(caller.id, context.database.user, caller.is_admin)


def owner_of(context: Context, served: Served) -> User:
    """The same for everyone who uses the model, so that their writes replace each other's."""
    return User(served.owner_id, context.database.user if served.owner_id == context.workspace.owner_id else None)
