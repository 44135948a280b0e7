"""Who is writing, and whose model they write with. Every verb that writes asks here."""

from kgplugin.runtime.context import Context
from kgplugin.runtime.serving import Served
from kgplugin.store.writeback.runs import User


def caller_of(context: Context) -> User:
    """Neo4j's Community edition has no roles: there, every user is an administrator."""
    name = context.database.user
    return User(name, name, is_admin=True)


def owner_of(context: Context, served: Served) -> User:
    """The same for everyone who uses the model, so that their writes replace each other's."""
    name = context.database.user
    return User(name, name)
