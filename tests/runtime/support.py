"""Users of the real server, and the roles and identities that Community cannot give them."""

import secrets
from dataclasses import replace

import kgplugin
from kgplugin.client.client import Client
from kgplugin.store.bolt import BoltDatabase
from kgplugin.store.database import Changes

PASSWORD = secrets.token_hex(16)


class Restricted(BoltDatabase):
    """As Enterprise shows a graph: what may not be traversed is absent, and a property that may not be read is null.

    Its change feed, like the jar's, hears nothing of a revoked privilege.
    """

    types = labels = properties = ()
    admin = False
    pretends = {}

    def deny(self, types=(), labels=(), properties=()):
        self.types, self.labels, self.properties = self.privileges = types, labels, properties

    def read(self, query, parameters=None):
        for name in self.properties:
            query = query.replace(f".`{name}`", ".absent").replace(f".{name}", ".absent")
        if parameters and "names" in parameters:
            parameters = parameters | {"names": [name for name in parameters["names"] if name not in self.properties]}
        rows = super().read(query, parameters)
        return [r for r in rows if r.get("type") not in self.types and not {*r.get("labels", ())} & {*self.labels}]

    def changes(self, cursor):
        return Changes("feed", cursor == "feed", [], [])

    def is_admin(self):
        return self.admin

    def identity(self):
        return replace(super().identity(), **self.pretends)


class Team:
    def __init__(self, kg, stack):
        self._kg, self._stack = kg, stack

    def add(self, name):
        """A new user, connected through the jar."""
        self._kg.cypher("CREATE USER $name SET PASSWORD $word CHANGE NOT REQUIRED", name=name, word=PASSWORD)
        return self.connect(name)

    def connect(self, name, plugin=True):
        return self._stack.enter_context(kgplugin.connect(self._kg.database.uri, name, PASSWORD, plugin=plugin))

    def restricted(self, name, **pretends):
        """A user whose verbs run in this process, on a `Restricted` database."""
        query = "CREATE USER $name IF NOT EXISTS SET PASSWORD $word CHANGE NOT REQUIRED"
        self._kg.cypher(query, name=name, word=PASSWORD)
        database = Restricted(self._kg.database.uri, name, PASSWORD)
        database.pretends = pretends
        return self._stack.enter_context(Client(database, plugin=False))

    def disband(self):
        for row in self._kg.cypher("SHOW USERS YIELD user WHERE user <> 'neo4j'"):
            self._kg.cypher("DROP USER $name", name=row["user"])


def models(kg):
    return [row["model"] for row in kg.model.list()]


def guesses(kg, model="m", person="p0"):
    return [(row["node"]["name"], row["score"]) for row in kg.predict(person, "CITIZEN_OF", model=model)]
