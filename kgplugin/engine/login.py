"""Who makes a call through the jar, and with which privileges."""

from collections.abc import Hashable
from dataclasses import dataclass

from kgplugin.engine.wire import Message
from kgplugin.store.database import Identity

# Neo4j counts a change to privileges as committed just before new transactions are given it.
_SETTLING_MILLIS = 1000


@dataclass(frozen=True)
class Login:
    user: str
    identity: Identity
    is_admin: bool
    system_transaction: int  # the system database's last, which every change to users and privileges moves
    privileges: Hashable


class Logins:
    def __init__(self) -> None:
        self._first_seen: dict[tuple[str, int], int] = {}  # each server's system transactions, by its own clock

    def read(self, sent: Message) -> Login:
        """From the jar's `Accounts.login`."""
        server, last, roles = sent["serverId"], sent["systemTransaction"], frozenset(sent["roles"])
        # A transaction keeps the privileges that it began with. If those may be older, it shares nothing with others.
        settled = self._first_seen.setdefault((server, last), sent["now"]) + _SETTLING_MILLIS
        alone = sent["began"] if roles and sent["began"] < settled else None
        identity = Identity(server, sent["storeId"], sent["databaseId"], sent["userId"])
        return Login(sent["user"], identity, sent["admin"], last, (roles, sent["boosted"], last, alone))
